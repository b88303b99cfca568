"""The inputs other than the reference's. Each transform has one implementation, on the host."""
