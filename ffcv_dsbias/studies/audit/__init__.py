"""What tells sources apart before any network has seen them."""
