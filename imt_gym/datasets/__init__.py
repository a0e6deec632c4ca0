"""Where tasks come from: the built-in table, task files and users' arrays."""

from os import PathLike
from pathlib import Path
from typing import Any

from imt_gym.datasets.builtin import TASKS
from imt_gym.datasets.task import Task
from imt_gym.errors import TeachingError, check_choice

TABLE_OPTIONS = (
    "target",
    "student",
    "labels",
    "drop",
    "keep",
    "categorical",
    "header",
    "decimal",
    "encoding",
    "sheet",
)
"""The keywords of `Task.from_table` that the command line and sweep files take."""


def load_tasks(task: Any) -> tuple[Task, ...]:
    """The tasks that an environment's `task` option names."""
    if isinstance(task, Task):
        return (task,)
    if isinstance(task, list | tuple) and task:
        tasks = tuple(member for item in task for member in load_tasks(item))
        if len({_shape(member) for member in tasks}) > 1:
            raise TeachingError(
                "Tasks in one list must share the student, split sizes, horizon, batch_size and l2."
            )
        return tasks
    if isinstance(task, str) and task in TASKS:
        return load_tasks(TASKS[task]())
    if isinstance(task, str | PathLike):
        if not Path(task).suffix and not Path(task).exists():
            check_choice("task", str(task), TASKS)
        if Path(task).suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet"):
            raise TeachingError(
                f"{task} is a table, so name the column to predict: --target COLUMN, or in Python "
                "task=Task.from_table(path, target)."
            )
        return (Task.load(task),)
    raise TeachingError(
        "This environment needs a task. Pass task= a Task, a task file, a built-in name such as "
        f"'Moons', or a list of them; got {task!r}."
    )


def _shape(task: Task) -> tuple[Any, ...]:
    sizes = task.x_train.shape, len(task.x_test), len(task.x_val), len(task.held_out)
    return (
        *sizes,
        task.student.kind,
        task.student.size,
        task.target.in_outputs,
        task.horizon,
        task.batch_size,
        task.l2,
    )
