"""A user's model, run on a batch for its logits."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imt_agents.loading.batches import given_labels, label_key, moved, subset
from imt_gym import TeachingError

CPU_PIECE = 64
Call = Callable[[Any, Any], Any]
"""From a model and a batch to its outputs."""


def call_as_usual(model: nn.Module, batch: Any) -> Any:
    if isinstance(batch, Mapping):
        inputs = {key: value for key, value in batch.items() if key != label_key(batch)}
        return model(**inputs) if len(inputs) > 1 else model(*inputs.values())
    return model(batch[0])


def logits_of(name: str, model: nn.Module, batch: Any, call: Call) -> np.ndarray:
    """(C, K), in evaluation mode. Every part of the model is left in the mode that it was in."""
    model, rows = unwrapped(model), len(given_labels(batch))
    device = device_of(model)
    # On a CPU, larger pieces outgrow the cache, and a convolutional network takes twice as long.
    count = math.ceil(rows / CPU_PIECE) if device.type == "cpu" else 1
    modes = [(part, part.training) for part in model.modules()]
    try:
        model.eval()
        with torch.no_grad():
            pieces = (subset(batch, places) for places in np.array_split(np.arange(rows), count))
            logits = torch.cat([run(name, model, moved(piece, device), call) for piece in pieces])
    finally:
        for part, training in modes:
            part.training = training
    return checked_logits(name, logits.float().cpu().numpy())


def run(name: str, model: nn.Module, batch: Any, call: Call) -> Tensor:
    output = call(model, batch)
    output = getattr(output, "logits", output)
    if not isinstance(output, Tensor):
        raise TeachingError(
            f"The {name} returned a {type(output).__name__}. Pass forward=, a function from a "
            "model and a batch to the logits."
        )
    _check_shape(name, tuple(output.shape))
    return output


def unwrapped(model: nn.Module) -> nn.Module:
    """A distributed wrapper's own forward pass would wait for the other processes."""
    return model.module if isinstance(model, nn.parallel.DistributedDataParallel) else model


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters(), torch.zeros(0)).device


def _check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[1] < 2:
        raise TeachingError(
            f"The {name}'s outputs have shape {shape}. TeacherLoader is for classification, "
            "with a logit for each of two or more classes."
        )


def checked_logits(name: str, logits: np.ndarray) -> np.ndarray:
    _check_shape(name, logits.shape)
    if np.isnan(logits).any() or np.isinf(logits.max(1)).any():
        raise TeachingError(
            f"The {name}'s outputs hold NaN or infinity. Check the inputs and the learning rate."
        )
    if logits.min() >= 0 and np.allclose(logits.sum(1), 1, atol=1e-2):
        raise TeachingError(f"The {name} gives probabilities. Leave out the softmax: give logits.")
    return logits.clip(-1e4)  # a class may be masked by −inf
