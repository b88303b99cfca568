"""Numba building blocks that the writer and the loader share."""
