"""Applies finished runs to splits, other sources and image files."""
