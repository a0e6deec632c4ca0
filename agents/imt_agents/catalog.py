"""Every built-in teacher, and how a name or a user's file becomes a teacher."""

import copy
import dataclasses
import inspect
import sys
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.course import Course
from imt_agents.importing import beside, import_source
from imt_agents.protocol import Teacher
from imt_agents.settings import check_type
from imt_gym.errors import TeachingError, check_choice, keywords


class Entry(NamedTuple):
    source: str
    """`module:Class` within this package; imported only when the teacher is used."""
    summary: str


TEACHERS = {
    "sgd": Entry("scripted:Sgd", "no teaching: the example drawn, unchanged"),
    "random": Entry("scripted:Random", "a uniformly random action"),
    "constant": Entry("scripted:Constant", "the same action at every step"),
    "greedy": Entry("greedy:Greedy", "the best action for this step alone"),
    "imt_last": Entry("greedy.hybrids:ImtLast", "the best real input, then its best label"),
    "dht_last": Entry("greedy.hybrids:DhtLast", "the best input for a random label, relabelled"),
    "combination": Entry("greedy.hybrids:Combination", "the best input in the pool's span"),
    "rescalable": Entry("greedy.hybrids:Rescalable", "the best multiple of a real input"),
    "shortlist": Entry("greedy.shortlist:Shortlist", "greedy on a large pool, rescanning rarely"),
    "lst": Entry("greedy.lst:Lst", "locality-sensitive teaching: a hash lookup in a large pool"),
    "smoothing": Entry("heuristics:FixedSmoothing", "label smoothing by a fixed amount"),
    "distillation": Entry("heuristics:Distillation", "knowledge distillation from the target"),
    "mixup": Entry("heuristics:BetaMixup", "mixup with λ from a Beta distribution"),
    "disturb_label": Entry("heuristics:DisturbLabel", "now and then, a random label"),
    "self_training": Entry("heuristics:SelfTraining", "now and then, the student's own guess"),
    "curriculum": Entry("heuristics:Curriculum", "easy examples first, hard ones last"),
    "semi_hard": Entry("heuristics:SemiHard", "the hardest example that is classified rightly"),
    "uncertainty": Entry("heuristics:Uncertainty", "the example the student is least sure of"),
    "coreset": Entry("coreset:Coreset", "SGD on a small k-means summary of the pool"),
    "jitter": Entry("heuristics:Jitter", "the example drawn, plus Gaussian noise"),
    "planner": Entry("planning.planner:Planner", "optimal control: the near-optimal yardstick"),
    "lookahead": Entry("planning.planner:Lookahead", "plans a few steps at a time"),
    "straight_line": Entry("planning.lessard:StraightLine", "heads straight for w*, at full speed"),
    "shooting": Entry("planning.lessard:Shooting", "minimum-time teaching, by shooting"),
    "reinforce": Entry("reinforce:Reinforce", "policy gradient, with a direction or MLP policy"),
    "l2t": Entry("reinforce:Reinforce", "Learning to Teach: reinforce, keeping or dropping"),
    "unrolled": Entry("unrolled:Unrolled", "trained by back-propagating through the student"),
    "unrolled_thesis": Entry("unrolled:Unrolled", "the same, by the thesis's own recipe"),
    "reweighter": Entry("unrolled:Unrolled", "learning to reweight: unrolled, on Reweight"),
    "gan": Entry("unrolled.generative:Gan", "unrolled, with inputs that must fool a discriminator"),
    "vae": Entry("unrolled.generative:Vae", "unrolled, with inputs from a frozen decoder"),
    "surrogate": Entry("black_box:Surrogate", "hidden student: bounds G from its outputs"),
    "imitation": Entry("black_box:Imitation", "hidden student: fits a copy, one query a step"),
    "active": Entry("black_box:Active", "hidden student: examines it once, then simulates it"),
    "performative": Entry(
        "performative:Performative", "teaches a network's last layer, without w*"
    ),
    "ppo": Entry("sb3:Sb3", "Stable-Baselines3's PPO"),
    "a2c": Entry("sb3:Sb3", "Stable-Baselines3's A2C"),
    "dqn": Entry("sb3:Sb3", "Stable-Baselines3's DQN (discrete actions)"),
    "sac": Entry("sb3:Sb3", "Stable-Baselines3's SAC (continuous actions)"),
    "td3": Entry("sb3:Sb3", "Stable-Baselines3's TD3 (continuous actions)"),
}


class Hired(NamedTuple):
    teacher: Teacher
    course: Course
    """The course with the features that the teacher reads."""
    settings: dict[str, Any]
    """Every setting, defaults included."""


def hire(agent: str | type, course: Course, settings: dict[str, Any] | None = None) -> Hired:
    """Build the teacher that `agent` names for `course`."""
    kind, name = teacher_class(agent), agent_name(agent)
    settings = preset(name, course) | (settings or {})
    course = course.reading(getattr(kind, "features", None))
    check_fit(name, kind, course)
    defaults = _checked_defaults(name, kind, settings)
    with beside(kind):
        teacher = kind(course.spec, **copy.deepcopy(settings))  # a constructor may change them
    own, spec = getattr(teacher, "settings", None), inspect.getfullargspec(kind)
    if spec.varkw and dataclasses.is_dataclass(own) and not isinstance(own, type):
        defaults = dataclasses.asdict(own)
    return Hired(teacher, course.reading(getattr(teacher, "features", None)), defaults | settings)


def settings_of(agent: str | type) -> list[str]:
    return keywords(teacher_class(agent))


def check_fit(name: str, teacher: Any, course: Course) -> None:
    """Refuse an environment that lacks what the teacher says it needs."""
    suited = getattr(teacher, "capabilities", None)
    if suited and course.config.capability not in suited:
        raise TeachingError(
            f"{name} needs a {' or '.join(suited)} environment, not {course.config.capability}."
        )
    course.spec.require(name, *getattr(teacher, "needs", ()))


def agent_name(agent: str | type) -> str:
    return agent if isinstance(agent, str) else f"{agent.__module__}:{agent.__qualname__}"


def source_file(kind: type) -> Path | None:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return Path(file).resolve() if file else None


def teacher_class(agent: str | type) -> Any:
    """A built-in name, `file.py:Class`, `module:Class` or the class itself, as the class."""
    kind: Any = agent
    if isinstance(agent, str):
        if agent.endswith(".py"):
            raise TeachingError(f"Name the class too, as in {agent}:MyTeacher.")
        if ":" not in agent:
            check_choice("agent", agent, TEACHERS)
            agent = f"imt_agents.{TEACHERS[agent].source}"
        source, _, name = agent.rpartition(":")
        kind = getattr(import_source(source), name, None)
        if kind is None:
            raise TeachingError(f"{source} defines no {name!r}.")
    if not (isinstance(kind, type) and hasattr(kind, "act")):
        raise TeachingError(f"{agent!r} is not a teacher class with act(observations, view).")
    return kind


def preset(name: str, course: Course) -> dict[str, Any]:
    """The agent's table in presets.toml, with each of its `when` tables that applies here."""
    table, lesson = dict(_presets().get(name, {})), course.lesson
    sizes = {"large": lesson.student.size > 100, "network": not lesson.linear}
    facts = lesson.provides | {course.config.capability, *filter(sizes.get, sizes)}
    for fact, settings in table.pop("when", {}).items():
        table |= settings if fact in facts else {}
    return table


def _checked_defaults(name: str, kind: type, settings: dict[str, Any]) -> dict[str, Any]:
    """The constructor's own defaults, once `settings` is known to fit its signature."""
    parameters = list(inspect.signature(kind).parameters.values())
    if not parameters:
        raise TeachingError(
            f"{name} needs a constructor that takes the spec: __init__(self, spec)."
        )
    defaults = {p.name: p.default for p in parameters[1:] if p.default is not p.empty}
    if all(p.kind is not p.VAR_KEYWORD for p in parameters):
        for setting in settings:
            check_choice(f"setting for {name}:", setting, [p.name for p in parameters[1:]])
        for setting in settings.keys() & defaults.keys():
            check_type(setting, settings[setting], defaults[setting])
    for parameter in parameters[1:]:
        named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if named and parameter.name not in defaults | settings:
            raise TeachingError(f"{name} needs a value for its setting {parameter.name!r}.")
    return defaults


@cache
def _presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))
