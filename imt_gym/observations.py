"""Observations: named groups of features, each a function of the moment."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from imt_gym.arrays import Array, namespace, norm
from imt_gym.classroom import Moment

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson

LIMIT = float(np.finfo(np.float32).max)
"""The bound of every column: the thesis's features are unscaled, so no tighter one would hold."""


class Feature(NamedTuple):
    compute: Callable[[Moment], Array]
    """Returns (columns, N)."""
    width: str
    """What it has one column for: a key of `Lesson.widths`."""
    needs: tuple[str, ...] = ()


def displacement(moment: Moment) -> Array:
    return moment.displacement


def inner_products(moment: Moment) -> Array:
    return moment.usefulness(moment.options)


def scaled_displacement(moment: Moment) -> Array:
    return moment.displacement / moment.lesson.weight_scale


def unit_weights(moment: Moment) -> Array:
    return moment.state.weights / norm(moment.state.weights)


def unit_displacement(moment: Moment) -> Array:
    """w − w* after each is normalised (appendix C)."""
    return unit_weights(moment) - moment.target / norm(moment.target)


def distance(moment: Moment) -> Array:
    lesson = moment.lesson
    return moment.distance[None] / (lesson.weight_scale * lesson.student.size**0.5)


def usefulness(moment: Moment) -> Array:
    """The inner products per unit of distance: how fast each action moves the student to w*."""
    return inner_products(moment) * (4 / moment.lesson.input_scale / (moment.distance + 1e-12))


def difficulty(moment: Moment) -> Array:
    return moment.difficulty(moment.options) / moment.lesson.gradient_scale**2


def alignment(moment: Moment) -> Array:
    """Like `usefulness`, with the validation loss's gradient in the place of δ."""
    slope = moment.validation_gradient
    return moment.project(moment.options, slope) * (4 / moment.lesson.input_scale / norm(slope))


def example(moment: Moment) -> Array:
    seen = moment.lesson.as_teacher_sees
    x = moment.x if seen is moment.lesson else seen.inputs(moment.rows, moment.state.task)
    return _columns(x) / seen.input_scale


def label(moment: Moment) -> Array:
    return _centred(moment, moment.y)


def prediction(moment: Moment) -> Array:
    return _centred(moment, moment.prediction)


def loss(moment: Moment) -> Array:
    return moment.lesson.loss.value(moment.forward.outputs, moment.y)


def margin(moment: Moment) -> Array:
    return moment.lesson.loss.margin(moment.forward.outputs, moment.y) / 2


def validation_loss(moment: Moment) -> Array:
    return moment.validation_loss[None]


def budget(moment: Moment) -> Array:
    return moment.budget[None]


def momentum(moment: Moment) -> Array:
    """How far the student will still move whatever it is taught, in units of ten steps."""
    aim = moment.aim
    return (aim.displacement - moment.displacement) / (10 * moment.lesson.lr)


def scores(moment: Moment) -> Array:
    """Each action's G, which allows for the optimiser, scaled like `usefulness`."""
    values = moment.scores(moment.options, moment.aim)
    unit = moment.aim.rate * moment.lesson.input_scale * (moment.distance + 1e-12)
    return (values.mean(0) - values) * (2 / unit)


BOTH = ("weights", "target")
FEATURES = {
    "displacement": Feature(displacement, "weights", BOTH),
    "inner_products": Feature(inner_products, "options", BOTH),
    "scaled_displacement": Feature(scaled_displacement, "weights", BOTH),
    "unit_weights": Feature(unit_weights, "weights", ("weights",)),
    "unit_displacement": Feature(unit_displacement, "weights", BOTH),
    "distance": Feature(distance, "one", BOTH),
    "usefulness": Feature(usefulness, "options", BOTH),
    "difficulty": Feature(difficulty, "options", ("weights",)),
    "scores": Feature(scores, "options", BOTH),
    "momentum": Feature(momentum, "weights", BOTH),
    "alignment": Feature(alignment, "options", ("weights", "validation")),
    "example": Feature(example, "inputs"),
    "label": Feature(label, "labels"),
    "prediction": Feature(prediction, "labels", ("weights",)),
    "loss": Feature(loss, "draws", ("weights",)),
    "margin": Feature(margin, "draws", ("weights",)),
    "validation_loss": Feature(validation_loss, "one", ("validation", "progress")),
    "budget": Feature(budget, "one"),
}


def default_features(lesson: "Lesson") -> tuple[str, ...]:
    """The scaled groups that suit this lesson and that its `knowledge` allows."""
    has = lesson.provides
    names = ["scaled_displacement"] if "linear" in has else []  # a network's would be too wide
    names += ["distance", "usefulness", "difficulty"]
    if lesson.optimizer.slots:
        names += ["scores", "momentum"] if "linear" in has else ["scores"]
    if lesson.config.capability != "Select":  # there, the columns above describe each candidate
        names += ["example", "label", "prediction"]
    elif "weights" not in has:
        names += ["example", "label"]
    if "validation" in has or lesson.strategies:
        names += ["alignment", "loss", "margin", "validation_loss"]
    return tuple(name for name in [*names, "budget"] if has.issuperset(FEATURES[name].needs))


def observe(moment: Moment) -> Array:
    """The observations, (N, columns), in float32."""
    lesson, weights = moment.lesson, moment.state.weights
    columns = [compute(moment) for compute in lesson.observers] or [weights[:0]]
    if lesson.may_diverge:
        columns = [namespace(weights).concatenate(columns).clip(-LIMIT, LIMIT)]
    if lesson.device is None:
        return np.concatenate(columns, dtype=np.float32).T
    return namespace(weights).concatenate(columns).float().T


def _columns(examples: Array) -> Array:
    """(size, C, N) as (C·size, N), one example after another."""
    return examples.swapaxes(0, 1).reshape(-1, examples.shape[2])


def _centred(moment: Moment, labels: Array) -> Array:
    lesson = moment.lesson
    return (_columns(labels) - lesson.neutral_label) / lesson.label_scale
