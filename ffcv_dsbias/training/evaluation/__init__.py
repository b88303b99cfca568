"""Runs a model over a split's images, and keeps their features."""
