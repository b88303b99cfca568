"""Turns the journal into a source's .beton files, samples table and manifest."""
