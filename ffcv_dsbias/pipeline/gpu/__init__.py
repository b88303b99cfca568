"""The plan's execution in Triton. Only `lane` can be imported without Triton."""
