"""A user's `torch.nn.Module`, and the working copy in which flat weights are put to use."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imt_gym.arrays import to_numpy
from imt_gym.errors import TeachingError
from imt_gym.students.inspection import (
    Signature,
    gives_probabilities,
    logits,
    prepared,
)
from imt_gym.torch_modes import outside_callers_modes

ROWS_AT_ONCE = 256
"""Without gradients, a large batch goes through in pieces that stay in the cache."""


class Model:
    """A module, with the shape and type of its inputs. Calling it gives outputs, as NumPy."""

    def __init__(self, module: nn.Module, sample: np.ndarray) -> None:
        self.module, self.signature = prepared(module, sample)
        self.sample = torch.tensor(sample, dtype=self.signature.input_dtype)

    def fixed_state(self) -> np.ndarray:
        """Its frozen parameters and its buffers, flat: all that w0 does not hold."""
        parts = (part.reshape(-1).to(self.signature.dtype) for part in self._fixed())
        return to_numpy(torch.cat([torch.zeros(0, dtype=self.signature.dtype), *parts]))

    def set_fixed_state(self, flat: np.ndarray) -> None:
        sizes = [part.numel() for part in self._fixed()]
        if flat.shape != (sum(sizes),):
            raise TeachingError("its module had other frozen layers or buffers than this one.")
        pieces = torch.tensor(flat).split_with_sizes(sizes)
        for part, piece in zip(self._fixed(), pieces, strict=True):
            part.copy_(piece.view(part.shape))

    def _fixed(self) -> list[Tensor]:
        frozen = (p for p in self.module.parameters() if not p.requires_grad)
        return [*frozen, *self.module.buffers()]

    def gives_probabilities(self) -> bool:
        return gives_probabilities(self.module, self.sample)

    @outside_callers_modes
    @torch.no_grad()
    def __call__(self, x: np.ndarray) -> np.ndarray:
        module, kind = copy.deepcopy(self.module).eval(), self.signature.input_dtype
        pieces = (
            torch.tensor(x[i : i + ROWS_AT_ONCE], dtype=kind)
            for i in range(0, len(x), ROWS_AT_ONCE)
        )
        return to_numpy(torch.cat([logits(module(piece), len(piece)) for piece in pieces]))


class WorkingCopy:
    """A copy of the module, into which one student's weights and buffers are put for a call."""

    def __init__(self, module: nn.Module, buffers: Sequence[str], signature: Signature) -> None:
        self.module, self.signature = module, signature
        order = {p: i for i, p in enumerate(p for p in module.parameters() if p.requires_grad)}
        # A tied weight has several homes.
        self.homes: list[tuple[dict[str, Any], str, int]] = [
            (part._parameters, name, order[p])
            for part in module.modules()
            for name, p in part._parameters.items()
            if p is not None and p.requires_grad
        ]
        self.shapes, self.sizes = [p.shape for p in order], [p.numel() for p in order]
        owners = [name.rpartition(".") for name in buffers]
        self.buffer_homes = [
            (module.get_submodule(part)._buffers, name) for part, _, name in owners
        ]
        self.buffers = [module.get_buffer(name) for name in buffers]

    def pieces(self, weights: Tensor) -> list[Tensor]:
        return [*map(Tensor.view, weights.split_with_sizes(self.sizes), self.shapes, strict=True)]

    def call(self, pieces: list[Tensor], x: Tensor) -> Tensor:
        """(C, D) to (C, K). `x` is copied, since a first layer may work in place."""
        for home, name, index in self.homes:
            home[name] = pieces[index]
        inputs = x.reshape(len(x), *self.signature.shape).to(self.signature.input_dtype, copy=True)
        try:
            return logits(self.module(inputs), len(x))
        except ValueError as error:
            if len(x) > 1:
                raise
            raise TeachingError(f"The module needs a batch_size above 1: {error}") from error

    def set_buffers(self, flat: Tensor) -> None:
        pieces = flat.split_with_sizes([buffer.numel() for buffer in self.buffers])
        for (home, name), piece, like in zip(self.buffer_homes, pieces, self.buffers, strict=True):
            # Autograd watches for changes to what it has saved, so no two may share memory.
            home[name] = piece.view(like.shape).to(like.dtype, copy=True)

    def get_buffers(self) -> Tensor:
        parts: list[Any] = [home[name] for home, name in self.buffer_homes]
        return torch.cat([part.reshape(-1).to(self.signature.dtype) for part in parts])
