"""Sources whose images are made from those of another source."""
