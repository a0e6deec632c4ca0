import json
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from support import SHORT, small_task

from imt_agents import evaluate, train
from imt_gym import TeachingError


def test_a_run_folder_is_complete_and_stands_alone():
    small_task().save("mine.npz")
    teacher = train(
        "reinforce", "IMT/Label-v0", "run", 3, {"task": "mine.npz"}, updates=2, episodes=5
    )
    Path("mine.npz").unlink()
    shutil.move("run", "moved")
    config = json.loads(Path("moved/config.json").read_text())
    assert (config["format_version"], config["seed"], config["settings"]["gamma"]) == (1, 3, 1.0)
    assert "torch" in config["versions"] and Path("moved/curves.png").stat().st_size > 10_000
    stored = json.loads(Path("moved/result.json").read_text())["teachers"]["reinforce"]["mean_dist"]
    assert (
        stored
        == evaluate("moved", episodes=5, seed=3).mean_dist
        == evaluate(teacher, episodes=5, seed=3).mean_dist
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("config.json", lambda text: text[:50], "damaged"),
        ("config.json", lambda text: b'{"model": "bert"}', "not from an imt-gym run"),
        ("config.json", lambda text: b"[]", "not from an imt-gym run"),
        ("config.json", lambda text: text.replace(b'_version": 1', b'_version": 2'), "Upgrade"),
        (
            "config.json",
            lambda text: text.replace(b'"reinforce"', b'"os:abort"'),
            "never runs code",
        ),
        (
            "config.json",
            lambda text: text.replace(b'"hidden": 32', b'"hidden": 8'),
            "another teacher",
        ),
        ("progress.json", lambda text: b"", "damaged"),
        ("checkpoints/0/weights.safetensors", lambda data: data[:-9], "damaged"),
        ("tasks/0.npz", lambda data: data[:500], "cannot be read"),
    ],
)
def test_a_damaged_folder_is_named(file, damage, cause):
    train(
        "reinforce", "IMT/Label-v0", "run", env_kwargs={"task": small_task()}, steps=0, episodes=0
    )
    path = Path("run") / file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TeachingError, match=cause):
        evaluate("run")


def test_without_flock_a_killed_runs_lock_is_not_in_the_way(monkeypatch):
    code = """
import filelock, os, pathlib
filelock.FileLock = filelock.SoftFileLock
from imt_agents.runs.folder import locked
with locked(pathlib.Path("run")):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert Path("run/.imt-gym/lock").exists()
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)
    train("sgd", SHORT, "run", episodes=0)


@pytest.mark.slow
def test_resuming_keeps_every_file_that_the_user_changed_and_no_other():
    train("reinforce", SHORT, "run", env_kwargs={"horizon": 5}, updates=2, episodes=2)
    last = json.loads(Path("run/progress.json").read_text())["last"]
    train(out="run", resume=True, episodes=2)
    assert not list(Path("run").rglob("kept-*"))
    for name in ("curves.png", "result.json", f"checkpoints/{last}/notes.txt"):
        Path("run", name).write_text("by hand")
    train(out="run", resume=True, steps=8 * last, episodes=2)
    assert sum(p.read_bytes() == b"by hand" for p in Path("run").rglob("*") if p.is_file()) == 3
    assert json.loads(Path("run/result.json").read_text())["steps_trained"] == 8 * last
