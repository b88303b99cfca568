"""The writer's JPEG decoder and encoder, and the steps that the loader's decoder shares."""
