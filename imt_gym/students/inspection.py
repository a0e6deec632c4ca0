"""Finding out what a user's module takes, gives and does, by trying it on a few examples."""

import copy
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from imt_gym.errors import TeachingError


class Signature(NamedTuple):
    shape: tuple[int, ...]
    """Of one input."""
    input_dtype: torch.dtype
    dtype: torch.dtype
    outputs: int


class Behaviour(NamedTuple):
    """What a forward pass does in the mode that the module was given in."""

    buffers: tuple[str, ...]
    """Those that it changes, such as BatchNorm's running statistics."""
    random: bool
    coupled: bool
    """Whether an example's output depends on the others in its batch."""


def logits(output: Any, rows: int) -> Tensor:
    """What a module returned, as (rows, K)."""
    output = getattr(output, "logits", output)
    if not isinstance(output, Tensor):
        raise TeachingError(f"The module must return one tensor, not a {type(output).__name__}.")
    return output.reshape(rows, -1)


def prepared(module: nn.Module, x: np.ndarray) -> tuple[nn.Module, Signature]:
    """A copy on the CPU, with any lazy layers built, and how to call it on inputs like `x`."""
    try:
        module = copy.deepcopy(module).cpu()
    except RuntimeError as error:
        raise TeachingError(f"The module cannot be copied: {error}") from error
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)
    if dtype not in (torch.float32, torch.float64):
        raise TeachingError(f"The module is in {dtype}. Call .float() on it first.")
    whole = [torch.int64] * bool((x == np.round(x)).all())
    modes, errors = [part.training for part in module.modules()], []
    for input_dtype in [*whole, dtype] if x.dtype.kind in "iu" else [dtype, *whole]:
        try:
            with torch.no_grad():
                output = module.eval()(torch.tensor(x, dtype=input_dtype))
                outputs = logits(output, len(x)).shape[1]
        except Exception as error:  # the user's code may raise anything
            errors.append(error)
            continue
        for part, training in zip(module.modules(), modes, strict=True):
            part.training = training
        return module, Signature(x.shape[1:], input_dtype, dtype, outputs)
    causes = " Or: ".join(dict.fromkeys(map(str, errors)))
    raise TeachingError(
        f"The module cannot take inputs of shape {x.shape[1:]}: {causes}"
    ) from errors[0]


def behaviour(module: nn.Module, x: Tensor) -> Behaviour:
    module = copy.deepcopy(module)
    before = {name: (b, b._version, b.clone()) for name, b in module.named_buffers()}
    with torch.no_grad(), torch.random.fork_rng([]):
        for parameter in module.parameters():  # a last layer of zeros would hide everything
            parameter.add_(0.05 * torch.randn_like(parameter))
        start, twin = torch.get_rng_state(), copy.deepcopy(module)
        first = logits(module(x.clone()), len(x))[0]
        random = not torch.equal(start, torch.get_rng_state())
        torch.set_rng_state(start)
        among_others = logits(twin(x[[0, *[-1] * (len(x) - 1)]]), len(x))[0]
    changed = tuple(
        name
        for name, buffer in module.named_buffers()
        if buffer is not before[name][0]
        or buffer._version != before[name][1]
        or not torch.equal(buffer.nan_to_num(), before[name][2].nan_to_num())
    )
    coupled = bool((first - among_others).abs().max() > 1e-4 * first.abs().max() + 1e-6)
    return Behaviour(changed, random, coupled)


def gives_probabilities(module: nn.Module, x: Tensor) -> bool:
    """Whether its outputs stay within [0, 1] whatever its weights are."""
    module = copy.deepcopy(module).eval()
    with torch.no_grad(), torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        for spread in np.geomspace(0.1, 5, 16):
            for parameter in module.parameters():
                parameter.normal_(0, spread)
            output = logits(module(x.clone()), len(x))
            if ((output < 0) | (output > 1 + 1e-5)).any():
                return False
    return True
