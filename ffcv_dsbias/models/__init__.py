"""Builds networks, and saves and loads their weights."""
