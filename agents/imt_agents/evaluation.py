"""`evaluate`: anything that stands for a teacher, scored on unseen episodes."""

from typing import Any

from imt_agents.entrants import enter
from imt_agents.playing import play
from imt_agents.result import Result
from imt_agents.runs.identity import Classes


def evaluate(
    teacher: Any,
    env_id: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    *,
    agent: Classes = None,
    curve_points: int | None = None,
    **settings: Any,
) -> Result:
    """Score a teacher on episodes that training never draws: 200, or 16 for a network student.

    `teacher` is a built-in name, "file.py:Class", a class, a teacher, an object with SB3's
    `predict`, or a run folder. A trained teacher's own environment is the default. For the run
    folder of a teacher of your own, name its class in `agent`.
    """
    _, found, course = enter(teacher, env_id, env_kwargs, seed, agent, settings)
    return play(found, course, episodes, curve_points=curve_points)
