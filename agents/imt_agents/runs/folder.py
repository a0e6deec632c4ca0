"""A run folder. Whenever a run is killed, what is in the folder is whole.

config.json        the format version, every setting, the seed and library versions
tasks/0.npz        a copy of the task, unless it is a built-in one
checkpoints/<n>/   the teacher after n environment steps
progress.json      which checkpoint is the last, and which the best
baselines/         their lines for TensorBoard, unless a run beside this one has them
result.json, curves.png, events.out.tfevents.*
"""

import ast
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.protocol import Saveable
from imt_agents.teachers.importing import beside
from imt_gym import TeachingError
from imt_gym.datasets.builtin import TASKS
from imt_gym.files import RECORDS, atomic_write, checksum, claim, withdraw
from imt_gym.students import STUDENTS

FORMAT_VERSION = 1
BASELINES = "baselines"
LIBRARIES = ("imt-gym", "gymnasium", "numpy", "torch", "stable-baselines3")
CONFIG = {"agent": str, "settings": dict, "env": str, "options": dict, "seed": int, "steps": int}


class Progress(NamedTuple):
    last: int
    best: int
    best_return: float


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def create(self, config: dict[str, Any], setup: EnvSetup) -> None:
        """Fill a folder beside this one and rename it, so that a run appears whole or never."""
        taken = TeachingError(
            f"{self.path} already exists, and a run never overwrites. "
            "Pass --resume (resume=True) to continue it, or choose another folder."
        )
        if self.path.is_file() or (self.path.exists() and any(map(_counts, self.path.iterdir()))):
            raise taken
        built_in = isinstance(setup.task, str) and setup.task in TASKS
        described = config | {
            "format_version": FORMAT_VERSION,
            "task": setup.task if built_in else len(setup.tasks),
            "student": setup.tasks[0].student.kind,
            # JSON would turn these settings' tuples into lists, and their keys into text.
            "literals": {
                name: repr(value)
                for name, value in config["settings"].items()
                if _is_literal(value) and as_json(value) != value
            },
            "versions": {name: version(name) for name in LIBRARIES},
        }
        final = self.path.resolve()
        final.parent.mkdir(parents=True, exist_ok=True)
        there = final.exists()  # then it may be someone's working directory, and must stay itself
        with tempfile.TemporaryDirectory(
            prefix=".draft", dir=final if there else final.parent
        ) as scratch:
            draft = Path(scratch) / "run"
            write_json(draft / "config.json", described)
            for index, task in enumerate(() if built_in else setup.tasks):
                task.save(draft / "tasks" / f"{index}.npz")
            if not there:
                try:
                    draft.rename(final)
                except OSError:  # another run got there first
                    raise taken from None
                return
            with locked(final):
                if (final / "config.json").exists():
                    raise taken
                for path in sorted(draft.iterdir(), reverse=True):  # config.json goes last
                    path.rename(final / path.name)

    def config(self) -> dict[str, Any]:
        if not (self.path / "config.json").is_file():
            raise TeachingError(f"{self.path} is not a run folder: it has no config.json.")
        config = self._read("config.json", {"format_version": int})
        if config["format_version"] > FORMAT_VERSION:
            raise TeachingError(
                f"{self.path} has format version {config['format_version']}, and this imt-gym "
                f"reads up to {FORMAT_VERSION}. Upgrade imt-gym."
            )
        return self._read("config.json", CONFIG | {"task": str | int, "student": str})

    def settings(self) -> dict[str, Any]:
        """The teacher's settings, as it was first given them."""
        config = self.config()
        try:
            exact = {name: ast.literal_eval(v) for name, v in config.get("literals", {}).items()}
        except (AttributeError, SyntaxError, ValueError) as error:
            raise TeachingError(f"{self.path / 'config.json'} is damaged: {error}.") from error
        return dict(config["settings"] | exact)

    def withdraw_result(self) -> None:
        """Remove the scores of a teacher that is about to change."""
        for name in ("result.json", "curves.png"):
            withdraw(self.path / name)

    def own_student(self, options: dict[str, Any]) -> dict[str, Any]:
        """The `task` of `options`, if the run's student is the user's code, which no file holds."""
        needed = "task" in options and self.config()["student"] not in STUDENTS
        return {"task": options["task"]} if needed else {}

    def discard(self) -> None:
        """Remove what a run wrote if it failed before it learned anything, so it can be retried."""
        for name in ("tasks", "checkpoints", BASELINES):
            shutil.rmtree(self.path / name, ignore_errors=True)
        for pattern in ("events.out.tfevents.*", "progress.json", "config.json"):
            for path in self.path.glob(pattern):
                path.unlink()

    def task_files(self) -> list[Path]:
        """Empty if the task is built in."""
        count = task if isinstance(task := self.config()["task"], int) else 0
        return [self.path / "tasks" / f"{index}.npz" for index in range(min(count, 100_000))]

    def setup(self, options: dict[str, Any]) -> EnvSetup:
        config = self.config()
        task = self.task_files() if isinstance(config["task"], int) else config["task"]
        return EnvSetup(config["env"], config["options"] | {"task": task} | options, config["seed"])

    def progress(self) -> Progress | None:
        if not (self.path / "progress.json").exists():
            return None
        saved = self._read("progress.json", {"last": int, "best": int, "best_return": float})
        return Progress(*(saved[name] for name in Progress._fields))

    def checkpoint(self, teacher: Saveable, progress: Progress) -> None:
        """Save the teacher as `progress.last`. Writing progress.json is what makes it count."""
        folder = self.path / "checkpoints" / str(progress.last)
        draft = folder.with_name(".draft")
        shutil.rmtree(draft, ignore_errors=True)  # a killed run may have left half of one
        draft.mkdir(parents=True)
        teacher.save(draft)
        withdraw(folder, self.path)
        claim(folder, checksum(draft), home=self.path)
        draft.rename(folder)
        write_json(self.path / "progress.json", progress._asdict())
        for other in folder.parent.iterdir():
            if other.name.isdigit() and int(other.name) not in (progress.last, progress.best):
                withdraw(other, self.path)

    def restore(self, teacher: Saveable, which: str) -> None:
        progress = self.progress()
        if progress is None:
            raise TeachingError(f"{self.path} has no checkpoint yet. Continue it with --resume.")
        with beside(teacher):
            teacher.load(self.path / "checkpoints" / str(getattr(progress, which)))

    def _read(self, name: str, expected: dict[str, Any]) -> dict[str, Any]:
        path = self.path / name
        try:
            saved = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise TeachingError(f"{path} is damaged: {error}.") from error
        for key, kind in expected.items():
            if not isinstance(saved, dict) or not isinstance(saved.get(key), kind):
                raise TeachingError(f"{path} is not from an imt-gym run: it has no valid {key!r}.")
        return dict(saved)


def is_drawn(run: Path, key: str) -> bool:
    """Whether this run, or one beside it, has the baselines with this key."""
    return any(run.resolve().parent.glob(f"*/{BASELINES}/{key}/*/events.*"))


def _is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except SyntaxError, ValueError:
        return False


def _counts(path: Path) -> bool:
    """Whether this is more than what a run killed at its very start leaves."""
    return path.name != RECORDS and not path.name.startswith(".draft")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """A lock dies with its run. On a disk without `flock`, only the same machine can tell."""
    import filelock

    lock = filelock.FileLock(folder / RECORDS / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise TeachingError(
            f"Another run is using {folder}. Wait for it to end or, if it was killed on another "
            f"machine, delete {lock.lock_file}."
        ) from None
    try:
        yield
    finally:
        lock.release()


def as_json(value: Any) -> Any:
    """`value` as it will be after a trip through a JSON file."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        raise TeachingError(
            f"{item!r} cannot be stored in a run folder. Settings must be numbers, text, lists or "
            "dicts, so that loading a run never runs code."
        )

    return json.loads(json.dumps(value, default=plain))


def json_text(value: Any) -> str:
    return json.dumps(as_json(value), indent=2) + "\n"


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as file:
        file.write(json_text(value).encode())
