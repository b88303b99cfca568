"""The precision in which a network computes."""
