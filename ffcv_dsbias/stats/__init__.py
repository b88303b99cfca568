"""Scores, tests and small classifiers on arrays. Nothing here imports torch."""
