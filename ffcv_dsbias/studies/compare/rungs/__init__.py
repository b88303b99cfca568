"""The features that the ladder's classifiers see."""
