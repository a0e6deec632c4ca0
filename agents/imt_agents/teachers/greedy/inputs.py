"""The best input (eq. 2.6), or input and label, for a linear student with one output.

Fix the output z. That fixes the residual β, and the best x is then the legal point nearest to
δ_w/(ηβ) on the plane w·x + b = z. What is left is a search over z, which has several minima.
"""

from functools import partial
from typing import NamedTuple

from imt_agents.teachers.greedy.labels import best_label, best_of
from imt_agents.teachers.greedy.search import Effort, minimise
from imt_gym import Batch
from imt_gym.arrays import Array, Scalars, cast, dot, namespace, norm, root
from imt_gym.capabilities.constraints import Ball, Box, Free
from imt_gym.classroom import Moment, scoring
from imt_gym.classroom.capability import Constraint
from imt_gym.classroom.scoring import Goal

LOGIT_CAP = 8.0
"""With free inputs, ever surer examples need ever larger x, which float32 actions cannot hold."""


class Parts(NamedTuple):
    """The weights and the goal, each split into its matrix row (D, 1, N) and its bias (N,)."""

    w: Array
    b: Array
    goal_w: Array
    goal_b: Array
    rate: Scalars


def has_bias(moment: Moment) -> bool:
    return len(moment.state.weights) > len(moment.x)


def split(moment: Moment, goal: Goal, span: Array | None = None) -> Parts:
    """`span`, a (D, D) projection, confines the inputs built from these parts to its subspace."""
    features = moment.data.input_size

    def row_and_bias(flat: Array) -> tuple[Array, Array]:
        row = flat[:features] if span is None else span @ flat[:features]
        return row[:, None], flat[features:].sum(0)

    return Parts(*row_and_bias(moment.state.weights), *row_and_bias(goal.displacement), goal.rate)


def input_with_output(
    moment: Moment, parts: Parts, z: Array, y: Array, allowed: Constraint
) -> Array:
    """The best inputs (D, C, N) among those on which the student outputs z (C, N)."""
    beta = (moment.lesson.loss.predict(z[None]) - y)[0]
    ideal = parts.goal_w / (parts.rate * _away_from_zero(beta, 1e-9))
    level = z - parts.b
    if isinstance(allowed, Box):
        return _on_plane_in_box(ideal, parts.w, level, allowed)
    length = norm(parts.w)
    unit = parts.w / length
    across, along = ideal - unit * dot(unit, ideal), level * length / (length**2 + 1e-20)
    if isinstance(allowed, Ball):
        along = along.clip(-allowed.radius, allowed.radius)
        across = across * (root((allowed.radius**2 - along**2).clip(0, None)) / norm(across)).clip(
            None, 1
        )
    return allowed.project(across + unit * along)


def best_input(
    moment: Moment,
    goal: Goal,
    y: Array,
    allowed: Constraint,
    effort: Effort,
    span: Array | None = None,
) -> Array:
    """The best input (D, 1, N) to teach with the label y (1, 1, N)."""
    xp, parts = namespace(y), split(moment, goal, span)
    low, high = _output_range(moment, parts, y[0, 0], allowed)
    # Search most finely where β changes fastest, or changes sign.
    centre, width = 0.0, 1.0
    if not moment.lesson.loss.classes:
        centre = y[0, 0]
        width = (0.02 * norm(goal.displacement) / goal.rate / moment.data.gradient_scale).clip(
            1e-9, 1
        )

    def inputs(t: Array) -> Array:
        return input_with_output(moment, parts, centre + width * xp.sinh(t), y, allowed)

    def score(t: Array) -> Array:
        return scoring.scores(moment.probe(Batch(inputs(t), y)), goal)

    ends = (xp.asinh((end - centre) / width) for end in (low, high))
    return inputs(minimise(score, next(ends), next(ends), effort))


def best_example(
    moment: Moment,
    goal: Goal,
    inputs: Constraint,
    labels: Constraint,
    effort: Effort,
    span: Array | None = None,
) -> Batch:
    """The best input and label together.

    Either the label lies at an end of its range, which is the problem above, or it does not bind.
    Then x is the legal point nearest to δ_w/(ηβ), and G is convex in β on each side of zero.
    """
    xp, parts = namespace(moment.x), split(moment, goal, span)
    if isinstance(inputs, Free):
        x = _arriving_input(moment, parts)
        return Batch(x, best_label(moment, goal, x, labels))

    def nearest(beta: Array) -> Array:
        return inputs.project(parts.goal_w / (parts.rate * beta))

    def score(sign: int, log_beta: Array) -> Array:
        beta = sign * xp.exp(log_beta)
        miss = parts.goal_w - parts.rate * beta * nearest(beta)
        bias_miss = (parts.goal_b - parts.rate * beta) * has_bias(moment)
        return dot(miss, miss) + bias_miss**2 + 1e-14 * log_beta  # of equals, the smallest β

    far = xp.ones_like(moment.y) * 1e9
    candidates = []
    for sign in (-1, 1):
        candidates.append(
            best_input(moment, goal, labels.project(sign * far), inputs, effort, span)
        )
        scale = xp.log(norm(goal.displacement) / goal.rate)
        log_beta = minimise(
            partial(score, sign),
            scale - 16,
            scale + 8,
            effort._replace(points=17, basins=1, rounds=effort.rounds + 2),
        )
        candidates.append(nearest(sign * xp.exp(log_beta)))
    x = xp.concatenate(candidates, 1)
    return best_of(moment, goal, Batch(x, best_label(moment, goal, x, labels)))


def _arriving_input(moment: Moment, parts: Parts) -> Array:
    """With ηβ = δ_b and x = δ_w/δ_b the student arrives at once; in two steps if δ_b is 0."""
    x = parts.goal_w / _away_from_zero(parts.goal_b, 1e-3 * norm(parts.goal_w)[0])
    if not has_bias(moment):
        x = parts.goal_w / norm(parts.goal_w)
    return cast(cast(x, namespace(x).float32), x.dtype)  # the label must suit x as it will be sent


def _output_range(
    moment: Moment, parts: Parts, y: Array, allowed: Constraint
) -> tuple[Array, Array]:
    xp, (w, b, goal_w, goal_b, rate) = namespace(y), parts
    if isinstance(allowed, Box):
        ends = w * allowed.low, w * allowed.high
        return b + xp.minimum(*ends).sum(0)[0], b + xp.maximum(*ends).sum(0)[0]
    if isinstance(allowed, Ball):
        reach = allowed.radius * norm(w)[0]
        return b - reach, b + reach
    # Free inputs: further out, a step overshoots along w.
    wanted = abs(dot(w, goal_w)[0]) / rate
    if not moment.lesson.loss.classes:
        reach = abs(y - b) + root(wanted) + abs(goal_b) / rate + 1
        return y - reach, y + reach
    reach = 2 * (wanted + abs(b)) + LOGIT_CAP
    return xp.where(y > 0.5, -reach, -LOGIT_CAP), xp.where(y > 0.5, LOGIT_CAP, reach)


def _on_plane_in_box(ideal: Array, w: Array, level: Array, box: Box) -> Array:
    """clip(ideal + μ·w) for the μ at which w·x = level. w·x is piecewise linear and rising in μ."""
    xp = namespace(ideal)
    safe = _away_from_zero(w, 1e-9)
    walls = (box.low - ideal) / safe, (box.high - ideal) / safe
    corners = xp.concatenate((xp.minimum(*walls), xp.maximum(*walls)))
    order = corners.argsort(0)
    along = getattr(xp, "take_along_axis", None) or xp.take_along_dim
    corners = along(corners, order, 0)
    slopes = along(xp.concatenate((w * w, -w * w)), order, 0).cumsum(0)[:-1].clip(1e-30, None)
    lengths = corners[1:] - corners[:-1]
    rises = slopes * lengths
    needed = level - xp.minimum(w * box.low, w * box.high).sum(0) - (rises.cumsum(0) - rises)
    mu = corners[0] + xp.minimum((needed / slopes).clip(0, None), lengths).sum(0)
    return box.project(ideal + mu * w)


def _away_from_zero(values: Array, least: Scalars) -> Array:
    xp = namespace(values)
    size = abs(values).clip(least, None)
    return xp.where(values < 0, -size, size)
