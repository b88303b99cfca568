"""Schedules the work of a batch and decodes its JPEGs."""
