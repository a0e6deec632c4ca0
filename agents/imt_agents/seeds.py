"""Disjoint ranges of episode seeds, so that no score is taken on episodes seen in training."""

import enum
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from imt_gym.errors import check_count

MAX_RUN_SEED = 2**32 - 1
RANGE = 2**28
"""How many episode seeds each purpose has for each user seed."""


class Purpose(enum.IntEnum):
    # 0 is left to the small seeds that users and Stable-Baselines3 pass to `reset` themselves.
    TRAINING = 1
    SELECTION = 2
    EVALUATION = 3
    PLANNING = 4
    BENCHMARK = 5


def first_seed(purpose: Purpose, seed: int) -> int:
    check_count("seed", seed, 0, MAX_RUN_SEED)
    return (purpose << 60) + int(seed) * RANGE


@contextmanager
def kept_generators() -> Iterator[None]:
    """Put the global generators back as they were."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
            restore.enter_context(torch.random.fork_rng(gpus))
        yield


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, on which users' teachers may draw, and put them back after."""
    with kept_generators():
        random.seed(int(seed))
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        yield
