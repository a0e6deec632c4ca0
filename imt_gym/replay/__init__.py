"""Teaching in one pass: all that the `Replay` environment and `TeacherLoader` have in common.

Both give it a step's logits and labels, and nothing else. It works on NumPy, with the student last.
"""

from imt_gym.replay.evidence import COLUMNS, SUMMARY, Evidence, Past, assess, example_weights
from imt_gym.replay.memory import ReplayMemory, suspicion

__all__ = [
    "COLUMNS",
    "SUMMARY",
    "Evidence",
    "Past",
    "ReplayMemory",
    "assess",
    "example_weights",
    "suspicion",
]
