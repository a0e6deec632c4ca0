"""A teacher in the user's own training loop."""
