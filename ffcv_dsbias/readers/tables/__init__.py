"""Finds, reads and filters tables of URLs, labels and patients."""
