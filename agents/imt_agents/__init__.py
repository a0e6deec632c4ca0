"""Teachers for imt-gym, and the tools to train, score and compare them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imt_agents.animation import animate
    from imt_agents.comparison import compare
    from imt_agents.distillation import distil
    from imt_agents.entrants import load
    from imt_agents.evaluation import evaluate
    from imt_agents.result import Result
    from imt_agents.training import train

__all__ = ["Result", "animate", "compare", "distil", "evaluate", "load", "train"]

_HOMES = {
    "Result": "result",
    "animate": "animation",
    "compare": "comparison",
    "distil": "distillation",
    "evaluate": "evaluation",
    "load": "entrants",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    """Import on first use: torch takes seconds to load, and `imt-gym --help` needs none of it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'imt_agents' has no attribute {name!r}")
    return getattr(importlib.import_module(f"imt_agents.{_HOMES[name]}"), name)
