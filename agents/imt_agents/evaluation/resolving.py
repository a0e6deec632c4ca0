"""From whatever a user names as a teacher to the teacher itself, and the setup to score it on."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.env_setup import EnvSetup
from imt_agents.protocol import Saveable, Teacher
from imt_agents.ready import PREFIX, locate
from imt_agents.runs.folder import RunFolder
from imt_agents.runs.identity import Classes, class_of, settings_of
from imt_agents.seeds import seeded
from imt_agents.teachers.building import check_fit, make_teacher
from imt_agents.teachers.importing import beside
from imt_agents.teachers.origin import BuiltinTeacher, Origin, origin_of, remember
from imt_agents.teachers.predictor import Predictor, Predicts
from imt_agents.teachers.registry import TEACHERS, agent_name, teacher_class
from imt_gym import TeachingError
from imt_gym.errors import keywords
from imt_gym.observations import FEATURES

DEFAULT_ENV = "IMT/Label-Moons-v0"

TeacherLike = str | os.PathLike[str] | type | Teacher | Predicts


class NamedTeacher(NamedTuple):
    name: str
    teacher: Teacher
    setup: EnvSetup


def load(folder: str | os.PathLike[str], agent: Classes = None, **env_kwargs: Any) -> Any:
    """The best checkpoint of a run. It imports no code but `agent`.

    Args:
        folder: A run folder, or a "ready:" name.
        agent: For a teacher of your own, its class or "file.py:Class". For an SB3 agent, any
            policy or features extractor of your own. It may be a list.
        env_kwargs: Options of the environment to change, for wherever the teacher is scored next.
    """
    run = RunFolder(locate(folder))
    kind = class_of(run, agent)
    setup = run.setup({"device": None} | run.own_student(env_kwargs))  # it may be from a GPU
    with seeded(setup.seed):
        teacher, setup, settings = make_teacher(
            kind, setup, settings_of(run, teacher_class(kind), agent), stored=True
        )
    if hasattr(teacher, "learn"):
        if not isinstance(teacher, Saveable):
            raise TeachingError(
                f"{agent_name(kind)} has no save and load, so no weights were kept."
            )
        run.restore(teacher, "best")
    remember(teacher, Origin(setup, settings, run.path))
    if env_kwargs:
        _, teacher, setup = resolve_teacher(teacher, None, env_kwargs, setup.seed)
        remember(teacher, Origin(setup, settings, run.path))
    return teacher


def resolve_teacher(
    teacher: Any,
    env_id: str | None,
    env_kwargs: dict[str, Any] | None,
    seed: int,
    agent: Classes = None,
    settings: dict[str, Any] | None = None,
) -> NamedTeacher:
    """The teacher that a user's argument stands for, with the setup to score it on."""
    options, name = env_kwargs or {}, type(teacher).__name__
    if is_folder(teacher):
        own_task = RunFolder(locate(teacher)).own_student(options)
        name, teacher = str(teacher), load(teacher, agent, **own_task)
    elif isinstance(teacher, str | type):
        setup = EnvSetup(env_id or DEFAULT_ENV, options, seed)
        with seeded(seed):
            built = make_teacher(teacher, setup, settings)
        name = agent_name(teacher).rpartition(":")[2]
        name += " (untrained)" if hasattr(built.teacher, "learn") else ""
        return NamedTeacher(name, built.teacher, built.setup)
    if settings:
        raise TeachingError(f"{name} is already built, so it takes no settings: {list(settings)}.")

    origin = origin_of(teacher)
    if origin and env_id is None:
        setup = origin.setup.vary(seed, **options)
    else:
        setup = EnvSetup(env_id or DEFAULT_ENV, options, seed)
    if origin:
        setup = setup.reading(origin.setup.lesson.features)
        check_same_interface(name, teacher, origin.setup, setup)
        teacher = _rebuilt(teacher, origin, setup)
    elif not isinstance(teacher, Teacher):
        teacher = Predictor(teacher, setup.spec)
    setup = setup.reading(getattr(teacher, "features", None))
    check_fit(name, teacher, setup)
    return NamedTeacher(name, teacher, setup)


def resolve_teachers(
    teachers: Sequence[Any],
    env_id: str | None,
    env_kwargs: dict[str, Any] | None,
    seed: int,
    agent: Classes = None,
    settings: dict[str, Any] | None = None,
) -> list[NamedTeacher]:
    """Several teachers on one environment: without `env_id`, that of the first trained one."""
    if not teachers:
        raise TeachingError("Name at least one teacher.")
    trained = (i for i, t in enumerate(teachers) if is_folder(t) or origin_of(t))
    lead = next(trained, 0)
    shares = _share_out(settings or {}, teachers)
    first = resolve_teacher(teachers[lead], env_id, env_kwargs, seed, agent, shares[lead])
    setup = first.setup
    shared = setup.loaded_options | {"features": None} | (env_kwargs or {})
    named = [
        first
        if index == lead
        else resolve_teacher(teacher, setup.env_id, shared, seed, agent, shares[index])
        for index, teacher in enumerate(teachers)
    ]
    for candidate in named:
        candidate.setup.task = setup.task  # as it was named, for titles
    return named


def _share_out(settings: dict[str, Any], teachers: Sequence[Any]) -> list[dict[str, Any]]:
    """Each setting goes to the teachers that take it; if none does, to all, to be refused."""
    known = [
        keywords(teacher_class(t)) if isinstance(t, str | type) and not is_folder(t) else []
        for t in teachers
    ]
    unknown = [name for name in settings if not any(name in names for names in known)]
    return [
        {name: settings[name] for name in settings if name in names + unknown} for names in known
    ]


def _rebuilt(teacher: Any, origin: Origin, setup: EnvSetup) -> Any:
    """The teacher, built from this setup's spec. Our own learners read theirs only in training."""
    learns, ours, home = (
        hasattr(teacher, "learn"),
        isinstance(teacher, BuiltinTeacher),
        origin.setup,
    )
    moved = (home.config, home.tasks) != (setup.config, setup.tasks)
    if learns and (ours or not moved or not isinstance(teacher, Saveable)):
        return teacher
    seed = home.seed if learns else setup.seed
    with seeded(seed), beside(teacher), tempfile.TemporaryDirectory() as folder:
        fresh: Any = make_teacher(type(teacher), setup.vary(seed), origin.settings, True).teacher
        if learns:
            teacher.save(Path(folder))
            fresh.load(Path(folder))
    return fresh


def is_folder(teacher: Any) -> bool:
    if isinstance(teacher, os.PathLike):
        return True
    if not isinstance(teacher, str) or teacher in TEACHERS:
        return False
    return (
        teacher.startswith(PREFIX)
        or Path(teacher).is_dir()
        or ("/" in teacher and ".py" not in teacher)
    )


def check_same_interface(name: str, teacher: Any, home: EnvSetup, setup: EnvSetup) -> None:
    theirs, ours = home.interface(), setup.interface()
    if getattr(teacher, "any_size", False):  # one network serves each example, however many
        theirs = {key: theirs[key] for key in ("capability", "features", "columns of an example")}
    elif not theirs["features"]:  # it reads no observation, so any will do
        del theirs["features"], theirs["observation size"], theirs["columns of an example"]
    widths = {FEATURES[feature].width for feature in home.lesson.features}
    if home.config.whole_batch and "weights" not in widths:  # it never sees how large a student is
        theirs.pop("student size", None)
    for key in theirs:
        if theirs[key] != ours[key]:
            raise TeachingError(
                f"{name} was trained for another environment, {home.title}: its {key} is "
                f"{theirs[key]}, but here it is {ours[key]}."
            )
