"""Fetches lists of URLs politely."""
