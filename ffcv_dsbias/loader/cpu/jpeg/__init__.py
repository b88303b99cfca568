"""Crop-before-decode: cutting a JPEG, and a fast decoder for the one kind that we write."""
