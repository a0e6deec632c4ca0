"""Where q comes from when a loader is given a reference, a validation set, or both."""

import copy
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import nn
from torch.utils.data import Subset

from imt_agents.loading import batches, running
from imt_agents.loading.passes import HELD_OUT, generator
from imt_agents.loading.proxy import Loop, trained_copy
from imt_agents.seeds import seeded
from imt_gym import TeachingError
from imt_gym.arrays import to_numpy

REFIT_EVERY, MOST_HELD_OUT, FEWEST_ROWS = 100, 512, 8


class Known:
    """Logits for every row."""

    def __init__(self, logits: Any, rows: int) -> None:
        self.logits = running.checked_logits("reference", to_numpy(logits))
        if len(self.logits) != rows:
            raise TeachingError(f"The reference needs logits for each of {rows} rows.")

    def __call__(self, step: int, batch: Any, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        return _matching(self.logits[rows], own)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """There is nothing to restore."""


class Scored:
    """A fixed model, which scores each row when it is first drawn."""

    def __init__(self, model: nn.Module, rows: int, call: running.Call) -> None:
        self.model, self.call = model, call
        self.seen, self.logits = np.zeros(rows, bool), np.zeros((rows, 0), np.float16)

    def __call__(self, step: int, batch: Any, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        if not self.logits.size:
            self.logits = np.zeros((len(self.seen), own.shape[1]), np.float16)
        if len(new := np.flatnonzero(~self.seen[rows])):
            logits = self.score(batches.subset(batch, new), own)
            self.logits[rows[new]], self.seen[rows] = logits, True
        return self.logits[rows].astype(np.float32)

    def score(self, batch: Any, own: np.ndarray) -> np.ndarray:
        """With the largest at 0, where half precision is finest."""
        logits = _matching(running.logits_of("reference", self.model, batch, self.call), own)
        return (logits - logits.max(1, keepdims=True)).clip(-1e4)

    def state_dict(self) -> dict[str, Any]:
        return {"seen": torch.tensor(self.seen), "logits": torch.tensor(self.logits)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen, self.logits = (to_numpy(state[name]).copy() for name in ("seen", "logits"))


class Validated:
    """The blend of the model's logits and a helper's that best predicts clean held-out labels.

    The helper is the reference, or else a copy of the model that is trained on the rest of the
    validation set. Alone, such a copy would hold back a model that has overtaken it.
    """

    def __init__(self, loop: Loop, validation: Any, reference: nn.Module | None, rows: int) -> None:
        if len(validation) < FEWEST_ROWS:
            raise TeachingError(
                f"validation has {len(validation)} items. Give a data set of {FEWEST_ROWS} rows or "
                "more, such as TensorDataset(x, y)."
            )
        self.loop, self.rows, self.own_helper = loop, rows, reference is None
        self.helper = None if reference is None else Scored(reference, rows, loop.call)
        order = generator(loop.seed, HELD_OUT).permutation(len(validation)).tolist()
        cut = min(len(order) // 4 if self.own_helper else len(order), MOST_HELD_OUT)
        self.rest = Subset(validation, order[cut:])
        with seeded(loop.seed):
            (self.held_out,) = batches.drawn(validation, [order[:cut]], loop.seed, **loop.loading)
        batches.given_labels(self.held_out)
        self.weights: list[float] = []

    def __call__(self, step: int, batch: Any, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        if self.helper is None:
            self.helper = Scored(trained_copy(self.loop, self.rest), self.rows, self.loop.call)
        if step % REFIT_EVERY == 0 or not self.weights:
            logits = running.logits_of("model", self.loop.model, self.held_out, self.loop.call)
            y = batches.labels_of(self.held_out, logits.shape[1])
            self.weights = best_blend(y, logits, self.helper.score(self.held_out, logits))
        return self.weights[0] * own + self.weights[1] * self.helper(step, batch, rows, own)

    def state_dict(self) -> dict[str, Any]:
        if self.helper is None:
            return {}
        proxy = {"proxy": self.helper.model.state_dict()} if self.own_helper else {}
        return {"weights": self.weights, **self.helper.state_dict(), **proxy}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "proxy" in state:
            proxy = copy.deepcopy(running.unwrapped(self.loop.model))
            proxy.load_state_dict(state["proxy"])
            self.helper = Scored(proxy, self.rows, self.loop.call)
        if state and self.helper:
            self.helper.load_state_dict(state)
            self.weights = state["weights"]


def best_blend(y: np.ndarray, *logits: np.ndarray) -> list[float]:
    """A weight for each of the `logits` (C, K). With few rows, they stay near a half."""
    stacked = np.stack(logits, -1).astype(float)

    def cost(weights: np.ndarray) -> float:
        return ((weights - 0.5) ** 2).sum() - (y * log_softmax(stacked @ weights, 1)).sum()

    return minimize(cost, [0.5] * len(logits), bounds=[(0, 4)] * len(logits)).x.tolist()


def make_reference(
    loop: Loop, reference: Any, validation: Any, rows: int
) -> Known | Scored | Validated | None:
    if reference is None or isinstance(reference, nn.Module):
        if validation is not None:
            return Validated(loop, validation, reference, rows)
        return None if reference is None else Scored(reference, rows, loop.call)
    if validation is not None:
        raise TeachingError("With validation, the reference must be a model, which can score it.")
    return Known(reference, rows)


def _matching(logits: np.ndarray, own: np.ndarray) -> np.ndarray:
    if logits.shape[1] != own.shape[1]:
        raise TeachingError(
            f"The reference has {logits.shape[1]} outputs, and the model {own.shape[1]}."
        )
    return logits
