"""Whole experiments, built from the layers below."""
