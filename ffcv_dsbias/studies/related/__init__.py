"""Finds the images that are copies of one another, or otherwise not independent."""
