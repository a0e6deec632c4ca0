"""`evaluate`: anything that stands for a teacher, scored on unseen episodes."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.catalog import TEACHERS, agent_name, check_fit, hire
from imt_agents.course import Course
from imt_agents.playing import default_episodes, play
from imt_agents.protocol import Saveable, Teacher
from imt_agents.ready import PREFIX, locate
from imt_agents.result import Result
from imt_agents.runs.folder import RunFolder
from imt_gym import TeachingError, View
from imt_gym.arrays import Array, to_numpy

DEFAULT_ENV = "IMT/Label-Moons-v0"


class Entrant(NamedTuple):
    name: str
    teacher: Teacher
    course: Course


def evaluate(
    teacher: Any,
    env_id: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    *,
    agent: str | type | None = None,
    curve_points: int | None = None,
    **settings: Any,
) -> Result:
    """Score a teacher on episodes that training never draws: 200, or 16 for a network student.

    `teacher` is a built-in name, "file.py:Class", a class, a teacher, an object with SB3's
    `predict`, or a run folder. A trained teacher's own environment is the default. For the run
    folder of a teacher of your own, name its class in `agent`.
    """
    _, found, course = enter(teacher, env_id, env_kwargs, seed, agent, settings)
    episodes = default_episodes(course) if episodes is None else episodes
    return play(found, course, episodes, curve_points=curve_points)


def load(folder: str | os.PathLike[str], agent: str | type | None = None, **env_kwargs: Any) -> Any:
    """The best checkpoint of a run, or a "ready:" teacher. It imports no code but `agent`."""
    run = RunFolder(locate(folder))
    config = run.config()
    if agent is None and config["agent"] not in TEACHERS:
        raise TeachingError(
            f"{folder} holds a teacher of your own, and a run folder never runs code by itself. "
            f"Name the class: agent={config['agent']!r}, or --agent on the command line."
        )
    course = run.course({"device": None} | env_kwargs)  # it may have been trained on a GPU
    teacher, course, _ = hire(agent or config["agent"], course, config["settings"])
    if hasattr(teacher, "learn"):
        if not isinstance(teacher, Saveable):
            raise TeachingError(f"{config['agent']} has no save and load, so no weights were kept.")
        run.restore(teacher, "best")
    return remember_origin(teacher, course, run)


def remember_origin(teacher: Teacher, course: Course, run: RunFolder) -> Teacher:
    """Note on a teacher where it was trained, so that `evaluate` can check the next place."""
    object.__setattr__(teacher, "trained_on", course)
    object.__setattr__(teacher, "run_folder", run.path)
    return teacher


def enter(
    teacher: Any,
    env_id: str | None,
    env_kwargs: dict[str, Any] | None,
    seed: int,
    agent: str | type | None = None,
    settings: dict[str, Any] | None = None,
) -> Entrant:
    """The teacher that a user's argument stands for, with the course to score it on."""
    options, name = env_kwargs or {}, type(teacher).__name__
    if _is_folder(teacher):
        own_task = (
            {"task": options["task"]} if RunFolder(locate(teacher)).lacks_student(options) else {}
        )
        name, teacher = str(teacher), load(teacher, agent, **own_task)
    elif isinstance(teacher, str | type):
        hired = hire(teacher, Course(env_id or DEFAULT_ENV, options, seed), settings)
        name = agent_name(teacher).rpartition(":")[2] + " (untrained)" * hasattr(
            hired.teacher, "learn"
        )
        return Entrant(name, hired.teacher, hired.course)
    if settings:
        raise TeachingError(f"{name} is already built, so it takes no settings: {list(settings)}.")

    home: Course | None = getattr(teacher, "trained_on", None)
    if home is not None and env_id is None:
        course = home.vary(seed, **options)
    else:
        course = Course(env_id or DEFAULT_ENV, options, seed)
    if home is not None:
        course = course.reading(home.lesson.features)
        _check_same_interface(name, home, course)
    elif not isinstance(teacher, Teacher):
        teacher = Predictor(teacher, course)
    course = course.reading(getattr(teacher, "features", None))
    check_fit(name, teacher, course)
    return Entrant(name, teacher, course)


def enter_all(
    teachers: list[Any],
    env_id: str | None,
    env_kwargs: dict[str, Any] | None,
    seed: int,
    agent: str | type | None = None,
    settings: dict[str, Any] | None = None,
) -> list[Entrant]:
    """Several teachers on one environment: without `env_id`, that of the first trained one."""
    if not teachers:
        raise TeachingError("Name at least one teacher.")
    trained = (i for i, t in enumerate(teachers) if _is_folder(t) or hasattr(t, "trained_on"))
    lead = next(trained, 0)
    first = enter(teachers[lead], env_id, env_kwargs, seed, agent, settings)
    course = first.course
    shared = course.loaded_options | {"features": None} | (env_kwargs or {})
    return [
        first if index == lead else enter(teacher, course.env_id, shared, seed, agent, settings)
        for index, teacher in enumerate(teachers)
    ]


class Predictor:
    """A Stable-Baselines3 model, or anything with its `predict`, as a teacher."""

    def __init__(self, model: Any, course: Course) -> None:
        if not hasattr(model, "predict"):
            raise TeachingError(f"{model!r} is no teacher: it has neither act nor predict.")
        for name in ("observation_space", "action_space"):
            theirs, ours = getattr(model, name, None), getattr(course.spec, name)
            if theirs is not None and (
                theirs.shape != ours.shape or (name[0] == "a" and theirs != ours)
            ):
                raise TeachingError(
                    f"The model was trained for another environment: its {name} is {theirs}, and "
                    f"{course.env_id} has {ours}. Pass the id and env_kwargs of its training."
                )
        self.model = model
        self.memory: dict[str, Any] = {}

    def reset(self, mask: Array) -> None:
        self.memory = {}

    def act(self, observations: Array, view: View) -> Array:
        actions, state = self.model.predict(
            to_numpy(observations), deterministic=True, **self.memory
        )
        self.memory = {} if state is None else {"state": state}
        return actions


def _is_folder(teacher: Any) -> bool:
    if isinstance(teacher, os.PathLike):
        return True
    if not isinstance(teacher, str) or teacher in TEACHERS:
        return False
    return (
        teacher.startswith(PREFIX)
        or Path(teacher).is_dir()
        or ("/" in teacher and ".py" not in teacher)
    )


def _check_same_interface(name: str, home: Course, course: Course) -> None:
    theirs, ours = home.interface(), course.interface()
    if not theirs["features"]:  # it reads no observation, so any will do
        del theirs["features"], theirs["observation size"]
    for key in theirs:
        if theirs[key] != ours[key]:
            raise TeachingError(
                f"{name} was trained for another environment, {home.env_id}: its {key} is "
                f"{theirs[key]}, but here it is {ours[key]}."
            )
