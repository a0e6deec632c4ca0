"""Finding out what a user's module takes, gives and does, by trying it on a few examples."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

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


def embeds(module: nn.Module) -> bool:
    return any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())


def prepared(module: nn.Module, x: np.ndarray) -> tuple[nn.Module, Signature]:
    """A copy on the CPU, with any lazy layers built, and how to call it on inputs like `x`."""
    module = _copied(module).cpu()
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)
    if dtype not in (torch.float32, torch.float64):
        raise TeachingError(f"The module is in {dtype}. Call .float() on it first.")
    modes, errors = [part.training for part in module.modules()], []

    def tried(inputs: np.ndarray, kind: torch.dtype) -> Tensor | None:
        try:
            with torch.no_grad():
                return logits(_flagged(module)(torch.tensor(inputs, dtype=kind)), len(x))
        except Exception as error:  # the user's code may raise anything
            errors.append(error)
            return None

    input_dtype, output = dtype, tried(x, dtype)
    if (x == np.round(x)).all() and (output is None or x.dtype.kind in "iu"):
        nudged = None if output is None else tried(x + 0.25, dtype)
        ignores_fractions = output is None or nudged is None or torch.equal(nudged, output)
        if ignores_fractions and (on_ids := tried(x, torch.int64)) is not None:
            input_dtype, output = torch.int64, on_ids
    if output is None:
        causes = " Or: ".join(dict.fromkeys(map(str, errors)))
        raise TeachingError(
            f"The module cannot take inputs of shape {x.shape[1:]}: {causes}"
        ) from errors[0]
    for part, training in zip(module.modules(), modes, strict=True):
        part.training = training
    return module, Signature(x.shape[1:], input_dtype, dtype, output.shape[1])


def _flagged(module: nn.Module) -> nn.Module:
    """In evaluation mode by its flags alone, with none of a layer's own `train` run."""
    for part in module.modules():
        part.training = False
    return module


def _evaluated(module: nn.Module) -> nn.Module:
    return module.eval()


def evaluation_switch(module: nn.Module, x: Tensor) -> Callable[[nn.Module], nn.Module]:
    """How to put a copy in evaluation mode, such that its outputs still follow its weights.

    LoRA's `eval()` folds the trainable weights into frozen ones, and ignores them from then on.
    """
    kinds = {type(part) for part in module.modules()}
    if all(kind.train is nn.Module.train and kind.eval is nn.Module.eval for kind in kinds):
        return _evaluated

    def outputs_once_moved(twin: nn.Module, then: Callable[[nn.Module], nn.Module]) -> Tensor:
        torch.default_generator.manual_seed(0)
        for parameter in filter(lambda p: p.requires_grad, twin.parameters()):
            parameter.add_(0.05 * torch.randn_like(parameter))
        return logits(then(twin)(x.clone()), len(x))

    with torch.no_grad(), torch.random.fork_rng([]):
        wanted = outputs_once_moved(copy.deepcopy(module), _evaluated)
        for switch in (_evaluated, _flagged):
            twin = switch(copy.deepcopy(module))
            twin(x.clone())  # it may keep what it derives on its first call
            found = outputs_once_moved(twin, lambda twin: twin)
            if (found - wanted).abs().max() <= 1e-3 * wanted.abs().max():
                return switch
    raise TeachingError(
        "In evaluation mode the module keeps something that it derived from its weights, so its "
        "scores would not follow its training. Derive that in forward(), on every call."
    )


def _copied(module: nn.Module) -> nn.Module:
    """`deepcopy` needs help with lazy buffers, and with weights that pruning or a norm derives."""
    unbuilt: list[Any] = [buffer for buffer in module.buffers() if is_lazy(buffer)]
    made = {id(buffer): type(buffer)(dtype=buffer.dtype) for buffer in unbuilt}
    for part in module.modules():
        derived = (v for v in vars(part).values() if isinstance(v, Tensor) and not v.is_leaf)
        made |= {id(value): value.detach().clone() for value in derived}
    try:
        return copy.deepcopy(module, made)
    except RuntimeError as error:
        raise TeachingError(f"The module cannot be copied: {error}") from error


def input_gain(module: nn.Module, x: Tensor) -> float:
    """What it multiplies its inputs' mean square by before any weight sees them; 0 for ids."""
    if embeds(module) or not x.is_floating_point():
        return 0.0
    module = copy.deepcopy(module).eval()
    seen: list[Any] = []
    for part in module.modules():
        if list(part.parameters(recurse=False)):
            part.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[:1]))
    with torch.no_grad():
        module(x.clone())
    whole = seen and isinstance(seen[0], Tensor) and seen[0].numel() == x.numel() and x.any()
    return float(seen[0].square().sum() / x.square().sum()) if whole else 1.0


def last_layer(module: nn.Module, x: Tensor) -> str | None:
    """The name of the last `nn.Linear` to be called, if it takes just one vector an example."""
    module = copy.deepcopy(module).eval()
    names, called = {part: name for name, part in module.named_modules()}, []
    for part in filter(lambda part: isinstance(part, nn.Linear), names):
        part.register_forward_pre_hook(lambda part, inputs: called.append((part, inputs)))
    with torch.no_grad():
        module(x.clone())
    part, inputs = called[-1] if called else (module, ())
    once = sum(other is part for other, _ in called) == 1
    return names[part] if once and inputs and inputs[0].shape[:-1] == (len(x),) else None


def behaviour(module: nn.Module, x: Tensor) -> Behaviour:
    module = copy.deepcopy(module)
    before = {name: (b, b._version, b.clone()) for name, b in module.named_buffers()}
    if any(getattr(part, "max_norm", None) and embeds(part) for part in module.modules()):
        raise TeachingError("An embedding's max_norm changes weights between updates. Unset it.")
    with torch.enable_grad(), torch.random.fork_rng([]):
        if not logits(copy.deepcopy(module)(x.clone()), len(x)).requires_grad:
            raise TeachingError(
                "The module's outputs do not depend on its trainable weights. If eval() has merged "
                "them into frozen ones, as LoRA's does, call .train() on it first."
            )
    with torch.no_grad(), torch.random.fork_rng([]):
        for parameter in module.parameters():  # a last layer of zeros would hide everything
            parameter.add_(0.05 * torch.randn_like(parameter))
        start, twin = torch.get_rng_state(), copy.deepcopy(module)
        first = logits(module(x.clone()), len(x))[0]
        random = not torch.equal(start, torch.get_rng_state())
        torch.set_rng_state(start)
        among_others = logits(twin(x[[0, *[-1] * (len(x) - 1)]]), len(x))[0]
    # Under stochastic depth, this one pass may have skipped a layer that keeps statistics.
    tracking = {
        buffer
        for part in module.modules()
        if part.training and getattr(part, "track_running_stats", False)
        for buffer in part.buffers()
    }
    changed = tuple(
        name
        for name, buffer in module.named_buffers()
        if buffer in tracking
        or buffer is not before[name][0]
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
