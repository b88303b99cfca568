"""Numba kernels that execute a plan on the host."""
