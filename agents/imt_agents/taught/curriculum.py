"""A recorded episode's examples, in the user's own rows, labels and units."""

from typing import Any

import numpy as np
import pandas as pd

from imt_agents.taught.recording import Recording
from imt_gym import Task


def curriculum(recording: Recording, student: int) -> pd.DataFrame:
    lesson, index = recording.lesson, int(recording.end.task[student])
    task = lesson.data.tasks[index]
    task.source.require("row numbers")

    drawn = recording.of("rows", student, 2 if recording.mixer else 1)
    rows = np.arange(len(task.x_train))[lesson.data.kept[index]][drawn]
    own = rows if task.source.train_rows is None else task.source.train_rows[rows]
    labels = _labels(task, recording.of("y", student, lesson.loss.outputs))
    table: dict[str, Any] = {
        "update": 1 + np.arange(len(rows)) // lesson.rule.batch_size,
        "row": pd.arrays.IntegerArray(own[:, 0], drawn[:, 0] < 0) if drawn.min() < 0 else own[:, 0],
        "label": labels.pop("label"),
        "weight": recording.of("weight", student, absent=1)[:, 0],
        **labels,
    }
    x = recording.of("x", student, recording.made_up) if recording.made_up else None
    if recording.mixer:
        share = recording.of("share", student, absent=1)
        table |= {"other_row": own[:, 1], "share": share[:, 0]}
        if task.x_train.ndim == 2 and not lesson.data.sparse:  # others would be too wide
            x = share * task.x_train[rows[:, 0]] + (1 - share) * task.x_train[rows[:, 1]]
    frame = pd.DataFrame(table)
    if x is None:
        return frame
    inputs = _inputs(task, x)
    inputs.columns = [f"{name} (input)" if name in table else name for name in inputs.columns]
    return pd.concat([frame, inputs], axis=1)


def _labels(task: Task, y: np.ndarray) -> dict[str, np.ndarray]:
    """`label`, the likeliest class; and unless every label is hard, each class's share."""
    if not task.classes:
        return {"label": y[:, 0] * task.scaler.y_scale + task.scaler.y_mean}
    y = np.hstack([1 - y, y]) if y.shape[1] == 1 else y
    labels = {"label": np.array(task.classes)[y.argmax(1)]}
    if np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        return labels
    return labels | {f"p_{name}": column for name, column in zip(task.classes, y.T, strict=True)}


def _inputs(task: Task, x: np.ndarray) -> pd.DataFrame:
    width = len(task.scaler.x_mean)
    names = [name for column in task.source.columns for name in column.features]
    names = names or [f"x{place}" for place in range(width)]
    shifts = [f"hidden_shift{place}" for place in range(x.shape[1] - width)]
    raw = x[:, :width] * task.scaler.x_scale + task.scaler.x_mean
    return pd.DataFrame(np.hstack([raw, x[:, width:]]), columns=names + shifts)
