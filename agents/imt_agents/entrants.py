"""From whatever a user names as a teacher to the teacher itself, and the course to score it on."""

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.catalog import TEACHERS, Hired, agent_name, check_fit, hire, settings_of
from imt_agents.course import Course
from imt_agents.importing import beside
from imt_agents.predictor import Predictor
from imt_agents.protocol import Saveable, Teacher
from imt_agents.ready import PREFIX, locate
from imt_agents.runs.folder import RunFolder
from imt_agents.runs.identity import Classes, class_of
from imt_agents.seeds import seeded
from imt_gym import TeachingError

DEFAULT_ENV = "IMT/Label-Moons-v0"


class Entrant(NamedTuple):
    name: str
    teacher: Teacher
    course: Course


def load(folder: str | os.PathLike[str], agent: Classes = None, **env_kwargs: Any) -> Any:
    """The best checkpoint of a run, or a "ready:" teacher. It imports no code but `agent`."""
    run = RunFolder(locate(folder))
    config, kind = run.config(), class_of(run, agent)
    # It may have been trained on a GPU.
    course = run.course({"device": None} | run.own_student(env_kwargs))
    with seeded(course.seed):
        hired = hire(kind, course, run.settings())
    if hasattr(hired.teacher, "learn"):
        if not isinstance(hired.teacher, Saveable):
            raise TeachingError(f"{config['agent']} has no save and load, so no weights were kept.")
        run.restore(hired.teacher, "best")
    teacher = remember_origin(hired, run)
    if not env_kwargs:
        return teacher
    _, teacher, course = enter(teacher, None, env_kwargs, course.seed)
    return remember_origin(Hired(teacher, course, hired.settings), run)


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
    agent: Classes = None,
    settings: dict[str, Any] | None = None,
) -> Entrant:
    """The teacher that a user's argument stands for, with the course to score it on."""
    options, name = env_kwargs or {}, type(teacher).__name__
    if _is_folder(teacher):
        own_task = RunFolder(locate(teacher)).own_student(options)
        name, teacher = str(teacher), load(teacher, agent, **own_task)
    elif isinstance(teacher, str | type):
        course = Course(env_id or DEFAULT_ENV, options, seed)
        with seeded(seed):
            hired = hire(teacher, course, settings)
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
        teacher = _rebuilt(teacher, home, course)
    elif not isinstance(teacher, Teacher):
        teacher = Predictor(teacher, course.spec)
    course = course.reading(getattr(teacher, "features", None))
    check_fit(name, teacher, course)
    return Entrant(name, teacher, course)


def enter_all(
    teachers: list[Any],
    env_id: str | None,
    env_kwargs: dict[str, Any] | None,
    seed: int,
    agent: Classes = None,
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


def _rebuilt(teacher: Any, home: Course, course: Course) -> Any:
    """The teacher, built from this course's spec. Our own learners read theirs only in training."""
    learns, ours = hasattr(teacher, "learn"), type(teacher).__module__.startswith("imt_agents.")
    moved = (home.config, home.tasks) != (course.config, course.tasks)
    if learns and (ours or not moved or not isinstance(teacher, Saveable)):
        return teacher
    seed = home.seed if learns else course.seed
    with seeded(seed), beside(teacher), tempfile.TemporaryDirectory() as folder:
        fresh: Any = hire(type(teacher), course.vary(seed), teacher.trained_with).teacher
        if learns:
            teacher.save(Path(folder))
            fresh.load(Path(folder))
    return fresh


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
