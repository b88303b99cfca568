"""The stored format: FFCV files, the manifest and the samples table."""
