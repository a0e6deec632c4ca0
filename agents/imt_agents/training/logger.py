"""TensorBoard logging, with the same tags for every agent. docs/tensorboard.md explains each."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary as torch_summary

from imt_agents.evaluation.plots import curves_figure
from imt_agents.evaluation.result import TEST_SCORES, Result
from imt_gym.arrays import to_numpy
from imt_gym.env.render import pixels

COMPARED = ("mean_dist", "final_sq_dist", "return", *TEST_SCORES, "seconds")
summaries: Any = torch_summary


@contextmanager
def forgiving(what: str) -> Iterator[None]:
    """A run is worth more than its log. Also a decorator."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"{what} could not be logged to TensorBoard: {error!r}", stacklevel=1)


class TensorBoardLogger:
    """It writes as it goes. `SummaryWriter` uses a thread, which dies noisily on a full disk."""

    def __init__(self, folder: Path, after_step: int) -> None:
        self.file = (folder / f"events.out.tfevents.{time.time_ns()}").open("xb", buffering=0)
        self.records = RecordWriter(self.file)
        self._write(file_version="brain.Event:2")
        # A start hides what a killed run logged after its last checkpoint. There are two, because
        # TensorBoard's Python loader ignores the first that it meets.
        for _ in range(2):
            self._write(step=after_step + 1, session_log=SessionLog(status=SessionLog.START))

    @forgiving("The settings")
    def describe(self, config: dict[str, Any]) -> None:
        flat = {key: config[key] for key in ("agent", "env", "seed", "steps")} | config["settings"]
        flat |= {f"env.{key}": value for key, value in config["options"].items()}
        simple = {k: v if isinstance(v, bool | int | float) else str(v) for k, v in flat.items()}
        # Only the session is written. Given an experiment summary, TensorBoard would show the
        # first run's columns for every run; without one it gathers them all.
        _, session, _ = summaries.hparams(simple, {})
        self._write(summary=session)

    def scalars(self, step: int, values: dict[str, float]) -> None:
        for tag, value in values.items():
            with forgiving(tag):
                self._write(step=step, summary=summaries.scalar(tag, to_numpy(value).item()))

    def evaluation(
        self, step: int, result: Result, references: dict[str, Result], guessing: dict[str, float]
    ) -> None:
        if not np.isnan(result.actions).any():
            with forgiving("eval/actions"):
                # In single precision, values that differ at all differ enough to be binned.
                actions = result.actions.astype(np.float32).astype(np.float64)
                self._write(
                    step=step, summary=summaries.histogram("eval/actions", actions, "sturges")
                )
        values = {f"eval/{name}": score for name, score in result.summary().items()}
        baselines = {name.split()[0]: scores.summary() for name, scores in references.items()}
        for teacher, scores in (baselines | {"guessing": guessing}).items():
            values |= {f"reference/{teacher}_{n}": scores[n] for n in COMPARED if n in scores}
        self.scalars(step, values)

    def teaching_curve(self, step: int, results: dict[str, Result]) -> None:
        headline = results["teacher"].headline
        panels = ("sq_dist",) if headline == "mean_dist" else (headline, "seconds")
        self.images(step, lambda: {"teaching_curve": pixels(curves_figure(results, panels=panels))})

    @forgiving("A picture")
    def images(self, step: int, draw: Callable[[], dict[str, np.ndarray]]) -> None:
        for tag, rgb in draw().items():
            self._write(step=step, summary=summaries.image(tag, rgb, dataformats="HWC"))

    def close(self) -> None:
        self.file.close()

    def _write(self, **fields: Any) -> None:
        self.records.write(Event(wall_time=time.time(), **fields).SerializeToString())
