"""Teachers for imt-gym, and the tools to train, score and compare them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imt_agents.evaluation.animation import animate
    from imt_agents.evaluation.comparison import compare
    from imt_agents.evaluation.explaining import explain
    from imt_agents.evaluation.resolving import load
    from imt_agents.evaluation.result import Result
    from imt_agents.evaluation.scoring import evaluate
    from imt_agents.loading.loader import TeacherLoader
    from imt_agents.taught.student import TaughtStudent, load_student
    from imt_agents.teachers.sb3.policies import ScorerDqnPolicy, ScorerPolicy
    from imt_agents.training.distillation import distil
    from imt_agents.training.training import train

__all__ = [
    "Result",
    "ScorerDqnPolicy",
    "ScorerPolicy",
    "TaughtStudent",
    "TeacherLoader",
    "animate",
    "compare",
    "distil",
    "evaluate",
    "explain",
    "load",
    "load_student",
    "train",
]

_HOMES = {
    "Result": "evaluation.result",
    "ScorerDqnPolicy": "teachers.sb3.policies",
    "ScorerPolicy": "teachers.sb3.policies",
    "TaughtStudent": "taught.student",
    "explain": "evaluation.explaining",
    "load_student": "taught.student",
    "TeacherLoader": "loading.loader",
    "animate": "evaluation.animation",
    "compare": "evaluation.comparison",
    "distil": "training.distillation",
    "evaluate": "evaluation.scoring",
    "load": "evaluation.resolving",
    "train": "training.training",
}


def __getattr__(name: str) -> Any:
    """Import on first use: torch takes seconds to load, and `imt-gym --help` needs none of it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'imt_agents' has no attribute {name!r}")
    return getattr(importlib.import_module(f"imt_agents.{_HOMES[name]}"), name)
