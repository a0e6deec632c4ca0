"""Policy gradient, and its policies."""
