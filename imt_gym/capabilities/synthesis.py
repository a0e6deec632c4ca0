"""The capabilities that make up a label (LAST), an input (DHT) or both (thesis §2.2, §2.3)."""

import numpy as np

from imt_gym.arrays import Array, namespace, to_numpy
from imt_gym.batch import Batch
from imt_gym.capabilities.constraints import Ball, Box, Free, OneHot, Probabilities
from imt_gym.classroom.capability import Capability, Constraint, Predicted
from imt_gym.classroom.data import USUAL_RANGES, TaskData
from imt_gym.errors import TeachingError, check_choice, check_number


class Synthesis(Capability):
    """The action holds the input, if the teacher makes it, and then the label, if it makes that."""

    def __init__(
        self, data: TaskData, inputs: Constraint | None, labels: Constraint | None
    ) -> None:
        self.inputs, self.labels = inputs, labels
        self.input_size = 0 if inputs is None else data.input_size
        self.size = self.input_size + (0 if labels is None else data.loss.outputs)
        self.keeps_inputs, free = inputs is None, isinstance(inputs or labels, Free)
        self.provides = frozenset({"continuous"} if free else {"continuous", "bounded"})

    @property
    def options_are_drawn(self) -> bool:
        return True

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        inputs, labels, cut = self.inputs, self.label_set(moment), self.input_size
        x = moment.x if inputs is None else inputs.decode(actions[:cut])
        return Batch(x, moment.y if labels is None else labels.decode(actions[cut:]))

    def encode(self, moment: Predicted, wanted: Batch) -> Array:
        parts = zip((self.inputs, self.label_set(moment)), wanted[:2], strict=True)
        actions = [rule.encode(rule.project(part)) for rule, part in parts if rule is not None]
        return namespace(actions[0]).concatenate(actions)


class LabelSynthesis(Synthesis):
    """Any label within the constraint, for a random input (Liu et al. 2021)."""

    batches = True

    def __init__(
        self, data: TaskData, constraint: str = "soft", radius: float | None = None
    ) -> None:
        known = ("soft", "onehot", "label_ball", "prediction_ball", "none")
        _check(constraint, known, radius=radius)
        self.constraint = constraint
        labels: Constraint = _soft_labels(data)
        if constraint == "onehot":
            data.require("constraint='onehot'", "classes")
            labels = OneHot()
        elif constraint == "none":
            labels = _free(data)
        elif constraint != "soft":
            labels = Ball(radius or 2 * data.label_scale)
        if constraint == "prediction_ball":
            data.require("constraint='prediction_ball'", "weights")
        super().__init__(data, None, labels)

    def label_set(self, moment: Predicted) -> Constraint | None:
        if not isinstance(self.labels, Ball):
            return self.labels
        centre = moment.y if self.constraint == "label_ball" else moment.prediction
        return Ball(self.labels.radius, centre)


class InputSynthesis(Synthesis):
    """Any input within the constraint, for a random label (Qiu et al. 2022)."""

    needs = ("same_features", "real_inputs", "dense")

    def __init__(
        self, data: TaskData, constraint: str = "box", radius: float | None = None
    ) -> None:
        _check(constraint, ("box", "ball", "none"), radius=radius)
        super().__init__(data, _inputs(data, constraint, radius), None)


class JointSynthesis(Synthesis):
    """Both. Labels are soft, unless `label_radius` puts them in a ball around the neutral label."""

    needs = ("same_features", "real_inputs", "dense")

    def __init__(
        self,
        data: TaskData,
        constraint: str = "box",
        radius: float | None = None,
        label_radius: float | None = None,
    ) -> None:
        _check(constraint, ("box", "ball", "none"), radius=radius, label_radius=label_radius)
        labels = _free(data) if constraint == "none" else _soft_labels(data)
        if label_radius:
            labels = Ball(label_radius, data.neutral_label)
        super().__init__(data, _inputs(data, constraint, radius), labels)


def _check(constraint: str, known: tuple[str, ...], **radii: float | None) -> None:
    check_choice("constraint", constraint, known)
    for name, radius in radii.items():
        if radius is not None:
            check_number(name, radius, 1e-9, 1e9)
            if "ball" not in constraint:
                raise TeachingError(f"{name} needs a ball constraint, not {constraint!r}.")


def _inputs(data: TaskData, constraint: str, radius: float | None) -> Constraint:
    """The data's range, or a ball around the origin that by default just holds the data."""
    x = to_numpy(data.x)
    if constraint == "box":
        return _range_of(data, x)
    if constraint == "ball":
        return Ball(radius or float(np.sqrt(np.einsum("md,md->m", x, x).max())))
    return _free(data)


def _soft_labels(data: TaskData) -> Constraint:
    return Probabilities() if data.loss.classes else _range_of(data, to_numpy(data.y))


def _range_of(data: TaskData, values: Array) -> Box:
    return Box(*(data.array(end[:, None, None]) for end in (values.min(0), values.max(0))))


def _free(data: TaskData) -> Free:
    return Free(USUAL_RANGES[data.student.dtype])
