"""TensorBoard logging, with the same tags for every agent. docs/tensorboard.md explains each."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary as torch_summary

from imt_agents.plots import curves_figure, pixels
from imt_agents.result import Result
from imt_gym.arrays import Array

COMPARED = ("mean_dist", "final_sq_dist", "return", "test_accuracy")
summaries: Any = torch_summary


class Board:
    """It writes as it goes. `SummaryWriter` uses a thread, which dies noisily on a full disk."""

    def __init__(self, folder: Path, resumed_at: int | None) -> None:
        self.file = (folder / f"events.out.tfevents.{time.time_ns()}").open("xb")
        self.records = RecordWriter(self.file)
        self._write(file_version="brain.Event:2")
        if resumed_at is not None:  # this hides what a killed run logged after its last checkpoint
            self._write(step=resumed_at + 1, session_log=SessionLog(status=SessionLog.START))

    def describe(self, config: dict[str, Any]) -> None:
        flat = {key: config[key] for key in ("agent", "env", "seed", "steps")} | config["settings"]
        flat |= {f"env.{key}": value for key, value in config["options"].items()}
        simple = {k: v if isinstance(v, bool | int | float) else str(v) for k, v in flat.items()}
        # Only the session is written. Given an experiment summary, TensorBoard would show the
        # first run's columns for every run; without one it gathers them all.
        _, session, _ = summaries.hparams(simple, {})
        self._write(summary=session)
        charts = {n: ["Multiline", [f"^eval/{n}$", f"^reference/.*_{n}$"]] for n in COMPARED}
        self._write(summary=summaries.custom_scalars({"teacher against SGD and greedy": charts}))

    def scalars(self, step: int, values: dict[str, float]) -> None:
        for tag, value in values.items():
            self._write(step=step, summary=summaries.scalar(tag, value))
        self.file.flush()

    def evaluation(self, step: int, result: Result, references: dict[str, Result]) -> None:
        if not np.isnan(result.actions).any():
            chosen = summaries.histogram("eval/actions", result.actions, "sturges")
            self._write(step=step, summary=chosen)
        values = {f"eval/{name}": score for name, score in result.summary().items()}
        for teacher, reference in references.items():
            scores, prefix = reference.summary(), f"reference/{teacher.split()[0]}"
            values |= {f"{prefix}_{name}": scores[name] for name in COMPARED if name in scores}
        self.scalars(step, values)

    def teaching_curve(self, step: int, results: dict[str, Result]) -> None:
        self.image("teaching_curve", step, pixels(curves_figure(results, panels=("sq_dist",))))

    def image(self, tag: str, step: int, rgb: Array) -> None:
        self._write(step=step, summary=summaries.image(tag, rgb, dataformats="HWC"))
        self.file.flush()

    def close(self) -> None:
        self.file.close()

    def _write(self, **fields: Any) -> None:
        self.records.write(Event(wall_time=time.time(), **fields).SerializeToString())
