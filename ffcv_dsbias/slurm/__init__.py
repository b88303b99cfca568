"""Runs jobs on Slurm through submitit, for sweeps and for the writer."""
