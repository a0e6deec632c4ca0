"""One small network for every example of a batch. Its size depends on the features alone."""

import numpy as np

from imt_agents.teachers.replay_rule import looks_noisy, rule_powers, with_powers
from imt_gym.arrays import Array, cast, like, namespace
from imt_gym.classroom import Lesson
from imt_gym.observations import layout

CURATE_GAINS = np.array([1 / 2, *[1 / 3] * 4, 1])
"""They give Curate's six parts about the same sensitivity to the weights."""


def sizes(lesson: Lesson) -> tuple[int, int]:
    """The network's inputs, with a constant one, and its outputs."""
    columns, each = layout(lesson), max(lesson.capability.size, 1)
    own, shared = columns.examples.shape[1], len(columns.shared) + 1
    return (shared, own * each) if "replay" in lesson.provides else (own + shared, each)


def initial_weights(lesson: Lesson, hidden: int, seed: int) -> np.ndarray:
    """A tanh layer, then zeros for the outputs' weights on it and on the inputs."""
    inputs, outputs = sizes(lesson)
    first = np.random.default_rng(seed).normal(0, 0.4, inputs * hidden)
    return np.r_[first, np.zeros((hidden + inputs) * outputs)].astype(np.float32)


def actions(weights: Array, hidden: int, lesson: Lesson, observations: Array) -> Array:
    """The environment's actions. `weights` is (1, size), or (N, size) for a policy each."""
    xp, capability = namespace(observations), lesson.capability
    own, shared = layout(lesson).split(observations)
    if "replay" in lesson.provides:
        return on_replay(weights, hidden, own, shared).reshape(len(observations), -1)
    outputs = _network(weights, hidden, own, shared)
    if "selection" in lesson.provides:  # only differences of scores matter, so keep them unsquashed
        outputs[:, :, 0] -= outputs[:, :, 0].mean(1)[:, None]
    if "row_history" in lesson.provides:
        outputs = outputs * like(CURATE_GAINS, outputs)
    values = xp.tanh(outputs).reshape(len(observations), -1)
    if capability.size:
        return values
    return cast(((values + 1) * (capability.levels / 2)).clip(0, capability.levels - 1), xp.int64)


def on_replay(weights: Array, hidden: int, own: Array, shared: Array) -> Array:
    """`Replay`'s actions, (N, B, 2). The network reads how training is going, and corrects the
    powers of `replay_rule`. Left free on clean or uneven classes, it learned to do harm there.
    """
    corrections = _network(weights, hidden, own[:, :1, :0], shared).reshape(len(own), -1, 2)
    return with_powers(own, rule_powers(shared) + looks_noisy(shared)[:, None, None] * corrections)


def _network(weights: Array, hidden: int, own: Array, shared: Array) -> Array:
    """From (N, B, own) and (N, shared) to (N, B, outputs)."""
    xp = namespace(own)
    shared = xp.concatenate((shared, xp.ones_like(own.sum(2)[:, :1])), 1)[:, None]
    cut, inputs = own.shape[2], own.shape[2] + shared.shape[2]

    def layer(matrix: Array) -> Array:
        return own @ matrix[:, :cut] + shared @ matrix[:, cut:]

    weights = like(weights, own)
    first = weights[:, : inputs * hidden].reshape(len(weights), inputs, hidden)
    last = weights[:, inputs * hidden :].reshape(len(weights), hidden + inputs, -1)
    return 0.5 * xp.tanh(layer(first)) @ last[:, :hidden] + layer(last[:, hidden:])
