"""Builds networks, runs them in mixed precision, and saves and loads their weights."""
