"""Disjoint ranges of episode seeds, so that no score is taken on episodes seen in training."""

import enum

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
