"""Lists a dataset's original images as keys, and reads their bytes."""
