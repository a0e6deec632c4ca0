"""The capabilities whose action is a blending weight λ (thesis §3.1)."""

from imt_gym.arrays import Array
from imt_gym.batch import Batch
from imt_gym.capabilities.dial import Dial
from imt_gym.classroom.capability import Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import check_number


class Smoothing(Dial):
    """λ·y + (1 − λ)·uniform."""

    needs = ("classes",)
    keeps_inputs = batches = True

    def blend(self, moment: Predicted, lam: Array) -> Batch:
        return Batch(moment.x, lam * moment.y + (1 - lam) * moment.data.neutral_label)


class Distill(Dial):
    """λ·y + (1 − λ)·the target model's prediction, whose logits are divided by `temperature`."""

    needs = ("target",)
    keeps_inputs = batches = True

    def __init__(
        self, data: TaskData, levels: int = 3, continuous: bool = False, temperature: float = 1.0
    ) -> None:
        super().__init__(data, levels, continuous)
        check_number("temperature", temperature, 1e-6, 1e6)
        if temperature != 1:
            data.require("temperature", "classes")
        self.temperature = float(temperature)

    def blend(self, moment: Predicted, lam: Array) -> Batch:
        soft = moment.data.loss.predict(moment.target_outputs / self.temperature)
        return Batch(moment.x, lam * moment.y + (1 - lam) * soft)


class Mixup(Dial):
    """λ·(x₁, y₁) + (1 − λ)·(x₂, y₂)."""

    needs = ("real_inputs",)
    draws, batches = 2, True

    def blend(self, moment: Predicted, lam: Array) -> Batch:
        x, y, rest, half = moment.x, moment.y, 1 - lam, len(moment.rows) // 2
        mixed = lam * x[:, :half] + rest * x[:, half:]
        return Batch(mixed, lam * y[:, :half] + rest * y[:, half:])
