"""Any `torch.nn.Module` as a student, batched over students with `torch.func`."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.func import functional_call, jvp, vjp, vmap

from imt_gym.arrays import Array, tensor, to_numpy
from imt_gym.errors import TeachingError
from imt_gym.students.losses import loss_for


def count_outputs(module: torch.nn.Module, features: int) -> int:
    module = copy.deepcopy(module).cpu().eval()
    dtype = next((p.dtype for p in module.parameters()), torch.float32)
    try:
        return int(module(torch.zeros(2, features, dtype=dtype)).numel()) // 2
    except RuntimeError as error:
        raise TeachingError(f"The module cannot take {features} features: {error}") from error


class ModuleStudent:
    """The module maps (batch, features) to logits or a number; weights follow `parameters()`.

    It is copied and put in evaluation mode, since a step must depend on the weights alone.
    """

    kind = "module"

    def __init__(self, module: torch.nn.Module, features: int, classes: int) -> None:
        self.module = copy.deepcopy(module).cpu().eval()
        self.shapes = {name: p.shape for name, p in self.module.named_parameters()}
        if not self.shapes or not all(p.requires_grad for p in self.module.parameters()):
            raise TeachingError(
                "A student module needs parameters, all trainable. Make frozen ones buffers."
            )
        dtype = next(self.module.parameters()).dtype
        self.dtype = str(dtype).removeprefix("torch.")
        if self.dtype not in ("float32", "float64"):
            raise TeachingError(f"The module is in {self.dtype}. Call .float() on it first.")
        self.size = sum(shape.numel() for shape in self.shapes.values())
        outputs = count_outputs(self.module, features)
        self.loss = loss_for(classes, outputs)
        if outputs != self.loss.outputs:
            raise TeachingError(
                f"The module has {outputs} outputs, but these labels need {self.loss.outputs}."
            )

    def start(self) -> Array:
        return to_numpy(torch.nn.utils.parameters_to_vector(self.module.parameters()))

    def forward(self, weights: Array, x: Array) -> "ModuleForward":
        return ModuleForward(self, weights, x)

    def call(self, weights: Tensor, x: Tensor) -> Tensor:
        """One student's outputs: (P,) and (C, D) to (C, K)."""
        pieces = torch.split(weights, [shape.numel() for shape in self.shapes.values()])
        state = {name: buffer.to(x.device) for name, buffer in self.module.named_buffers()}
        for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True):
            state[name] = piece.reshape(shape)
        outputs: Tensor = functional_call(self.module, state, (x,))
        return outputs.reshape(len(x), -1)


class ModuleForward:
    def __init__(self, student: ModuleStudent, weights: Array, x: Array) -> None:
        self.call, self.weights, self.x = student.call, weights, x
        self.outputs = self._per_student(student.call)

    def tangent(self, direction: Array) -> Array:
        def tangent(w: Tensor, x: Tensor, v: Tensor) -> Tensor:
            return jvp(lambda u: self.call(u, x), (w,), (v,))[1]

        return self._per_student(tangent, direction)

    def gradient(self, residual: Array) -> Array:
        return self._per_student(self._gradient, residual)

    def sq_norm(self, residual: Array, scale: Array | None = None) -> Array:
        def sq_norms(w: Tensor, x: Tensor, r: Tensor, s: Tensor | float = 1.0) -> Tensor:
            def one(xi: Tensor, ri: Tensor) -> Tensor:
                return (s * self._gradient(w, xi[None], ri[None])).square().sum()

            # In chunks, so that memory stays a small multiple of the weights.
            return vmap(one, chunk_size=16)(x.expand(len(r), -1), r)

        return self._per_student(sq_norms, residual, *([] if scale is None else [scale]))

    def _gradient(self, w: Tensor, x: Tensor, r: Tensor) -> Tensor:
        pull_back = vjp(lambda u: self.call(u, x), w)[1]
        return pull_back(r.sum(0, keepdim=True) if len(x) == 1 else r)[0]

    def _per_student(self, function: Callable[..., Tensor], *more: Array) -> Array:
        """Map `function` over the last axis of the weights, the inputs and `more`."""
        tensors = [tensor(a).swapaxes(0, -1) for a in (self.weights, self.x, *more)]
        count = max(len(part) for part in tensors)
        tensors = [part.expand(count, *part.shape[1:]) for part in tensors]
        result = vmap(function)(*tensors).swapaxes(0, -1)
        return result if isinstance(self.weights, Tensor) else to_numpy(result)
