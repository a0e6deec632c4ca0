"""Scoring teachers: rollouts, results, comparisons and plots."""
