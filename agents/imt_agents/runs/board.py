"""TensorBoard logging, with the same tags for every agent. docs/tensorboard.md explains each."""

from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from imt_agents.plots import curves_figure, pixels
from imt_agents.result import Result
from imt_gym.arrays import Array

COMPARED = ("mean_dist", "final_sq_dist", "return", "test_accuracy")


class Board:
    def __init__(self, folder: Path, resumed_at: int | None) -> None:
        # Purging hides what a killed run logged after its last checkpoint.
        self.writer: Any = SummaryWriter(
            str(folder), purge_step=None if resumed_at is None else resumed_at + 1, flush_secs=5
        )

    def describe(self, config: dict[str, Any]) -> None:
        flat = {key: config[key] for key in ("agent", "env", "seed", "steps")}
        flat |= config["settings"] | {
            f"env.{key}": value for key, value in config["options"].items()
        }
        simple = {k: v if isinstance(v, bool | int | float) else str(v) for k, v in flat.items()}
        # Only the session is written. Given an experiment summary, TensorBoard would show the
        # first run's columns for every run; without one it gathers them all.
        _, session, _ = hparams(simple, {})  # type: ignore[no-untyped-call]
        self.writer.file_writer.add_summary(session)
        charts = {
            name: ["Multiline", [f"^eval/{name}$", f"^reference/.*_{name}$"]] for name in COMPARED
        }
        self.writer.add_custom_scalars({"teacher against SGD and greedy": charts})

    def scalars(self, step: int, values: dict[str, float]) -> None:
        for tag, value in values.items():
            self.writer.add_scalar(tag, value, step)

    def evaluation(self, step: int, result: Result, references: dict[str, Result]) -> None:
        self.scalars(step, {f"eval/{name}": score for name, score in result.summary().items()})
        for teacher, reference in references.items():
            scores, prefix = reference.summary(), f"reference/{teacher.split()[0]}"
            self.scalars(
                step, {f"{prefix}_{name}": scores[name] for name in COMPARED if name in scores}
            )
        if not np.isnan(result.actions).any():
            self.writer.add_histogram("eval/actions", result.actions, step, bins="sturges")

    def teaching_curve(self, step: int, results: dict[str, Result]) -> None:
        self.image("teaching_curve", step, pixels(curves_figure(results, panels=("sq_dist",))))

    def image(self, tag: str, step: int, rgb: Array) -> None:
        self.writer.add_image(tag, rgb, step, dataformats="HWC")

    def flush(self) -> None:
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()
