"""Ordinary PyTorch training loops, with and without a teacher, for benchmarks/networks.py."""
