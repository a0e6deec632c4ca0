"""Reliability checks that take too long for the tests. Each raises if it fails.

python benchmarks/endurance.py [FOLDER_ON_A_TINY_DISK]
"""

import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from imt_agents import evaluate, train
from imt_agents.runs.folder import RunFolder

ENV = "IMT/Label-MoonsShort-v0"


def last_weights(folder: Path) -> bytes:
    progress = RunFolder(folder).progress()
    assert progress is not None
    return (folder / "checkpoints" / str(progress.last) / "weights.safetensors").read_bytes()


def run(folder: Path, resume: bool = False) -> None:
    train("reinforce", ENV, folder, updates=24, students=32, episodes=4, resume=resume)


def kills(whole: Path, count: int = 50) -> None:
    start = time.perf_counter()
    run(whole.with_name("timed"))
    length, rng, left = time.perf_counter() - start, np.random.default_rng(0), 0
    for number in range(count):
        folder = whole.with_name(f"killed-{number}")
        process = multiprocessing.get_context("fork").Process(target=run, args=(folder,))
        process.start()
        time.sleep(rng.uniform(0, length))
        process.kill()
        process.join()
        left += folder.exists()
        if RunFolder(folder).progress():
            evaluate(folder, episodes=1)
        run(folder, resume=folder.exists())
        assert last_weights(folder) == last_weights(whole)
    print(
        f"Killed {count} runs. {left} had a folder by then, and each resumed to the same weights."
    )


def full_disk(whole: Path, disk: Path) -> None:
    folder, filler = disk / "run", disk / "filler"
    code = "from imt_agents.cli import main; main()"
    words = f"train --env {ENV} --set updates=24 students=32 --episodes 4 --out".split()
    with subprocess.Popen(
        [sys.executable, "-c", code, *words, folder], stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None and not (folder / "progress.json").exists():
            time.sleep(0.001)
        with filler.open("wb", buffering=0) as file:
            while process.poll() is None:
                try:
                    file.write(bytes(4096))
                except OSError:
                    time.sleep(0.001)
        message = process.communicate()[1].decode()
    assert "No space left" in message and "Traceback" not in message, message
    filler.unlink()
    run(folder, resume=True)
    assert last_weights(folder) == last_weights(whole)
    shutil.rmtree(folder)
    print("A run that filled the disk stopped with one line, and resumed to the same weights.")


def extreme_actions(students: int = 100, steps: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    for env_id, options, extremes in (
        ("IMT/JointSynthesis-Diabetes-v0", {"constraint": "none"}, [-3e38, -1, 0, 1e-38, 3e38]),
        ("IMT/JointSynthesis-Moons-v0", {"optimizer": "adam"}, [-1, 1]),
    ):
        envs = gym.make_vec(env_id, students, horizon=steps // 2, **options)  # type: ignore[arg-type]
        envs.reset(seed=0)
        for step in range(steps):
            observations, rewards, *_ = envs.step(
                rng.choice(np.array(extremes, np.float32), envs.action_space.shape)
            )
            assert np.isfinite(observations).all() and np.isfinite(rewards).all()
            if step == 1000:
                early = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - early) / 1024
        print(f"{env_id}: {students * steps:,} extreme steps, all finite; memory +{growth:.1f} MB.")


if __name__ == "__main__":
    extreme_actions()
    with tempfile.TemporaryDirectory() as scratch:
        run(unbroken := Path(scratch, "whole"))
        if sys.argv[1:]:
            full_disk(unbroken, Path(sys.argv[1]))
        kills(unbroken)
