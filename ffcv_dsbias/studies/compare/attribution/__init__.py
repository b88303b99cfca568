"""`dsb eval COMPARISON`: which of the compared sources some other images came from."""
