"""Taught students as torch modules."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import vector_to_parameters

from imt_gym import TeachingError
from imt_gym.arrays import is_sparse, to_numpy
from imt_gym.datasets.encoder import Encoder
from imt_gym.students import Linear, Mlp
from imt_gym.students.base import Carried
from imt_gym.students.inspection import logits
from imt_gym.students.model import ROWS_AT_ONCE


class OnRawRows(nn.Module):
    """A network, with the task's encoding and scaling before it and the target's units after it."""

    mean: Tensor
    scale: Tensor

    def __init__(self, network: nn.Module, encoder: Encoder, whole_numbers: bool) -> None:
        super().__init__()
        self.network, self.encoder, self.whole_numbers = network, encoder, whole_numbers
        self.register_buffer("mean", torch.tensor(encoder.scaler.x_mean))
        self.register_buffer("scale", torch.tensor(encoder.scaler.x_scale))

    def forward(self, rows: Any) -> Tensor:
        *_, y_mean, y_scale = self.encoder.scaler
        return self._run(self._inputs(rows)) * y_scale + y_mean

    @torch.no_grad()
    def outputs(self, rows: Any) -> np.ndarray:
        """The network's own, (rows, K)."""
        pieces = torch.split(self._inputs(rows), ROWS_AT_ONCE)
        return to_numpy(torch.cat([self._run(piece) for piece in pieces]))

    def _inputs(self, rows: Any) -> Tensor:
        like = next(p for p in self.network.parameters() if p.is_floating_point())
        if isinstance(rows, Tensor):
            x = (rows.flatten(1) - self.mean) / self.scale
        elif is_sparse(encoded := self.encoder(rows)):
            entries = encoded.tocoo()  # type: ignore[attr-defined]
            places = torch.tensor(np.array(entries.coords))
            values = torch.tensor(entries.data)
            return torch.sparse_coo_tensor(places, values, entries.shape, check_invariants=True).to(
                like
            )
        else:
            x = torch.from_numpy(encoded)
        x = x.reshape(len(x), *self.encoder.shape)
        return x.to(like.device, torch.int64 if self.whole_numbers else like.dtype)

    def _run(self, x: Tensor) -> Tensor:
        return logits(self.network(x), x.shape[0])


def as_module(model: Any, weights: np.ndarray) -> nn.Module:
    """A new module with these weights."""
    if isinstance(model, nn.Module):
        return copy.deepcopy(model)
    with torch.random.fork_rng([]):  # building a layer draws numbers
        if isinstance(model, Linear):
            layers: list[nn.Module] = [nn.Linear(model.features, model.loss.outputs, model.bias)]
        elif isinstance(model, Mlp):
            last = nn.Linear(model.hidden, model.loss.outputs)
            layers = [nn.Linear(model.features, model.hidden), nn.ReLU(), last]
        else:
            raise TeachingError("A `Student` class of your own has no torch form. Use predict.")
    network = nn.Sequential(nn.Flatten(), *layers)
    vector_to_parameters(torch.tensor(weights), network.parameters())
    return network


def taught_module(student: Any, weights: np.ndarray, carried: Carried) -> nn.Module:
    """A copy of a module student's module, with these weights and the buffers that it carried."""
    module: nn.Module = copy.deepcopy(student.model.module)
    vector_to_parameters(torch.tensor(weights), (p for p in module.parameters() if p.requires_grad))
    for name, values in student.named_buffers(carried[0].T).items():
        module.get_buffer(name).copy_(torch.tensor(values[0]))
    return module.eval()  # last, since LoRA's layers merge their weights here


def with_state(module: nn.Module, state: dict[str, np.ndarray]) -> nn.Module:
    module = copy.deepcopy(module).cpu().eval()
    try:
        module.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    except RuntimeError as error:
        raise TeachingError(f"The student was saved from another module: {error}") from error
    return module
