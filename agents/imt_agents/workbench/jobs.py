"""One job: train a teacher if it learns, and score it. The same code runs everywhere.

A job carries its task and its teacher's source, and its result comes back as bytes, so the machine
that runs it needs no file of the driver's.
"""

import hashlib
import inspect
import json
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from imt_agents.catalog import TEACHERS, teacher_class
from imt_agents.seeds import Purpose
from imt_gym import Task
from imt_gym.arrays import lazy
from imt_gym.datasets.task_file import task_arrays
from imt_gym.files import atomic_write

Files = dict[str, bytes]
SCORES = "scores.npz"


@dataclass
class Job:
    agent: str
    env: str
    seed: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    steps: int | None = None
    episodes: int | None = None
    test_options: dict[str, Any] = field(default_factory=dict)
    """Options that differ when the teacher is scored."""
    purpose: Purpose = Purpose.EVALUATION
    task: Task | None = None
    task_name: str = ""
    source: bytes | None = None
    """The file that defines a teacher of the user's; see `source_of`."""

    @lazy
    def name(self) -> str:
        """Readable, and different whenever anything that decides the result is."""
        described = {
            key: value for key, value in vars(self).items() if key not in ("task", "source")
        }
        digest = hashlib.sha256(json.dumps(described, sort_keys=True, default=str).encode())
        digest.update(self.source or b"")
        for value in task_arrays(self.task).values() if self.task else ():
            digest.update(np.ascontiguousarray(value).data.cast("B") if np.size(value) else b"")
        words = f"{self.env.rpartition('/')[2]}-{self.agent.rpartition(':')[2]}-seed{self.seed}"
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', words)}-{digest.hexdigest()[:10]}"


def source_of(agent: str) -> bytes | None:
    kind, file = teacher_class(agent), agent.rpartition(":")[0]
    if agent in TEACHERS:
        return None
    return Path(file if file.endswith(".py") else inspect.getfile(kind)).read_bytes()


def run_job(job: Job) -> Files | str:
    """The files of the job's folder or, if it failed, the reason."""
    from threadpoolctl import threadpool_limits

    try:
        # One thread, so that sums come out the same on every worker.
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            folder = _train_and_score(job, Path(scratch))
            files = (path for path in folder.rglob("*") if path.is_file())
            return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    except Exception as error:  # a user's teacher may raise anything; the other jobs go on
        return f"{type(error).__name__}: {error}"


def store(folder: Path, files: Files) -> None:
    """Write a finished job's folder. The scores go last: they are what marks it as finished."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in sorted(files, key=lambda name: name == SCORES):
        with atomic_write(folder / name) as file:
            file.write(files[name])


def _train_and_score(job: Job, scratch: Path) -> Path:
    from imt_agents.entrants import enter
    from imt_agents.playing import default_episodes, play
    from imt_agents.training import seed_everything, train

    teacher: Any = job.agent
    if job.source is not None and ".py:" in job.agent:
        file, _, name = job.agent.rpartition(":")
        (copy := scratch / Path(file).name).write_bytes(job.source)
        teacher = f"{copy}:{name}"
    folder, settings = scratch / "run", job.settings
    options = job.options | ({"task": job.task or job.task_name} if job.task_name else {})
    if hasattr(teacher_class(teacher), "learn"):
        teacher = train(
            teacher, job.env, folder, job.seed, options, steps=job.steps, episodes=0, **settings
        )
        settings = {}

    # Every seed is scored on the same episodes, so that all comparisons are paired.
    seed_everything(job.seed)
    _, teacher, course = enter(
        teacher, job.env, options | job.test_options, job.seed, settings=settings
    )
    course = course.vary(0, reward=course.lesson.reward.objective)
    result = play(teacher, course, job.episodes or default_episodes(course), job.purpose)
    folder.mkdir(exist_ok=True)
    np.savez(folder / SCORES, **vars(result))
    return folder
