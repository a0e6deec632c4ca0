"""Every built-in teacher, and how a name or a user's file becomes a class."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.teachers.importing import import_object
from imt_gym.errors import TeachingError, check_choice


class Builtin(NamedTuple):
    source: str
    """`module:Class` within this folder; imported only when the teacher is used."""
    summary: str


TEACHERS = {
    "sgd": Builtin("baselines:Sgd", "no teaching: the example drawn, unchanged"),
    "sgd_tuned": Builtin("baselines:TunedSgd", "no teaching, at the best rate and decay"),
    "random": Builtin("baselines:Random", "a uniformly random action"),
    "constant": Builtin("baselines:Constant", "the same action at every step"),
    "greedy": Builtin("greedy.teacher:Greedy", "the best action for this step alone"),
    "greedy_tuned": Builtin("greedy.teacher:TunedGreedy", "greedy, at sgd_tuned's rate and decay"),
    "aligned": Builtin("greedy.aligned:Aligned", "greedy on the validation gradient, without w*"),
    "imt_last": Builtin("greedy.hybrids:ImtLast", "the best real input, then its best label"),
    "dht_last": Builtin("greedy.hybrids:DhtLast", "the best input for a random label, relabelled"),
    "combination": Builtin("greedy.hybrids:Combination", "the best input in the pool's span"),
    "rescalable": Builtin("greedy.hybrids:Rescalable", "the best multiple of a real input"),
    "proportional": Builtin("rescaling:Proportional", "scales each gradient by the distance to w*"),
    "armijo": Builtin("rescaling:Armijo", "scales each gradient by a line search, without w*"),
    "shortlist": Builtin("greedy.shortlist:Shortlist", "greedy on a large pool, rescanning rarely"),
    "lst": Builtin("greedy.lst:Lst", "locality-sensitive teaching: a hash lookup in a large pool"),
    "smoothing": Builtin("heuristics:FixedSmoothing", "label smoothing by a fixed amount"),
    "distillation": Builtin("heuristics:Distillation", "knowledge distillation from the target"),
    "mixup": Builtin("heuristics:BetaMixup", "mixup with λ from a Beta distribution"),
    "disturb_label": Builtin("heuristics:DisturbLabel", "now and then, a random label"),
    "self_training": Builtin("few_labels:SelfTraining", "now and then, the student's own guess"),
    "curriculum": Builtin("heuristics:Curriculum", "easy examples first, hard ones last"),
    "semi_hard": Builtin("heuristics:SemiHard", "the hardest example that is classified rightly"),
    "uncertainty": Builtin("few_labels:Uncertainty", "the example the student is least sure of"),
    "coreset": Builtin("coreset:Coreset", "SGD on a small k-means summary of the pool"),
    "jitter": Builtin("heuristics:Jitter", "the example drawn, plus Gaussian noise"),
    "rho_loss": Builtin("selection:RhoLoss", "the examples that a reference finds far easier"),
    "selective_backprop": Builtin("selection:SelectiveBackprop", "mostly examples of high loss"),
    "infobatch": Builtin("selection:InfoBatch", "drops half of the easy rows, doubles the rest"),
    "replay_rule": Builtin(
        "replay_rule:ReplayRule", "doubts odd labels, and replays unlearned rows"
    ),
    "planner": Builtin("planning.planner:Planner", "optimal control: the near-optimal yardstick"),
    "lookahead": Builtin("planning.planner:Lookahead", "plans a few steps at a time"),
    "straight_line": Builtin(
        "planning.lessard:StraightLine", "heads straight for w*, at full speed"
    ),
    "shooting": Builtin("planning.lessard:Shooting", "minimum-time teaching, by shooting"),
    "reinforce": Builtin(
        "reinforce.teacher:Reinforce", "policy gradient, with a direction or MLP policy"
    ),
    "l2t": Builtin(
        "reinforce.teacher:Reinforce", "Learning to Teach: reinforce, keeping or dropping"
    ),
    "es": Builtin("evolution.teacher:Evolution", "evolution strategies, on whole batches"),
    "unrolled": Builtin(
        "unrolled.teacher:Unrolled", "trained by back-propagating through the student"
    ),
    "unrolled_thesis": Builtin("unrolled.teacher:Unrolled", "the same, by the thesis's own recipe"),
    "reweighter": Builtin(
        "unrolled.teacher:Unrolled", "weights examples by the student's hidden state"
    ),
    "gan": Builtin(
        "unrolled.generative:Gan", "unrolled, with inputs that must fool a discriminator"
    ),
    "vae": Builtin("unrolled.generative:Vae", "unrolled, with inputs from a frozen decoder"),
    "surrogate": Builtin("black_box:Surrogate", "hidden student: bounds G from its outputs"),
    "imitation": Builtin("black_box:Imitation", "hidden student: fits a copy, one query a step"),
    "active": Builtin("black_box:Active", "hidden student: examines it once, then simulates it"),
    "steering": Builtin(
        "steering:Steering", "hidden student: learns its own goal, and counters it"
    ),
    "performative": Builtin(
        "performative:Performative", "teaches a network's last layer, without w*"
    ),
    "ppo": Builtin("sb3.teacher:Sb3", "Stable-Baselines3's PPO"),
    "recurrent_ppo": Builtin("sb3.teacher:Sb3", "sb3-contrib's PPO with an LSTM"),
    "a2c": Builtin("sb3.teacher:Sb3", "Stable-Baselines3's A2C"),
    "dqn": Builtin("sb3.teacher:Sb3", "Stable-Baselines3's DQN (discrete actions)"),
    "sac": Builtin("sb3.teacher:Sb3", "Stable-Baselines3's SAC (continuous actions)"),
    "td3": Builtin("sb3.teacher:Sb3", "Stable-Baselines3's TD3 (continuous actions)"),
}


def agent_name(agent: str | type) -> str:
    return agent if isinstance(agent, str) else f"{agent.__module__}:{agent.__qualname__}"


def as_agent(agent: str | type) -> str | type:
    """One of SB3's own classes, such as `PPO`, stands for the built-in of that name."""
    theirs = getattr(agent, "__module__", "").startswith(("stable_baselines3.", "sb3_contrib."))
    name = getattr(agent, "__name__", "").replace("Recurrent", "recurrent_").lower()
    return name if theirs and name in TEACHERS else agent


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
            agent = f"imt_agents.teachers.{TEACHERS[agent].source}"
        kind = import_object(agent)
    if not (isinstance(kind, type) and hasattr(kind, "act")):
        raise TeachingError(f"{agent!r} is not a teacher class with act(observations, view).")
    return kind
