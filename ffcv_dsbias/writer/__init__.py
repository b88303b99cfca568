"""Draws a sample of a dataset and stores it, in three stages: scan, fetch and assemble."""
