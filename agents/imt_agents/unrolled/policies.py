"""Parameterised teachers (thesis §3.1): differentiable maps from a moment to core actions."""

import torch

from imt_agents.greedy.inputs import LOGIT_CAP, input_with_output, split
from imt_agents.greedy.labels import best_label
from imt_agents.networks import Perceptron
from imt_agents.simulation import own_aim, shifted, situation, situation_size
from imt_gym import Batch
from imt_gym.arrays import Array, cast, dot, namespace, norm
from imt_gym.capabilities import Dial, Synthesis
from imt_gym.classroom import Aim, Moment
from imt_gym.lesson import Lesson
from imt_gym.observations import observe

GAIN = 4.0
OVERSHOOT = 1.05
"""tanh is stretched by this much and then clipped, so that the ends of the Box can be reached."""


def squash(values: Array) -> Array:
    return (OVERSHOOT * namespace(values).tanh(values)).clip(-1, 1)


def detached(moment: Moment) -> Moment:
    """Gradients that pass through the teacher's own input explode, so it is shown constants."""
    if not getattr(moment.state.weights, "requires_grad", False):
        return moment
    twin = Moment(moment.lesson, moment.state.map(torch.Tensor.detach), moment.rows)
    twin.x, twin.y = moment.x, moment.y
    return twin


def described(moment: Moment, aim: Aim) -> Array:
    """The student's situation, then the first example drawn and how wrong the student is on it."""
    x, y = moment.x[:, 0], moment.y[:, 0]
    error = (moment.prediction[:, 0] - y) / moment.lesson.label_scale
    parts = [
        situation(moment, aim),
        x / moment.lesson.gradient_scale,
        2 * y - 1,
        error,
        norm(error)[None],
    ]
    return namespace(x).concatenate(parts)


def described_size(lesson: Lesson) -> int:
    return situation_size(lesson) + int(lesson.x.shape[1]) + 2 * lesson.loss.outputs + 1


class PlainPolicy(torch.nn.Module):
    """The thesis's teacher: a ReLU network from the observation straight to the action."""

    def __init__(self, lesson: Lesson, hidden: int, seed: int) -> None:
        super().__init__()
        self.bounded = "bounded" in lesson.provides
        size = (lesson.capability.space().shape or ())[0]
        self.net = Perceptron([lesson.columns, hidden, hidden, size], seed, relu=True, silent=False)

    def __call__(self, moment: Moment) -> Array:
        return cast(self.from_observations(observe(detached(moment)).T), moment.x.dtype)

    def from_observations(self, columns: Array) -> Array:
        outputs = self.net(columns)[:, None]
        return squash(outputs) if self.bounded else outputs


class GuidedPolicy(torch.nn.Module):
    """A soft greedy teacher. Its network corrects the aim, and sets the gains and offsets.

    `pull` is how strongly the untrained teacher draws an input away from the one drawn.
    """

    def __init__(self, lesson: Lesson, hidden: int, seed: int, pull: float = 1.0) -> None:
        super().__init__()
        self.pull = pull
        self.shifts = lesson.student.size if lesson.linear else 0
        self.size = (lesson.capability.space().shape or ())[0]
        sizes = [described_size(lesson), hidden, hidden, self.shifts + self.size + 4]
        self.net = Perceptron(sizes, seed, relu=True)

    def __call__(self, live: Moment) -> Array:
        moment, capability = detached(live), live.lesson.capability
        aim = own_aim(moment)
        outputs = self.net(described(moment, aim))
        shift = outputs[: self.shifts] * (3 / max(self.shifts, 3)) ** 0.5 if self.shifts else 0.0
        offsets, gains = outputs[self.shifts : -4, None], outputs[-4:]
        if "bounded" not in live.lesson.provides:
            return capability.encode(live, self._unbounded(live, shift, offsets))

        heading = aim.displacement / norm(aim.displacement) + shift
        if aim.scale is not None:
            heading = heading * aim.scale / aim.scale.mean(0)
        gain = GAIN * (1 + gains[0]) / moment.lesson.input_scale
        if isinstance(capability, Dial):
            useful = moment.project(moment.options, heading)
            return squash(offsets + gain * (useful[2] - useful[0]))
        if not isinstance(capability, Synthesis):
            return squash(offsets)

        actions, x, cut = [], moment.x, capability.input_size
        if capability.inputs is not None:
            start = namespace(x).atanh(capability.inputs.encode(x) / OVERSHOOT)
            guide = self._input_guide(moment, heading, gains) if self.shifts else 0.0
            actions.append(squash(start * (1 + gains[1]) + guide + offsets[:cut]))
            x = capability.inputs.decode(actions[0])
        if capability.labels is not None:
            too_high = moment.trial(Batch(x, 0.0)).forward.tangent(heading)
            actions.append(squash(offsets[cut:] - gain * too_high))
        return namespace(x).concatenate(actions)

    def _input_guide(self, moment: Moment, heading: Array, gains: Array) -> Array:
        """The best input lies near the plane of δ and w (see `greedy.inputs`). This spans it."""
        lesson = moment.lesson
        error = (
            moment.prediction - moment.y
            if not lesson.loss.classes
            else lesson.neutral_label - moment.y
        )

        def towards(flat: Array) -> Array:
            matrix = flat[: len(error) * len(moment.x)].reshape(len(error), len(moment.x), 1, -1)
            row = dot(matrix, error[:, None])
            return row * (len(row) ** 0.5 / (norm(row) + 1e-6))

        return (self.pull + gains[2]) * towards(heading) + gains[3] * towards(moment.state.weights)

    def _unbounded(self, live: Moment, shift: Array, offsets: Array) -> Batch:
        """Free actions can be huge, so the network steers the greedy formulas, which emit them."""
        lesson, capability = live.lesson, live.lesson.capability
        assert isinstance(capability, Synthesis)
        aim, x, y = own_aim(live), live.x, live.y
        aim = shifted(aim, shift / norm(aim.displacement).clip(1, None))
        if capability.inputs is not None:
            x = x + offsets[: len(x)]
            if capability.labels is None and lesson.provides >= {"linear", "one_output", "classes"}:
                logit = LOGIT_CAP * (2 * y[0] - 1) * namespace(x).tanh(offsets[0] / 2)
                x = input_with_output(live, split(live, aim), logit, y, capability.inputs)
        if capability.labels is not None:
            y = best_label(live, aim, x, capability.labels)
        return Batch(x, y)
