"""A fixed rule for `Replay`: doubt odd labels, and bring back the rows that are not yet learned."""

import numpy as np

from imt_agents.teachers.baselines import Scripted
from imt_gym import View
from imt_gym.arrays import Array
from imt_gym.replay.evidence import LOG_PACE, LOG_WEIGHT

# Each pair is where a part of the rule is off, and where it is fully on.
PLAUSIBLE_ERRORS = 0.06, 0.16
FEW_VISITS = 6.0, 2.0
EVEN_CLASSES = 0.3, 0.05
MANY_RANDOM_LABELS = 0.1, 0.2


class ReplayRule(Scripted):
    capabilities = ("Replay",)
    features = ("replay", "replay_summary")

    def act(self, observations: Array, view: View) -> Array:
        return self.by_example(*self.spec.layout.split(observations)).reshape(len(observations), -1)

    def by_example(self, examples: Array, summary: Array) -> Array:
        return with_powers(examples, rule_powers(summary))


def with_powers(examples: Array, powers: Array) -> Array:
    """The actions (N, B, 2) whose weight and pace are products of the columns' factors."""
    return (examples @ (powers / (LOG_WEIGHT, LOG_PACE))).clip(-1, 1)


def rule_powers(summary: Array) -> Array:
    """The power of each column in the weight and in the pace, (N, 6, 2)."""
    scattered, disputed = summary.T[:2] ** 2
    # Distrusting what the student disputes costs accuracy where the labels are right.
    wary = _ramp(disputed - 0.9 * scattered, PLAUSIBLE_ERRORS)
    visits, even = np.expm1(2 * summary[:, 5]), _ramp(summary[:, 7], EVEN_CLASSES)
    # A rare class's true labels look random, and replay moves the boundary against them.
    not_random = 1 - (1 - even) * (1 - _ramp(scattered, MANY_RANDOM_LABELS))
    replay = _ramp(visits, FEW_VISITS) * even
    remembered, agreed, none = 0.6 * wary, 0.3 * wary * visits.clip(0, 1), 0 * wary
    weight = not_random, remembered, agreed, none, none, none - 0.25
    pace = none, replay * remembered, replay * agreed, replay / 2, replay / 2, none
    return np.array((weight, pace)).T


def looks_noisy(summary: Array) -> Array:
    """From 0 to 1, (N,): whether the classes are even, and many of their labels are disputed."""
    return _ramp(summary[:, 1] ** 2, PLAUSIBLE_ERRORS) * _ramp(summary[:, 7], EVEN_CLASSES)


def _ramp(values: Array, ends: tuple[float, float]) -> Array:
    return ((values - ends[0]) / (ends[1] - ends[0])).clip(0, 1)
