"""The arguments that several commands share."""

import ast
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from imt_gym import Task, TeachingError
from imt_gym.datasets import TABLE_OPTIONS

Pairs = Annotated[
    list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="NAME=VALUE ...")
]


Name = Annotated[str | None, tyro.conf.arg(metavar="NAME")]
Classes = Annotated[list[str], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="FILE:CLASS")]
Count = Annotated[int | None, tyro.conf.arg(metavar="INT")]
Place = Annotated[Path | None, tyro.conf.arg(metavar="PATH")]


@dataclass
class TaskArguments:
    task: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """A task file (.npz), a table (.csv, .csv.gz, .xlsx, .parquet) or a built-in task's name."""
    target: Annotated[str | None, tyro.conf.arg(metavar="COLUMN")] = None
    """The table's column to predict."""
    student: Name = None
    """For a table: logistic, softmax, least_squares or mlp. By default the labels decide."""
    labels: Literal["classes", "numbers"] | None = None
    """What the target holds. By default its values decide."""
    drop: tuple[str, ...] = ()
    """Columns of the table to leave out."""
    keep: tuple[str, ...] = ()
    """Columns to use even if they look like identifiers, dates or free text."""
    categorical: tuple[str, ...] = ()
    """Columns to read as categories, exactly as spelt, such as postcodes."""
    header: bool | None = None
    """False if the table has none; its columns are then 0, 1, 2 and so on."""
    decimal: Annotated[str | None, tyro.conf.arg(metavar="MARK")] = None
    """The decimal mark, . or , where the table's numbers leave it in doubt."""
    encoding: Name = None
    """The encoding of a text file that is not UTF-8, such as cp1251 or shift_jis."""
    sheet: Name = None
    """The workbook's sheet to read. By default, the first that names the target."""

    def load(self) -> Task | str | None:
        """A table is made into a task here, saying what was chosen."""
        options = {n: getattr(self, n) for n in TABLE_OPTIONS if getattr(self, n) not in (None, ())}
        if not options:
            return self.task
        if self.task is None or self.target is None:
            raise TeachingError("To use a table, give both --task TABLE and --target COLUMN.")
        task = Task.from_table(self.task, **options)
        say_notes(self.task, task)
        return task


@dataclass
class EnvironmentArguments(TaskArguments):
    env: Annotated[str | None, tyro.conf.arg(metavar="ID")] = None
    """An id from `imt-gym list`. By default a run's own, or else IMT/Label-Moons-v0."""
    option: Pairs = field(default_factory=list)
    """Options of the environment, as in --option init=random horizon=200."""

    def env_kwargs(self) -> dict[str, Any]:
        options, task = parse(self.option), self.load()
        return options if task is None else options | {"task": task}


@dataclass
class ScoringArguments:
    agent: Classes = field(default_factory=list)
    """For the run folder of a teacher of your own: its file.py:Class. Repeat it for several."""
    set: Pairs = field(default_factory=list)
    """Settings, for the teachers that take them."""
    episodes: Count = None
    """By default 200; fewer for a network."""
    seed: int = 0
    """Chooses the episodes."""
    plot: Place = None
    """Save the curves to this .png, .pdf or .svg file."""
    panels: tuple[str, ...] = ()
    """What to plot: sq_dist, train_loss, test_loss, test_accuracy, difficulty and others."""
    json: bool = False
    """Print the scores as JSON in place of the table."""


Scoring = Annotated[ScoringArguments, tyro.conf.arg(name="")]
Source = Annotated[TaskArguments, tyro.conf.arg(name="")]
Environment = Annotated[EnvironmentArguments, tyro.conf.arg(name="")]


def say(message: str) -> None:
    """Results go to standard output, and everything else, through this, to standard error."""
    print(message, file=sys.stderr)


def say_notes(name: str, task: Task) -> None:
    say("\n  ".join([f"{name}:", *task.notes]))


def parse(groups: list[list[str]]) -> dict[str, Any]:
    parsed = {}
    for pair in (pair for group in groups for pair in group):
        name, equals, text = pair.partition("=")
        if not equals:
            raise TeachingError(f"Write {pair!r} as NAME=VALUE.")
        parsed[name.replace("-", "_")] = _value(text)
    return parsed


def _value(text: str) -> Any:
    """A Python literal, true or false, or plain text; a,b is a tuple."""
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        if "," in text:
            return tuple(_value(part.strip()) for part in text.split(","))
        return True if text == "true" else False if text == "false" else text
