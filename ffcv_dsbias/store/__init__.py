"""Defines a written source: its .beton files, its manifest and its samples table."""
