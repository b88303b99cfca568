"""Plumbing that knows nothing of images: errors, files, the machine and the workspace."""
