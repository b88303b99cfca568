"""The precision in which a run computes, and torch's settings for it."""
