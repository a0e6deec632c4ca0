"""Which rows each step draws. It follows from the seed and the step, so a run resumes exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from imt_gym.classroom.history import gumbel

PLAIN, CANDIDATES, NOISE, HELD_OUT = 1, 2, 3, 4


def generator(seed: int, *key: int) -> np.random.Generator:
    """Never `default_rng(seed)`, with which the user may have split or corrupted the same rows."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@dataclass(frozen=True)
class Passes:
    """Shuffled passes over this process's share of the rows. No draw holds a row twice."""

    rows: range
    batch_size: int
    candidates: int
    plain_steps: int
    """These first steps draw only the batch that they teach."""
    seed: int

    def draw(self, step: int) -> np.ndarray:
        plain = step < self.plain_steps
        size, age = (self.batch_size, step) if plain else (self.candidates, step - self.plain_steps)
        lap, place = divmod(age, len(self.rows) // size)
        return _shuffled(self.rows, self.seed, plain, lap)[place * size : (place + 1) * size]

    def noise(self, step: int) -> np.ndarray:
        return gumbel(generator(self.seed, NOISE, self.rows.start, step).random(self.candidates))

    def draws(self, steps: range) -> Iterator[list[int]]:
        return (self.draw(step).tolist() for step in steps)


@lru_cache(maxsize=4)  # workers run ahead, so they may be a pass further on
def _shuffled(rows: range, seed: int, plain: bool, lap: int) -> np.ndarray:
    rng = generator(seed, PLAIN if plain else CANDIDATES, rows.start, lap)
    return rows.start + rows.step * rng.permutation(len(rows))
