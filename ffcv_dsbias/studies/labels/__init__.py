"""The link between the source of an image and its label: its test, its words and its removal."""
