"""Teachers that look ahead by simulation, with no training (thesis §2.5)."""
