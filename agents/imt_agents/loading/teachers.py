"""From what a user names as the loader's teacher to the one function that the loader calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from imt_agents.evaluation.resolving import is_folder, load, resolve_teacher
from imt_agents.teachers.origin import origin_of
from imt_gym import TeachingError

Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the `replay` columns (N, B, 6) and the `replay_summary` (N, 9) to actions (N, B, 2)."""


def policy_of(teacher: Any) -> Policy | None:
    """None stands for plain training."""
    if teacher is None or teacher == "sgd":
        return None
    if is_folder(teacher):
        teacher = load(teacher)
    elif isinstance(teacher, str | type):
        teacher = resolve_teacher(teacher, "IMT/Replay-Clusters-v0", None, 0).teacher
    origin = origin_of(teacher)
    if origin and origin.setup.lesson.features != ("replay", "replay_summary"):
        raise TeachingError(
            f"This teacher was trained on {origin.setup.title}. TeacherLoader needs one from a "
            "Replay environment with its default features. Others teach a module in their own "
            "environment: see Task.from_arrays(student=...)."
        )
    policy = getattr(teacher, "by_example", teacher)
    if not callable(policy):
        raise TeachingError(
            f"TeacherLoader calls by_example(examples, summary), and {type(teacher).__name__} has "
            "no such method."
        )
    return policy
