"""The capabilities that make up a label (LAST), an input (DHT) or both (thesis §2.2, §2.3)."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imt_gym.arrays import Array, namespace, to_numpy
from imt_gym.batch import Batch
from imt_gym.capabilities.base import Capability
from imt_gym.capabilities.constraints import Ball, Box, Constraint, Free, OneHot, Probabilities
from imt_gym.classroom import Moment
from imt_gym.errors import TeachingError, check_choice, check_number

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson


class Synthesis(Capability):
    """The action holds the input, if the teacher makes it, and then the label, if it makes that."""

    def __init__(
        self, lesson: "Lesson", inputs: Constraint | None, labels: Constraint | None
    ) -> None:
        self.inputs, self.labels = inputs, labels
        self.input_size = 0 if inputs is None else lesson.x.shape[1]
        self.size = self.input_size + (0 if labels is None else lesson.loss.outputs)
        self.bounded = not isinstance(inputs or labels, Free)
        self.provides = frozenset({"continuous", "bounded"} if self.bounded else {"continuous"})

    def label_set(self, moment: Moment) -> Constraint | None:
        """The labels allowed at this moment."""
        return self.labels

    def space(self) -> spaces.Space[Any]:
        bound = 1.0 if self.bounded else np.inf
        return spaces.Box(-bound, bound, (self.size,), np.float32)

    def decode(self, moment: Moment, actions: Array) -> Batch:
        inputs, labels, cut = self.inputs, self.label_set(moment), self.input_size
        x = moment.x if inputs is None else inputs.decode(actions[:cut])
        return Batch(x, moment.y if labels is None else labels.decode(actions[cut:]))

    def options(self, moment: Moment) -> Batch:
        return moment.first

    def encode(self, moment: Moment, wanted: Batch) -> Array:
        parts = zip((self.inputs, self.label_set(moment)), wanted[:2], strict=True)
        actions = [rule.encode(rule.project(part)) for rule, part in parts if rule is not None]
        return namespace(actions[0]).concatenate(actions)


class LabelSynthesis(Synthesis):
    """Any label within the constraint, for a random input (Liu et al. 2021)."""

    def __init__(
        self, lesson: "Lesson", constraint: str = "soft", radius: float | None = None
    ) -> None:
        known = ("soft", "onehot", "label_ball", "prediction_ball", "none")
        _check(constraint, known, radius=radius)
        self.constraint = constraint
        labels: Constraint = _soft_labels(lesson)
        if constraint == "onehot":
            lesson.require("constraint='onehot'", "classes")
            labels = OneHot()
        elif constraint == "none":
            labels = _free(lesson)
        elif constraint != "soft":
            labels = Ball(radius or 2 * lesson.label_scale)
        if constraint == "prediction_ball":
            lesson.require("constraint='prediction_ball'", "weights")
        super().__init__(lesson, None, labels)

    def label_set(self, moment: Moment) -> Constraint | None:
        if not isinstance(self.labels, Ball):
            return self.labels
        centre = moment.y if self.constraint == "label_ball" else moment.prediction
        return Ball(self.labels.radius, centre)


class InputSynthesis(Synthesis):
    """Any input within the constraint, for a random label (Qiu et al. 2022)."""

    needs = ("same_features",)

    def __init__(
        self, lesson: "Lesson", constraint: str = "box", radius: float | None = None
    ) -> None:
        _check(constraint, ("box", "ball", "none"), radius=radius)
        super().__init__(lesson, _inputs(lesson, constraint, radius), None)


class JointSynthesis(Synthesis):
    """Both. Labels are soft, unless `label_radius` puts them in a ball around the neutral label."""

    needs = ("same_features",)

    def __init__(
        self,
        lesson: "Lesson",
        constraint: str = "box",
        radius: float | None = None,
        label_radius: float | None = None,
    ) -> None:
        _check(constraint, ("box", "ball", "none"), radius=radius, label_radius=label_radius)
        labels = _free(lesson) if constraint == "none" else _soft_labels(lesson)
        if label_radius:
            labels = Ball(label_radius, lesson.neutral_label)
        super().__init__(lesson, _inputs(lesson, constraint, radius), labels)


def _check(constraint: str, known: tuple[str, ...], **radii: float | None) -> None:
    check_choice("constraint", constraint, known)
    for name, radius in radii.items():
        if radius is not None:
            check_number(name, radius, 1e-9, 1e9)
            if "ball" not in constraint:
                raise TeachingError(f"{name} needs a ball constraint, not {constraint!r}.")


def _inputs(lesson: "Lesson", constraint: str, radius: float | None) -> Constraint:
    """The data's range, or a ball around the origin that by default just holds the data."""
    x = to_numpy(lesson.x)
    if constraint == "box":
        return _range_of(lesson, x)
    if constraint == "ball":
        return Ball(radius or float(np.sqrt(np.einsum("md,md->m", x, x).max())))
    return _free(lesson)


def _soft_labels(lesson: "Lesson") -> Constraint:
    return Probabilities() if lesson.loss.classes else _range_of(lesson, to_numpy(lesson.y))


def _range_of(lesson: "Lesson", data: Array) -> Box:
    return Box(*(lesson.array(end[:, None, None]) for end in (data.min(0), data.max(0))))


def _free(lesson: "Lesson") -> Free:
    return Free(lesson.weight_limit)
