"""Greedy on whole batches, and in output space (after Zhang et al. 2023)."""

import numpy as np

from imt_agents.teachers.common.choosing import best_options
from imt_agents.teachers.greedy.labels import best_label
from imt_gym import Batch, View
from imt_gym.arrays import Array, dot, like, namespace
from imt_gym.classroom import Lesson, Moment, scoring
from imt_gym.classroom.scoring import Goal
from imt_gym.view import as_actions

ONLY_THE_TARGETS_LABEL = np.array([1.0, -1, 1, -1, -1, 0])[:, None, None]


def in_outputs(lesson: Lesson, view: View) -> Array:
    """The actions whose residuals come closest to the displacements p − q."""
    if lesson.capability.labels is not None:
        q = lesson.loss.predict(view.target_outputs.swapaxes(0, 2))
        return view.encode(y=q.swapaxes(0, 2))
    if "row_history" not in lesson.provides:
        return as_actions(best_options(lesson, view.feature("output_scores").T))
    # Curate can teach q itself, so the best examples are those that are furthest from it.
    scores = best_options(lesson, view.feature("output_distance").T)
    others = like(ONLY_THE_TARGETS_LABEL, scores)
    return as_actions(others + like(np.eye(6, 1)[:, :, None], scores) * (scores - 1))


def for_each_example(moment: Moment, goal: Goal) -> Array:
    """Core actions. Each example answers for its share of δ: by convexity, that bounds G."""
    lesson, capability = moment.lesson, moment.lesson.capability
    share = goal._replace(displacement=goal.displacement / lesson.rule.batch_size)
    if (labels := capability.label_set(moment)) is not None:
        return capability.encode(
            moment, Batch(moment.x, best_label(moment, share, moment.x, labels))
        )
    if capability.slots < capability.members:  # one action for all: its whole step can be scored
        _, forward, _, residual = moment.options
        levels = moment.data.array(
            np.eye(capability.levels).repeat(capability.members, 1)[:, :, None]
        )
        rate = goal.rate * (1 if goal.scale is None else goal.scale)
        left = [goal.displacement - rate * forward.gradient(residual * level) for level in levels]
        return best_options(
            lesson, -dot(namespace(levels).stack([dot(d, d) for d in left])[:, None], levels)
        )
    return best_options(lesson, -scoring.scores(moment.options, share))
