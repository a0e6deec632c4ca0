"""What a student is steered to: weights w*, or a model's outputs. Both are found when read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from imt_gym.arrays import read_only
from imt_gym.errors import TeachingError


@dataclass(eq=False)
class Target:
    known: tuple[np.ndarray, np.ndarray | None] | None = None
    """w*, and the buffers that a module had when it got there."""
    fit: partial[tuple[np.ndarray, np.ndarray | None]] | None = None
    """Its arguments are the student, x, y, w0 and l2."""
    model: Callable[[np.ndarray], np.ndarray] | None = None
    """A target in output space. A file holds no code, so a loaded one has only `seen`."""
    seen: tuple[np.ndarray, np.ndarray] | None = None
    """The inputs that `model` was last shown, and its outputs."""

    @property
    def in_outputs(self) -> bool:
        return self.model is not None or self.seen is not None

    def weights(self) -> tuple[np.ndarray, np.ndarray | None]:
        if self.known is None:
            assert self.fit is not None
            w_star, buffers = self.fit()
            self.known = read_only(w_star.astype(np.float64)), buffers
        return self.known

    def is_fitted_from(self, *arguments: ArrayLike) -> bool:
        """Whether these x, y, w0 and l2 are the ones that define w*."""
        own = self.fit.args[1:] if self.fit else None  # type: ignore[attr-defined]
        return own is not None and all(map(np.array_equal, own, arguments, strict=True))

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """(M, K)"""
        if self.seen is None or not np.array_equal(self.seen[0], x):
            if self.model is None:
                raise TeachingError(
                    "This task has its target model's outputs only for the inputs that it was "
                    "saved with. Make it again with Task.from_arrays(..., target_model=...)."
                )
            self.seen = x, self.model(x)
        return self.seen[1]
