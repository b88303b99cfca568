"""Results and written sources as text for a terminal."""
