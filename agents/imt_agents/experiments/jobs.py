"""One job: train a teacher if it learns, and score it. The same code runs everywhere.

A job carries its task and its teacher's source, and its result comes back as bytes, so a remote
machine needs no file of the driver's.
"""

import hashlib
import json
import os
import re
import tempfile
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.result import Result
from imt_agents.experiments.inputs import Reads, libraries
from imt_agents.experiments.tracking import Tracker
from imt_agents.runs.folder import BASELINES, is_drawn
from imt_agents.seeds import Purpose
from imt_agents.teachers.registry import TEACHERS, source_file, teacher_class
from imt_gym import Task
from imt_gym.datasets.task_file import task_arrays
from imt_gym.files import RECORDS, atomic_write, checksum, keep_aside

Files = dict[str, bytes]
SCORES = "scores.npz"
RECORD = f"{RECORDS}/job.json"
"""The files that a job wrote, and a checksum of each that it read."""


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
    found_at: str = ""
    """`agent`, with any file's path given from the working directory."""
    source: bytes | None = None
    """The file that defines a teacher of the user's; see `source_of`."""

    label: str = ""
    """The values swept, for its folder's name."""

    @property
    def gpus(self) -> int:
        chosen = self.options, self.settings, self.test_options
        return int(any("cuda" in str(table.get("device")) for table in chosen))

    @cached_property
    def digest(self) -> str:
        """Different whenever anything that decides the result is."""
        described = {
            key: value
            for key, value in vars(self).items()
            if key not in ("task", "source", "found_at", "label")
        }
        described["scores"] = [item.name for item in fields(Result)]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True, default=str).encode())
        digest.update(self.source or b"")
        for value in task_arrays(vars(self.task)).values() if self.task else ():
            digest.update(np.ascontiguousarray(value).data.cast("B") if np.size(value) else b"")
        return digest.hexdigest()[:10]

    @property
    def name(self) -> str:
        parts = self.env.rpartition("/")[2], self.agent.rpartition(":")[2], self.label[:100]
        words = re.sub(r"[^A-Za-z0-9_=,.-]", "_", "-".join(filter(None, parts)))
        return f"{words}-seed{self.seed}-{self.digest}"

    def folder(self, out: Path) -> Path:
        return out / "jobs" / self.name


def source_of(agent: str) -> bytes | None:
    file = source_file(teacher_class(agent))
    return None if agent in TEACHERS or file is None else file.read_bytes()


def run_job(job: Job, remote: bool = False) -> Files | str:
    """The files of the job's folder or, if it failed, the reason. It needs a process to itself."""
    from threadpoolctl import threadpool_limits

    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # the other cores have jobs of their own
    reads = Reads()
    try:
        # One thread, so that sums come out the same on every worker.
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            folder = _train_and_score(job, Path(scratch), remote)
            paths = (path for path in folder.rglob("*") if path.is_file())
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    except Exception as error:  # a user's teacher may raise anything; the other jobs go on
        return f"{type(error).__name__}: {error}"
    # The driver cannot see a node's libraries. It runs a job again if it cannot see its files.
    inputs = reads.users_files() | ({} if remote else libraries())
    written = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    record = {"inputs": inputs, "files": list(files), "checksums": written}
    return files | {RECORD: json.dumps(record).encode()}


def is_finished(folder: Path) -> bool:
    """Whether the job has run, and nothing that it imported or read has changed since."""
    if not (folder / SCORES).exists():
        return False
    inputs = _record(folder)["inputs"]
    return all(Path(file).is_file() and checksum(Path(file)) == inputs[file] for file in inputs)


def store(folder: Path, files: Files) -> None:
    """Replace a job's own files. The scores go last: they are what marks it as finished."""
    record = _record(folder)
    for name in [SCORES, *record["files"]]:
        path, written = folder / name, record.get("checksums", {}).get(name)
        if written and path.is_file() and checksum(path) != written:
            keep_aside(path)
        path.unlink(missing_ok=True)
    for name in list(files):  # one job's lines for the baselines serve them all
        top, _, rest = name.partition("/")
        if top == BASELINES and is_drawn(folder, rest.partition("/")[0]):
            del files[name]
    for name in sorted(files, key=lambda name: (name == SCORES, name != RECORD)):
        with atomic_write(folder / name) as file:
            file.write(files[name])


def _record(folder: Path) -> Any:
    path = folder / RECORD
    return json.loads(path.read_bytes()) if path.exists() else {"inputs": {}, "files": []}


def _train_and_score(job: Job, scratch: Path, remote: bool) -> Path:
    from imt_agents.evaluation.resolving import resolve_teacher
    from imt_agents.evaluation.rollouts import episode_count, run_episodes
    from imt_agents.runs.folder import RunFolder, write_json
    from imt_agents.training.training import train

    teacher: Any = job.found_at
    if remote and job.source is not None and ".py:" in teacher:
        file, _, name = teacher.rpartition(":")
        (copy := scratch / Path(file).name).write_bytes(job.source)
        teacher = f"{copy}:{name}"
    folder = scratch / "run"
    options = job.options | ({"task": job.task or job.task_name} if job.task_name else {})
    episode_count(EnvSetup(job.env, options | job.test_options), job.episodes)

    def score(teacher: Any, curve_points: int | None = None) -> Result:
        _, teacher, setup = resolve_teacher(
            teacher,
            job.env,
            options | job.test_options,
            job.seed,
            settings={} if learns else job.settings,
        )
        # Every seed is scored on the same episodes, so that all comparisons are paired.
        setup = setup.vary(0, reward=setup.lesson.objective)
        return run_episodes(teacher, setup, job.episodes, job.purpose, curve_points, job.seed)

    learns, benchmarked = hasattr(teacher_class(teacher), "learn"), job.purpose is Purpose.BENCHMARK
    tracker = Tracker(partial(score, curve_points=1), job.steps or 0)
    if learns:
        watched: dict[str, Any] = (
            {"on_checkpoint": tracker, "enforce_steps": True} if benchmarked else {}
        )
        teacher = train(
            teacher,
            job.env,
            folder,
            job.seed,
            options,
            steps=job.steps,
            episodes=0,
            **watched,
            **job.settings,
        )
        if remote:  # the copy means nothing to the user
            own = {"agent": job.found_at, "agent_file": ""}
            write_json(folder / "config.json", RunFolder(folder).config() | own)
    folder.mkdir(exist_ok=True)
    np.savez(folder / SCORES, **score(teacher).arrays())
    if benchmarked:
        tracker.save(folder)
    return folder
