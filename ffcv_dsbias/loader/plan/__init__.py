"""Decides what to do with each image, and touches no pixels."""
