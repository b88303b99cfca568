"""Keeps a run's files and its identity. Nothing here imports torch."""
