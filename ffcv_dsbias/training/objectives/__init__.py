"""What a run learns, other than to name the source. Each is a model that the one loop trains."""
