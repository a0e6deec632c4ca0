"""One colour and line for each agent, in every figure."""

import re
import zlib
from collections.abc import Iterable
from typing import Any

STYLES: dict[str, dict[str, Any]] = {
    "sgd": {"color": "0.15", "ls": "--"},
    "greedy": {"color": "0.5"},
    "constant": {"color": "0.6", "ls": ":"},
    "reference": {"color": "k", "ls": ":"},
    "sgd_tuned": {"color": "tab:brown", "ls": "--"},
    "greedy_tuned": {"color": "tab:brown"},
    "reinforce": {"color": "tab:blue"},
    "ppo": {"color": "tab:orange"},
    "planner": {"color": "tab:green"},
    "unrolled": {"color": "tab:red"},
    "imitation": {"color": "tab:purple"},
    "active": {"color": "tab:pink"},
    "random": {"color": "tab:olive"},
    "es": {"color": "tab:cyan"},
}
OTHERS = (
    *("#005f73", "#e6007e", "#c9a400", "#1b2a8f", "#00a878", "#8c1c13", "#7fa8ff"),
    *("#ff7f6b", "#4d6b00", "#b56bff", "#5a189a"),
)


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Any other name's colour follows from its letters, unless one before it has that colour."""
    found, taken = {}, set[int]()
    for name in sorted(names):
        agent = re.sub(r" (\(omniscient\)|[-.\d]+)$", "", name).lower()
        place = zlib.crc32(name.encode()) % len(OTHERS)
        if agent not in STYLES:
            while place in taken and len(taken) < len(OTHERS):
                place = (place + 1) % len(OTHERS)
            taken.add(place)
        found[name] = STYLES.get(agent, {"color": OTHERS[place]})
    return found
