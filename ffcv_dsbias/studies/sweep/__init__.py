"""`dsb sweep`: many runs from one config."""
