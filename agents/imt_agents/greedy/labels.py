"""The best label for a given input (eq. 2.5). G is a convex quadratic in the label."""

import numpy as np

from imt_gym import Batch
from imt_gym.arrays import Array, namespace, pick
from imt_gym.capabilities.constraints import Constraint, Free, OneHot
from imt_gym.classroom import Aim, Moment, Trial

ITERATIONS = 150


def best_label(moment: Moment, aim: Aim, x: Array, allowed: Constraint) -> Array:
    """Labels (K, C, N) for inputs (D, C, N). A network or Adam with K > 1 takes only C = 1."""
    lesson = moment.lesson
    trial = moment.trial(Batch(x, 0.0))
    pull = aim.displacement if aim.scale is None else aim.scale * aim.displacement
    # With residual r = prediction − label, G/rate² = rᵀ·Gram·r − 2·rᵀ·wanted.
    wanted = trial.forward.tangent(pull) / aim.rate
    if lesson.loss.outputs == 1 or (lesson.linear and aim.scale is None):
        # The Gram matrix is a multiple of the identity, so projecting the optimum is exact.
        gram = trial.forward.sq_norm(namespace(wanted).ones_like(wanted), aim.scale) / len(wanted)
        return allowed.project(trial.prediction - wanted / (gram + 1e-30))
    if isinstance(allowed, OneHot):
        classes = lesson.array(np.eye(lesson.loss.outputs)[:, :, None])
        best = moment.scores(moment.trial(Batch(x, classes)), aim).argmin(0)
        return classes[:, best[None], 0]
    return _quadratic_program(trial, _gram(moment, trial, aim), wanted, allowed)


def best_of(moment: Moment, aim: Aim, candidates: Batch) -> Batch:
    """Each student's lowest-scoring candidate."""
    best = moment.scores(moment.trial(candidates), aim).argmin(0)[None]
    return Batch(pick(candidates.x, best), pick(candidates.y, best))


def _gram(moment: Moment, trial: Trial, aim: Aim) -> Array:
    """J·Jᵀ as (N, K, K), from the lengths of Jᵀ(eᵢ + eⱼ), so that J itself is never built."""
    k = moment.lesson.loss.outputs
    pairs = (np.eye(k)[:, :, None] + np.eye(k)[:, None, :]).reshape(k, k * k, 1)
    lengths = trial.forward.sq_norm(moment.lesson.array(pairs), aim.scale).reshape(k, k, -1)
    own = lengths[range(k), range(k)] / 4
    return ((lengths - own[:, None] - own[None]) / 2).swapaxes(0, 2)


def _quadratic_program(trial: Trial, gram: Array, wanted: Array, allowed: Constraint) -> Array:
    xp, prediction = namespace(gram), trial.prediction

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
