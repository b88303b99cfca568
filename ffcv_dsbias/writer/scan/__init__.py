"""Lists a dataset's images into the seeded order in which they are drawn."""
