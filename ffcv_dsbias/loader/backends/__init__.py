"""Divides the steps between the host and the GPU, and checks the result at start-up."""
