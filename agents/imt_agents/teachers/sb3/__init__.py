"""Stable-Baselines3's algorithms as teachers, and policies for them."""
