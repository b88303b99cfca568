"""Writes the sample that another source's manifest and samples table describe."""
