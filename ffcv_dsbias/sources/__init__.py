"""Where images come from, as keys and bytes."""
