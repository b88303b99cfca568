"""Turns a file's bytes into a stored image, in worker processes."""
