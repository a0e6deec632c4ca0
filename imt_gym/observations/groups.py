"""The table of feature groups, those in weight space, and the defaults."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import imt_gym.observations.outputs as outputs
from imt_gym.arrays import Array, namespace, norm, tensor, within
from imt_gym.classroom import Lesson, Moment, scoring
from imt_gym.classroom.draw import Draw
from imt_gym.classroom.scoring import greedy_goal, inner_products

LIMIT = float(np.finfo(np.float32).max)
"""The bound of every column: the thesis's features are unscaled, so no tighter one would hold."""


class Feature(NamedTuple):
    compute: Callable[[Moment], Array]
    """Returns (columns, N)."""
    width: str
    """What it has one column for: see `columns.blocks`."""
    needs: tuple[str, ...] = ()


def displacement(moment: Moment) -> Array:
    return moment.displacement


def scaled_displacement(moment: Moment) -> Array:
    return moment.displacement / moment.data.weight_scale


def unit_weights(moment: Moment) -> Array:
    return moment.state.weights / norm(moment.state.weights)


def unit_displacement(moment: Moment) -> Array:
    """w − w* after each is normalised (appendix C)."""
    return unit_weights(moment) - moment.target / norm(moment.target)


def distance(moment: Moment) -> Array:
    lesson = moment.lesson
    if "target_weights" not in lesson.provides:
        return moment.distance[None]
    return moment.distance[None] / (lesson.data.weight_scale * lesson.student.size**0.5)


def usefulness(moment: Moment) -> Array:
    """The inner products per unit of distance: how fast each action moves the student to w*."""
    return inner_products(moment) * (4 / moment.data.input_scale / (moment.distance + 1e-12))


def difficulty(moment: Moment) -> Array:
    return scoring.sq_gradient(moment, moment.options) / moment.data.gradient_scale**2


def alignment(moment: Moment) -> Array:
    """Like `usefulness`, with the validation loss's gradient in the place of δ."""
    slope = moment.validation_gradient
    return scoring.project(moment, moment.options, slope) * (
        4 / moment.data.input_scale / norm(slope)
    )


def example(moment: Moment) -> Array:
    seen = moment.lesson.through_lens
    draw = moment if seen is None else Draw(seen.data, moment.task, moment.rows)
    return outputs.by_example(draw.x) / draw.data.input_scale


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
    goal = greedy_goal(moment)
    return (goal.displacement - moment.displacement) / (10 * moment.lesson.rule.lr)


def pull(moment: Moment) -> Array:
    """The gradient of the student's own goal."""
    return moment.lesson.rule.pull(moment.state) * (4 / moment.data.input_scale)


def hidden(moment: Moment) -> Array:
    """The inputs of the last layer, for each example drawn, scaled to a mean square of 1."""
    values = moment.forward.last_inputs()  # type: ignore[attr-defined]
    return outputs.by_example(values * (len(values) ** 0.5 / (norm(values) + 1e-6)))


def scores(moment: Moment) -> Array:
    """Each action's G, which allows for the optimiser, scaled like `usefulness`."""
    values = scoring.scores(moment.options, goal := greedy_goal(moment))
    unit = goal.rate * moment.data.input_scale * (moment.distance + 1e-12)
    return (values.mean(0) - values) * (2 / unit)


def answers(moment: Moment) -> Array:
    """For each of this step's questions: whether it was asked, its input, and the answer."""
    (asked, x, given, _), data = moment.answers, moment.lesson.as_teacher_sees.data
    scale = 4 * data.label_scale if "real_answers" in data.provides else 1
    parts = asked[None], x / data.input_scale, given / scale
    return outputs.by_example(namespace(x).concatenate(parts))


def of_the_estimate(feature: Feature) -> Feature:
    needs = (*(need for need in feature.needs if need != "weights"), "estimate")
    return Feature(lambda moment: feature.compute(moment.estimated), feature.width, needs)


BOTH = ("weights", "target")
IN_WEIGHTS = (*BOTH, "target_weights")
FEATURES = {
    "displacement": Feature(displacement, "weights", IN_WEIGHTS),
    "inner_products": Feature(inner_products, "options", (*IN_WEIGHTS, "jacobians")),
    "scaled_displacement": Feature(scaled_displacement, "weights", IN_WEIGHTS),
    "unit_weights": Feature(unit_weights, "weights", ("weights",)),
    "unit_displacement": Feature(unit_displacement, "weights", IN_WEIGHTS),
    "distance": Feature(distance, "one", BOTH),
    "usefulness": Feature(usefulness, "options", (*IN_WEIGHTS, "jacobians")),
    "difficulty": Feature(difficulty, "options", ("weights", "jacobians")),
    "scores": Feature(scores, "options", (*IN_WEIGHTS, "jacobians")),
    "momentum": Feature(momentum, "weights", IN_WEIGHTS),
    "pull": Feature(pull, "weights", ("weights", "own_goal")),
    "hidden": Feature(hidden, "hidden", ("weights", "last_layer", "dense")),
    "alignment": Feature(alignment, "options", ("weights", "validation", "jacobians")),
    "example": Feature(example, "inputs", ("dense",)),
    "label": Feature(label, "labels"),
    "prediction": Feature(prediction, "labels", ("weights",)),
    "loss": Feature(loss, "draws", ("weights",)),
    "margin": Feature(margin, "draws", ("weights",)),
    "validation_loss": Feature(validation_loss, "one", ("validation", "progress")),
    "budget": Feature(budget, "one"),
    "output_displacement": Feature(outputs.output_displacement, "labels", BOTH),
    "output_distance": Feature(outputs.output_distance, "draws", BOTH),
    "output_inner_products": Feature(outputs.output_inner_products, "options", BOTH),
    "output_difficulty": Feature(outputs.output_difficulty, "options", ("weights",)),
    "output_scores": Feature(outputs.output_scores, "options", BOTH),
    "target_loss": Feature(outputs.target_loss, "draws", ("target",)),
    "confidence": Feature(outputs.confidence, "draws", ("weights", "classes")),
    "curation": Feature(outputs.curation, "candidates", ("row_history",)),
    "curation_summary": Feature(outputs.curation_summary, "summary", ("row_history",)),
    "replay": Feature(outputs.replay, "replayed", ("replay",)),
    "replay_summary": Feature(outputs.replay_summary, "replay_summary", ("replay",)),
    "answers": Feature(answers, "questions", ("queries",)),
}
ESTIMATED = (
    "scaled_displacement",
    "distance",
    "usefulness",
    "difficulty",
    "alignment",
    "prediction",
)
FEATURES |= {f"estimated_{name}": of_the_estimate(FEATURES[name]) for name in ESTIMATED}


def in_output_space(lesson: Lesson) -> bool:
    """Whether to reason in outputs, because products with the gradient are wrong or too slow."""
    has = lesson.provides
    return not has >= {"jacobians", "target_weights"} or (
        "whole_batch" in has and "linear" not in has
    )


def default_features(lesson: Lesson, estimated: bool = False) -> tuple[str, ...]:
    """The scaled groups that suit this lesson and that its `knowledge` allows.

    `estimated` adds a hidden student's estimate even where no query corrects it.
    """
    has = lesson.provides
    if "row_history" in has:
        return ("curation", "curation_summary")
    if "replay" in has:
        return ("replay", "replay_summary")
    if in_output_space(lesson):
        names = ["loss", "margin", "confidence", "target_loss", "output_distance"]
        names += ["output_displacement"] * ("target_weights" not in has)
        # Trying each action on inputs that it changes would take a forward pass for each.
        if lesson.capability.options_are_drawn or "whole_pool" in has:
            names += ["output_inner_products", "output_difficulty"]
        names += ["label"] * ("weights" not in has)
    else:
        narrow = has >= {"linear", "dense"}  # other students have too many weights to show
        names = ["scaled_displacement", "pull"] * narrow
        names += ["distance", "usefulness", "difficulty"]
        if lesson.rule.optimizer.slots:
            names += ["scores", "momentum"] if narrow else ["scores"]
        if "selection" not in has:  # there, the columns above describe each candidate
            names += ["example", "label", "prediction"]
        elif "weights" not in has:
            names += ["example", "label"]
        if "validation" in has or lesson.rule.strategies:
            names += ["alignment", "loss", "margin", "validation_loss"]
    if estimated or "queries" in has:
        names += ["answers", *(f"estimated_{name}" for name in ESTIMATED)]
    return tuple(name for name in [*names, "budget"] if has.issuperset(FEATURES[name].needs))


def observe(moment: Moment) -> Array:
    """The observations, (N, columns), in float32."""
    lesson, weights = moment.lesson, moment.state.weights
    columns = [FEATURES[name].compute(moment) for name in lesson.features] or [weights[:0]]
    if lesson.rule.weight_limit:
        columns = [within(namespace(weights).concatenate(columns), LIMIT)]
    if isinstance(weights, np.ndarray):
        return np.concatenate(columns, dtype=np.float32).T
    return tensor(namespace(weights).concatenate(columns)).float().T


def _centred(moment: Moment, labels: Array) -> Array:
    lesson = moment.lesson
    return (outputs.by_example(labels) - lesson.data.neutral_label) / lesson.data.label_scale
