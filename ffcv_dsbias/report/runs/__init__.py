"""Reads a run's or a sweep's results, and makes their answer, tables and plots."""
