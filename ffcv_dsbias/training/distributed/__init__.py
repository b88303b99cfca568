"""Keeps the ranks of a run in step."""
