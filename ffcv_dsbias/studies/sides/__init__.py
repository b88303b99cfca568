"""The images that a study reads: from names, paths or objects to one table with features."""
