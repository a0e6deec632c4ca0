"""`evaluate`: anything that stands for a teacher, scored on unseen episodes."""

from typing import Any

from imt_agents.evaluation.estimates import announce
from imt_agents.evaluation.resolving import TeacherLike, resolve_teacher
from imt_agents.evaluation.result import Result
from imt_agents.evaluation.rollouts import episode_count, run_episodes, scoring_seconds
from imt_agents.runs.identity import Classes


def evaluate(
    teacher: TeacherLike,
    env_id: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    *,
    agent: Classes = None,
    curve_points: int | None = None,
    record: bool = False,
    **settings: Any,
) -> Result:
    """Score a teacher on episodes that training never draws.

    Args:
        teacher: A built-in name, "file.py:Class", a run folder, a "ready:" name, a class,
            a teacher, or a model with SB3's `predict`.
        env_id: By default a trained teacher's own, or else "IMT/Label-Moons-v0".
        episodes: By default 200; 16 for a network or sparse inputs, or 4 for a module on whole
            batches.
        seed: Chooses the episodes.
        env_kwargs: Options of the environment.
        agent: For the run folder of a teacher of your own, its class.
        curve_points: How often loss and accuracy are measured. By default 50, or 10 for a network.
        record: Keep each episode's student and curriculum, for `Result.student` and
            `Result.curriculum`.
        settings: The teacher's own, if it is given as a name or a class.
    """
    _, found, setup = resolve_teacher(teacher, env_id, env_kwargs, seed, agent, settings)
    seconds = scoring_seconds(found, setup, episode_count(setup, episodes))
    announce("Scoring", seconds * 1.2, "Fewer episodes would shorten it.")
    return run_episodes(found, setup, episodes, curve_points=curve_points, record=record)
