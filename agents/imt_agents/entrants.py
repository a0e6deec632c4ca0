"""From whatever a user names as a teacher to the teacher itself, and the course to score it on."""

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.catalog import TEACHERS, Hired, agent_name, check_fit, hire, settings_of
from imt_agents.course import Course
from imt_agents.protocol import Saveable, Teacher
from imt_agents.ready import PREFIX, locate
from imt_agents.runs.folder import RunFolder
from imt_gym import TeachingError, View
from imt_gym.arrays import Array, to_numpy

DEFAULT_ENV = "IMT/Label-Moons-v0"


class Entrant(NamedTuple):
    name: str
    teacher: Teacher
    course: Course


def load(folder: str | os.PathLike[str], agent: str | type | None = None, **env_kwargs: Any) -> Any:
    """The best checkpoint of a run, or a "ready:" teacher. It imports no code but `agent`."""
    run = RunFolder(locate(folder))
    config = run.config()
    if config["agent"] in TEACHERS:
        agent = config["agent"]
    if agent is None:
        raise TeachingError(
            f"{folder} holds a teacher of your own, and a run folder never runs code by itself. "
            f"Name the class: agent={config['agent']!r}, or --agent on the command line."
        )
    course = run.course({"device": None} | env_kwargs)  # it may have been trained on a GPU
    hired = hire(agent, course, config["settings"])
    if hasattr(hired.teacher, "learn"):
        if not isinstance(hired.teacher, Saveable):
            raise TeachingError(f"{config['agent']} has no save and load, so no weights were kept.")
        run.restore(hired.teacher, "best")
    return remember_origin(hired, run)


def remember_origin(hired: Hired, run: RunFolder) -> Teacher:
    """Note on a teacher where it was trained, so that `evaluate` can check the next place."""
    notes = {"trained_on": hired.course, "trained_with": hired.settings, "run_folder": run.path}
    for name, value in notes.items():
        object.__setattr__(hired.teacher, name, value)
    return hired.teacher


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
        own_task = RunFolder(locate(teacher)).own_student(options)
        name, teacher = str(teacher), load(teacher, agent, **own_task)
    elif isinstance(teacher, str | type):
        hired = hire(teacher, Course(env_id or DEFAULT_ENV, options, seed), settings)
        name = agent_name(teacher).rpartition(":")[2]
        name += " (untrained)" if hasattr(hired.teacher, "learn") else ""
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
        if (home.config, home.tasks) != (course.config, course.tasks):
            teacher = _rebuilt(teacher, course)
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
    shares = _share_out(settings or {}, teachers)
    first = enter(teachers[lead], env_id, env_kwargs, seed, agent, shares[lead])
    course = first.course
    shared = course.loaded_options | {"features": None} | (env_kwargs or {})
    entrants = [
        first
        if index == lead
        else enter(teacher, course.env_id, shared, seed, agent, shares[index])
        for index, teacher in enumerate(teachers)
    ]
    for entrant in entrants:
        entrant.course.task = course.task  # as it was named, for titles
    return entrants


def _share_out(settings: dict[str, Any], teachers: list[Any]) -> list[dict[str, Any]]:
    """Each setting goes to the teachers that take it; if none does, to all, to be refused."""
    known = [
        settings_of(t) if isinstance(t, str | type) and not _is_folder(t) else [] for t in teachers
    ]
    unknown = [name for name in settings if not any(name in names for names in known)]
    return [
        {name: settings[name] for name in settings if name in names + unknown} for names in known
    ]


def _rebuilt(teacher: Any, course: Course) -> Any:
    """The teacher, built from this course's spec. Our own learners read theirs only in training."""
    learns, ours = hasattr(teacher, "learn"), type(teacher).__module__.startswith("imt_agents.")
    if learns and (ours or not isinstance(teacher, Saveable)):
        return teacher
    fresh: Any = hire(type(teacher), course, teacher.trained_with).teacher
    if learns:
        with tempfile.TemporaryDirectory() as folder:
            teacher.save(Path(folder))
            fresh.load(Path(folder))
    return fresh


class Predictor:
    """A Stable-Baselines3 model, or anything with its `predict`, as a teacher."""

    def __init__(self, model: Any, course: Course) -> None:
        if not hasattr(model, "predict"):
            raise TeachingError(f"{model!r} is no teacher: it has neither act nor predict.")
        for name in ("observation_space", "action_space"):
            ours = getattr(course.spec, name)
            theirs = getattr(model, name, ours)
            # Wrappers that normalise observations change their bounds, but not their shape.
            if theirs != ours if name == "action_space" else theirs.shape != ours.shape:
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
                f"{name} was trained for another environment, {home.title}: its {key} is "
                f"{theirs[key]}, but here it is {ours[key]}."
            )
