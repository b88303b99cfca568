"""Reads and prepares the ranked images, and keeps each outcome in a journal."""
