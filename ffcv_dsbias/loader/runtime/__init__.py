"""The threads, the reading ahead and the CUDA stream behind an iteration."""
