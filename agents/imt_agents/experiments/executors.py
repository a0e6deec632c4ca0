"""Running jobs on local cores or on a Ray cluster. Finished jobs are skipped."""

import logging
import multiprocessing
import os
import threading
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np

from imt_agents.evaluation.result import Result
from imt_agents.experiments.jobs import SCORES, Files, Job, is_finished, run_job, store
from imt_agents.runs.folder import locked
from imt_gym import TeachingError
from imt_gym.errors import check_count

TRIES = 3
"""A job whose process dies is started again; one that raises is not."""

Finished = Iterator[tuple[Job, Files | str]]
OnJob = Callable[[int, int, str], None]
"""Called with the jobs done, the jobs in all, and a line about the last."""


def run_jobs(
    jobs: list[Job],
    out: Path,
    workers: int | None = None,
    ray: str | None = None,
    on_job: OnJob | None = None,
) -> list[Result | str]:
    """Each job's result, or the reason why it failed. Job folders go in `out`/jobs."""
    workers = joblib.cpu_count() if workers is None else workers
    check_count("workers", workers, 1, 4096)
    folders = {job.name: job.folder(out) for job in jobs}
    failures: dict[str, str] = {}
    out.mkdir(parents=True, exist_ok=True)
    with locked(out):
        earlier = {path.name.rpartition("-")[2]: path for path in (out / "jobs").glob("*-seed*-*")}
        for job in jobs:  # a job is renamed, not run again, when other values come to be swept
            if job.digest in earlier and not folders[job.name].exists():
                earlier.pop(job.digest).rename(folders[job.name])
        left = list({j.name: j for j in jobs if not is_finished(folders[j.name])}.values())
        finished = _on_ray(left, ray) if ray and left else _on_cores(left, workers)
        for done, (job, outcome) in enumerate(finished, len(folders) - len(left) + 1):
            if isinstance(outcome, str):
                failures[job.name] = outcome
            else:
                store(folders[job.name], outcome)
            if on_job:
                on_job(done, len(folders), f"{job.name}: {failures.get(job.name, 'done')}")
    return [failures.get(job.name) or _read(folders[job.name] / SCORES) for job in jobs]


def _read(path: Path) -> Result:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return Result(**arrays)
    except (EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise TeachingError(f"{path} is damaged. Delete it, and its job will run again.") from error


def _on_cores(jobs: list[Job], workers: int) -> Finished:
    """Each job gets a process of its own, so that one that dies takes no other with it."""
    # A fork server loads the libraries once, for all the jobs.
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    context = multiprocessing.get_context(method)
    context.set_forkserver_preload(
        ["imt_agents.training.training", "torch._dynamo", "sklearn.datasets"]
    )
    stopping = threading.Event()

    def run(job: Job) -> tuple[Job, Files | str]:
        for _ in range(TRIES):
            with ProcessPoolExecutor(1, context, _die_with_the_driver) as process:
                try:
                    return job, process.submit(run_job, job).result()
                except BrokenProcessPool:
                    if stopping.is_set():
                        break
        return job, f"Its process died {TRIES} times. Did it run out of memory?"

    with ThreadPoolExecutor(workers) as threads:
        futures = {threads.submit(run, job) for job in jobs}
        try:
            for future in as_completed(futures):
                futures.remove(future)
                yield future.result()
        finally:
            stopping.set()
            threads.shutdown(cancel_futures=True)


def _die_with_the_driver() -> None:
    def wait() -> None:
        driver = multiprocessing.parent_process()
        assert driver is not None
        driver.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _on_ray(jobs: list[Job], address: str) -> Finished:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if "RAY_AUTH_TOKEN" in os.environ or "RAY_AUTH_TOKEN_PATH" in os.environ:
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    try:
        import ray
    except ImportError:
        raise TeachingError(
            "--ray needs Ray, here and on each node, and Ray needs Python 3.14: it has no build "
            "for 3.15. With Python 3.14, run: pip install 'ray[client]'"
        ) from None
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise TeachingError(f"There is no Ray cluster at {address}: {error}") from error
    except RuntimeError as error:
        raise TeachingError(
            f"The Ray cluster at {address} refused this driver. Both need the same versions of "
            f"Python and Ray. {' '.join(str(error).split())}"
        ) from error
    ours = version("imt-gym")
    try:
        # A process is never used twice, since a job leaves its imports and hooks in it.
        remote = ray.remote(num_cpus=1, max_calls=1, max_retries=TRIES - 1)(_on_node)
        waiting = {remote.options(num_gpus=job.gpus).remote(job, ours): job for job in jobs}
        while waiting:
            (ready,), _ = ray.wait(list(waiting))
            job = waiting.pop(ready)
            try:
                yield job, ray.get(ready)
            except ray.exceptions.RayError as error:
                yield job, f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}"
    finally:
        ray.shutdown()


def _on_node(job: Job, drivers: str) -> Files | str:
    if (own := version("imt-gym")) != drivers:
        return f"A node has imt-gym {own}, and the driver {drivers}. Install the same on each."
    return run_job(job, remote=True)
