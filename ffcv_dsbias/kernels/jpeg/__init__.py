"""The steps of JPEG decoding that the loader and the writer share, and the writer's decoder."""
