"""The control set of images overlaid on one another, and the scores of a model on it."""
