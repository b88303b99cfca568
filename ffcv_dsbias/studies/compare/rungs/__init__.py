"""The rungs of the ladder. Each is a `Rung` in a module of its own, and a row in `table.py`."""
