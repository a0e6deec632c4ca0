"""The capabilities whose action is a blending weight λ (thesis §3.1)."""

from typing import TYPE_CHECKING

from imt_gym.arrays import Array
from imt_gym.batch import Batch
from imt_gym.capabilities.base import Dial
from imt_gym.classroom import Moment
from imt_gym.errors import check_number

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson


class Smoothing(Dial):
    """λ·y + (1 − λ)·uniform."""

    needs = ("classes",)

    def blend(self, moment: Moment, lam: Array) -> Batch:
        return Batch(moment.x, lam * moment.y + (1 - lam) * moment.lesson.neutral_label)


class Distill(Dial):
    """λ·y + (1 − λ)·the target model's prediction, whose logits are divided by `temperature`."""

    needs = ("target",)

    def __init__(
        self, lesson: "Lesson", levels: int = 3, continuous: bool = False, temperature: float = 1.0
    ) -> None:
        super().__init__(lesson, levels, continuous)
        check_number("temperature", temperature, 1e-6, 1e6)
        if temperature != 1:
            lesson.require("temperature", "classes")
        self.temperature = float(temperature)

    def blend(self, moment: Moment, lam: Array) -> Batch:
        soft = moment.lesson.loss.predict(moment.target_outputs / self.temperature)
        return Batch(moment.x, lam * moment.y + (1 - lam) * soft)


class Mixup(Dial):
    """λ·(x₁, y₁) + (1 − λ)·(x₂, y₂)."""

    draws = 2

    def blend(self, moment: Moment, lam: Array) -> Batch:
        x, y, rest = moment.x, moment.y, 1 - lam
        return Batch(lam * x[:, :1] + rest * x[:, 1:], lam * y[:, :1] + rest * y[:, 1:])
