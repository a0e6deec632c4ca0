"""Modules and their optimisers as one safetensors file. Nothing is pickled."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from imt_gym import TeachingError
from imt_gym.files import atomic_write

FILE = "weights.safetensors"
Part = torch.nn.Module | torch.optim.Optimizer


def save_weights(folder: Path, parts: Mapping[str, Part], steps: int = 0) -> None:
    tensors = {"steps": torch.tensor(steps)}
    for name, part in parts.items():
        state = part.state_dict()
        if isinstance(part, torch.optim.Optimizer):
            slots = state["state"].items()
            state = {f"{i}.{key}": value for i, slot in slots for key, value in slot.items()}
        tensors |= {
            f"{name}/{key}": value.cpu().clone().contiguous() for key, value in state.items()
        }
    with atomic_write(folder / FILE) as file:
        file.write(safetensors.torch.save(tensors))


def load_weights(folder: Path, parts: Mapping[str, Part]) -> int:
    """Fill `parts` in place, and return the number of steps saved with them."""
    try:
        tensors = safetensors.torch.load((folder / FILE).read_bytes())
        for name, part in parts.items():
            prefix = f"{name}/"
            own = {
                key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)
            }
            if isinstance(part, torch.nn.Module):
                part.load_state_dict(own)
                continue
            slots: dict[int, dict[str, Any]] = defaultdict(dict)
            for key, tensor in own.items():
                index, slot = key.split(".")
                slots[int(index)][slot] = tensor
            part.load_state_dict(part.state_dict() | {"state": dict(slots)})
        return int(tensors["steps"])
    except (OSError, KeyError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise TeachingError(
            f"{folder / FILE} is damaged, or belongs to another teacher or environment: {error}"
        ) from error
