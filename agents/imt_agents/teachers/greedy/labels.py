"""The best label for a given input (eq. 2.5). G is a convex quadratic in the label."""

import numpy as np

from imt_gym import Batch
from imt_gym.arrays import Array, namespace, pick
from imt_gym.capabilities.constraints import Free, OneHot
from imt_gym.classroom import Moment, Probe, scoring
from imt_gym.classroom.capability import Constraint
from imt_gym.classroom.scoring import Goal

ITERATIONS = 150


def best_label(moment: Moment, goal: Goal, x: Array, allowed: Constraint) -> Array:
    """Labels (K, C, N) for inputs (D, C, N). A network or Adam with K > 1 takes only C = 1."""
    lesson = moment.lesson
    probe = moment.probe(Batch(x, moment.y[:1, :1] * 0))
    pull = goal.displacement if goal.scale is None else goal.scale * goal.displacement
    # With residual r = prediction − label, G/rate² = rᵀ·Gram·r − 2·rᵀ·wanted.
    wanted = probe.forward.tangent(pull) / goal.rate
    if lesson.loss.outputs == 1 or ("linear" in lesson.provides and goal.scale is None):
        # The Gram matrix is a multiple of the identity, so projecting the optimum is exact.
        gram = probe.forward.sq_norm(namespace(wanted).ones_like(wanted), goal.scale) / len(wanted)
        return allowed.project(probe.prediction - wanted / (gram + 1e-30))
    if isinstance(allowed, OneHot):
        classes = lesson.data.array(np.eye(lesson.loss.outputs)[:, :, None])
        best = scoring.scores(moment.probe(Batch(x, classes)), goal).argmin(0)
        return classes[:, best[None], 0]
    return _quadratic_program(probe, _gram(moment, probe, goal), wanted, allowed)


def best_of(moment: Moment, goal: Goal, candidates: Batch) -> Batch:
    """Each student's lowest-scoring candidate."""
    best = scoring.scores(moment.probe(candidates), goal).argmin(0)[None]
    return Batch(pick(candidates.x, best), pick(candidates.y, best))


def _gram(moment: Moment, probe: Probe, goal: Goal) -> Array:
    """J·Jᵀ as (N, K, K), from the lengths of Jᵀ(eᵢ + eⱼ), so that J itself is never built."""
    k = moment.lesson.loss.outputs
    pairs = (np.eye(k)[:, :, None] + np.eye(k)[:, None, :]).reshape(k, k * k, 1)
    lengths = probe.forward.sq_norm(moment.data.array(pairs), goal.scale).reshape(k, k, -1)
    own = lengths[range(k), range(k)] / 4
    return ((lengths - own[:, None] - own[None]) / 2).swapaxes(0, 2)


def _quadratic_program(probe: Probe, gram: Array, wanted: Array, allowed: Constraint) -> Array:
    xp, prediction = namespace(gram), probe.prediction

    def by_student(values: Array) -> Array:
        return values[:, 0].T[:, :, None]

    if isinstance(allowed, Free):
        residual = (xp.linalg.pinv(gram) @ by_student(wanted))[:, :, 0].T[:, None]
        return allowed.project(prediction - residual)
    # Projected gradient with Nesterov's momentum.
    step = 1 / (xp.linalg.eigvalsh(gram)[:, -1] + 1e-30)
    label = ahead = allowed.project(prediction)
    for iteration in range(ITERATIONS):
        slope = wanted - (gram @ by_student(prediction - ahead))[:, :, 0].T[:, None]
        previous, label = label, allowed.project(ahead - step * slope)
        ahead = label + iteration / (iteration + 3) * (label - previous)
    return label
