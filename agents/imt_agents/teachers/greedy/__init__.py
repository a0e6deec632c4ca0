"""Teachers that choose the best action for one step (thesis chapter 2)."""
