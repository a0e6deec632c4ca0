"""Run folders, and which teacher each holds."""
