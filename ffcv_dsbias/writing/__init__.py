"""Sample a source, prepare its images and store them."""
