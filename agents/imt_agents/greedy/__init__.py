"""The greedy teacher (thesis chapter 2): at each step, the action with the lowest G."""

import math

from imt_agents.greedy.inputs import best_example, best_input
from imt_agents.greedy.labels import best_label
from imt_agents.greedy.search import EXACT, Effort, minimise
from imt_agents.scripted import Scripted
from imt_gym import Batch, View
from imt_gym.arrays import Array, namespace
from imt_gym.capabilities import Dial, Synthesis
from imt_gym.capabilities.constraints import Box
from imt_gym.classroom import Aim, Moment
from imt_gym.lesson import Lesson
from imt_gym.view import as_actions


class Greedy(Scripted):
    needs = ("weights", "target")

    def act(self, observations: Array, view: View) -> Array:
        return as_actions(best_action(view.core, view.core.aim))


def is_exact(lesson: Lesson) -> bool:
    """Whether `best_action` solves this lesson directly, and not by projected gradient."""
    capability = lesson.capability
    if "discrete" in lesson.provides or isinstance(capability, Dial):
        return True
    if not isinstance(capability, Synthesis):
        return False
    simple = lesson.provides >= {"linear", "one_output"} and lesson.config.optimizer != "adam"
    return capability.inputs is None or simple


def is_quick(lesson: Lesson) -> bool:
    """Whether greedy scores hundreds of episodes in seconds, as a baseline must."""
    inputs = getattr(lesson.capability, "inputs", None)
    widest = math.inf if inputs is None else 10 if isinstance(inputs, Box) else 32
    return is_exact(lesson) and lesson.x.shape[1] <= widest


def best_action(moment: Moment, aim: Aim, effort: Effort = EXACT) -> Array:
    """The core actions that bring `aim.displacement` closest to zero."""
    lesson, capability = moment.lesson, moment.lesson.capability
    if "discrete" in lesson.provides:
        return moment.scores(moment.options, aim).argmin(0)[None]
    if isinstance(capability, Dial):
        return capability.encode(moment, _best_lambda(moment, capability, aim, effort))
    if not is_exact(lesson):
        from imt_agents.greedy.descent import descend

        return descend(moment, aim)

    assert isinstance(capability, Synthesis)
    inputs, labels = capability.inputs, capability.label_set(moment)
    if inputs is None:
        assert labels is not None
        best = Batch(moment.x, best_label(moment, aim, moment.x, labels))
    elif labels is None:
        best = Batch(best_input(moment, aim, moment.y, inputs, effort), moment.y)
    else:
        best = best_example(moment, aim, inputs, labels, effort)
    return capability.encode(moment, best)


def _best_lambda(moment: Moment, dial: Dial, aim: Aim, effort: Effort) -> Array:
    def score(lam: Array) -> Array:
        return moment.scores(moment.trial(dial.blend(moment, lam)), aim)

    if moment.options.batch.x is not moment.x:  # the input moves with λ, so G can have any shape
        zero = namespace(moment.x).zeros_like(moment.x[0, 0])
        return minimise(score, zero, zero + 1, effort)
    # Otherwise the gradient is linear in λ, and G is the parabola through the three probes.
    start, middle, end = moment.scores(moment.options, aim)
    curvature = (4 * (start - 2 * middle + end)).clip(1e-30, None)
    return (0.5 - (end - start) / curvature)[None]
