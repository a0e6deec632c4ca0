"""Trained teachers that ship with the package. Each is a run folder, without its logs."""

import os
from pathlib import Path

from imt_gym.errors import check_choice

PREFIX = "ready:"
READY = {
    "ready:label": "--env IMT/Label-Moons-v0 --option init=random --set updates=192",
    "ready:smoothing": "--env IMT/Smoothing-Moons-v0 --option init=random --set updates=192",
    "ready:distill": "--env IMT/Distill-Moons-v0 --option init=random --set updates=192",
    "ready:mixup": "--env IMT/Mixup-Moons-v0 --option init=random --set updates=192",
    "ready:select": "--env IMT/Select-Moons-v0 --option init=random --set updates=192",
    "ready:inputs": "--env IMT/InputSynthesis-Moons-v0 --option init=random --agent unrolled",
    "ready:label-mnist": "--env IMT/Label-Mnist35-v0",
    "ready:general": (
        "--env IMT/Curate-Clusters-v0 --agent es --set family=true updates=400 students=96"
    ),
    "ready:replay": (
        "--env IMT/Replay-Clusters-v0 --agent es "
        "--set family=true updates=120 students=64 groups=4 hidden=8 learning_rate=0.005"
    ),
}


def command(name: str) -> str:
    return f"imt-gym train {READY[name]}"


def locate(folder: str | os.PathLike[str]) -> Path:
    """A ready teacher's folder; any other path is itself."""
    if not (isinstance(folder, str) and folder.startswith(PREFIX)):
        return Path(folder)
    check_choice("ready teacher", folder, READY)
    return Path(__file__).parent / folder.removeprefix(PREFIX)
