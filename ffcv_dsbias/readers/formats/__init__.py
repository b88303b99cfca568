"""Lists and reads the images in a container, with a module for each row of `CONTAINERS`."""
