"""The chest X-ray study's four views of an image, each written as a source of its own."""
