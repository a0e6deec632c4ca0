"""The benchmark's problems. Any change to one, or to how it is scored, raises `VERSION`."""

from typing import Any, NamedTuple

VERSION = 2
EPISODES = 100
TIERS = ("basic", "hard", "network")


class Problem(NamedTuple):
    group: str
    env: str
    options: dict[str, Any]
    steps: int
    """The training budget, in environment steps."""
    quick: bool = False
    test_options: dict[str, Any] = {}  # noqa: RUF012

    @property
    def env_id(self) -> str:
        return f"IMT/{self.env}-v0"

    @property
    def tier(self) -> str:
        return self.group if self.group in TIERS else "basic"

    @property
    def baseline(self) -> str:
        return "sgd_tuned" if self.tier == "network" else "sgd"


HIDDEN_STUDENT = {"knowledge": "hidden_student"}
HIDDEN_TARGET = {"knowledge": "hidden_target"}
HELD_OUT = {"task": "ClustersTest"}

SUITE = {
    "label": Problem("omniscient", "Label-Moons", {}, 2_048_000),
    "mixup": Problem("omniscient", "Mixup-Moons", {}, 2_048_000),
    "select": Problem("omniscient", "Select-Moons", {}, 2_048_000),
    "label-short": Problem("omniscient", "Label-MoonsShort", {}, 256_000, quick=True),
    "mixup-short": Problem("omniscient", "Mixup-MoonsShort", {}, 256_000, quick=True),
    "select-short": Problem("omniscient", "Select-MoonsShort", {}, 256_000, quick=True),
    "label-mnist": Problem("omniscient", "Label-Mnist35", {}, 2_048_000),
    "mixup-diabetes": Problem("omniscient", "Mixup-Diabetes", {}, 2_048_000),
    "transfer": Problem(
        "omniscient",
        "Label-MoonsFamily",
        {"horizon": 100, "lr": 0.1},
        1_024_000,
        test_options={"task": "MoonsFamilyTest"},
    ),
    "labels": Problem("synthesis", "LabelSynthesis-MoonsShort", {}, 256_000, quick=True),
    "inputs": Problem("synthesis", "InputSynthesis-MoonsShort", {}, 256_000),
    "hidden-student": Problem("hidden student", "Select-MoonsShort", HIDDEN_STUDENT, 256_000, True),
    "hidden-student-mnist": Problem("hidden student", "Select-Mnist35", HIDDEN_STUDENT, 1_024_000),
    "one-query": Problem(
        "one query", "Select-MoonsShort", HIDDEN_STUDENT | {"queries": 1}, 256_000
    ),
    "hidden-target": Problem("hidden target", "Select-MoonsShort", HIDDEN_TARGET, 128_000, True),
    "hidden-target-mixup": Problem("hidden target", "Mixup-MoonsShort", HIDDEN_TARGET, 128_000),
    "curate": Problem("network", "Curate-Clusters", {}, 345_600, test_options=HELD_OUT),
    "select-batches": Problem("network", "Select-Clusters", {}, 345_600, test_options=HELD_OUT),
}
AGENTS = (
    *("random", "sgd_tuned", "greedy", "greedy_tuned", "imitation", "active"),
    *("reinforce", "unrolled", "es", "ppo"),
)
QUICK_SEEDS, FULL_SEEDS = 2, 3
