"""Greedy on whole batches, and in output space (after Zhang et al. 2023)."""

import numpy as np

from imt_agents.teachers.common.choosing import best_options
from imt_agents.teachers.greedy.labels import best_label
from imt_gym import Batch, View
from imt_gym.arrays import Array, like, namespace, norm, pick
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
    """Core actions: of a few choices for the batch, the one whose whole step has the lowest G.

    Examples choose on their own. If each answers for 1/B of δ, convexity rules out overshooting;
    if each answers for all of it, they go further while w* is still far.
    """
    lesson, capability = moment.lesson, moment.lesson.capability
    xp, labels = namespace(moment.y), capability.label_set(moment)

    def answering_for(share: float) -> Array:
        own = goal._replace(displacement=share * goal.displacement)
        if labels is None:
            return best_options(lesson, -scoring.scores(moment.options, own))
        return capability.encode(moment, Batch(moment.x, best_label(moment, own, moment.x, labels)))

    def left(actions: Array) -> Array:
        _, forward, _, residual = moment.probe(capability.decode(moment, actions))
        rate = goal.rate * (1 if goal.scale is None else goal.scale)
        return norm(goal.displacement - rate * forward.gradient(residual))

    choices = [
        answering_for(share) for share in np.geomspace(1 / lesson.rule.batch_size, 1, 3).tolist()
    ]
    best = xp.stack([*map(left, choices)]).argmin(0)
    return pick(xp.stack(choices, -2), best[None])[..., 0, :]
