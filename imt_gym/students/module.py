"""Any `torch.nn.Module` as a student. It runs on views of the flat weights, not on copies."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import jvp, vjp, vmap

from imt_gym.arrays import Array, from_torch, is_tensor, tensor, to_numpy, within
from imt_gym.errors import TeachingError
from imt_gym.needs import NEEDS
from imt_gym.students.base import Carried, Properties
from imt_gym.students.inspection import (
    behaviour,
    evaluation_switch,
    input_gain,
    last_layer,
)
from imt_gym.students.losses import Loss
from imt_gym.students.model import ROWS_AT_ONCE, Model, WorkingCopy
from imt_gym.students.unrolling import unrollable
from imt_gym.torch_modes import outside_callers_modes

FEW_EXAMPLES = 8
"""Below this many for each student, `vmap` over the students beats a loop."""
OUTPUT_LIMIT = 1e15
"""The outputs of a module that has diverged stop here, so that its loss stays finite."""


class ModuleStudent:
    """Its weights are the trainable `parameters()`, in order.

    It learns in the mode that it was given in, and is otherwise run in evaluation mode.
    """

    kind = "module"

    def __init__(self, model: Model, loss: Loss) -> None:
        self.model, self.loss, signature = model, loss, model.signature
        trainable = [p for p in model.module.parameters() if p.requires_grad]
        self.size, self.dtype = sum(p.numel() for p in trainable), str(signature.dtype)[6:]
        if not self.size:
            raise TeachingError("A student module needs parameters that require gradients.")
        if signature.outputs != loss.outputs:
            raise TeachingError(
                f"The module has {signature.outputs} outputs, but these labels need {loss.outputs}."
            )
        self.behaviour = behaviour(model.module, model.sample)
        self.evaluating = evaluation_switch(model.module, model.sample)
        self.input_gain = input_gain(model.module, model.sample)
        self.last_layer = last_layer(model.module, model.sample)
        self._copies: dict[tuple[torch.device, bool], WorkingCopy] = {}

    @cached_property
    def properties(self) -> Properties:
        buffers, random, coupled = self.behaviour
        facts = {
            "separate_examples": not (buffers or coupled),
            "jacobians": not (buffers or coupled or random) and self._transforms(),
            "real_inputs": self.model.signature.input_dtype.is_floating_point,
            "last_layer": self.last_layer is not None,
        }
        last = self.model.module.get_submodule(self.last_layer or "")
        return Properties(
            frozenset(filter(facts.__getitem__, facts)),
            carried=self.start_carried,
            last_inputs=getattr(last, "in_features", 0),
            fresh_start=self.fresh_start,
        )

    def start(self) -> np.ndarray:
        return _flat(self.model.module)

    def fresh_start(self, seed: int) -> np.ndarray:
        """After every layer's own `reset_parameters`."""
        module = copy.deepcopy(self.model.module)
        with _seeded(seed, torch.device("cpu")):
            for part in module.modules():
                getattr(part, "reset_parameters", lambda: None)()
        return _flat(module)

    def start_carried(self, keys: np.ndarray) -> Carried:
        """The buffers that training changes, flat, (Q, N); and the seeds of dropout, (N,)."""
        flat = [to_numpy(self.model.module.get_buffer(n)).ravel() for n in self.behaviour.buffers]
        buffers = np.concatenate([np.zeros(0), *flat]).astype(self.dtype)
        return np.repeat(buffers[:, None], len(keys), 1), keys.copy()

    def named_buffers(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Buffers (N, Q) by their names in the module, with the student first."""
        named, start = {}, 0
        for name in self.behaviour.buffers:
            like = to_numpy(self.model.module.get_buffer(name))
            named[name] = (
                flat[:, start : (start := start + like.size)]
                .reshape(-1, *like.shape)
                .astype(like.dtype)
            )
        return named

    def forward(
        self, weights: Array, x: Array, carried: Carried = (), training: bool = False
    ) -> ModuleForward:
        return ModuleForward(
            self, weights, x, carried or self.start_carried(np.zeros(1, int)), training
        )

    def working_copy(self, device: torch.device, training: bool) -> WorkingCopy:
        if (device, training) not in self._copies:
            module = copy.deepcopy(self.model.module).to(device)
            made = WorkingCopy(
                module if training else self.evaluating(module),
                self.behaviour.buffers,
                self.model.signature,
            )
            self._copies[device, training] = made
        return self._copies[device, training]

    def _transforms(self) -> bool:
        """Whether `vmap` and forward-mode derivatives work on it. They do not on an LSTM."""
        working, x = self.working_copy(torch.device("cpu"), False), self.model.sample[:2].flatten(1)
        weights = torch.tensor(self.start())[None]

        def call(w: Tensor) -> Tensor:
            return working.call(working.pieces(w), x)

        try:
            with warnings.catch_warnings(action="ignore"):
                outputs, *_ = vmap(lambda w: jvp(call, (w,), (w,)))(weights)
                vmap(lambda w, r: vjp(call, w)[1](r))(weights, outputs)
        except Exception:  # torch has many ways to say that it cannot
            return False
        return True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copies": {}}


class ModuleForward:
    """With `training`, it keeps the graph, so that an observation and a step share one pass."""

    @outside_callers_modes
    def __init__(
        self, student: ModuleStudent, weights: Array, x: Array, carried: Carried, training: bool
    ) -> None:
        self.student, self.weights, self.x, self.carried = student, weights, x, carried
        self.inputs = [tensor(weights).T, tensor(x).swapaxes(0, 2)]
        self.count = max(map(len, self.inputs))
        self.working = student.working_copy(self.inputs[0].device, training)
        self.jacobians = "jacobians" in student.properties.provides
        self.graphs: list[tuple[Tensor, list[Tensor]]] = []
        self.buffers: list[Tensor] = []
        self.unrolled = torch.is_grad_enabled() and any(part.requires_grad for part in self.inputs)
        if self.jacobians and x.shape[1] < FEW_EXAMPLES and self.count > 2:
            outputs = self._vectorised(self._call)
        else:
            graph = training or self.unrolled
            each = [self._one_student(i, graph, training) for i in range(self.count)]
            outputs = self._returned(torch.stack(each))
        self.outputs = within(outputs, OUTPUT_LIMIT)

    def carry(self) -> Carried:
        """What the students carry on once this pass has taught them."""
        buffers, seeds = self.carried
        return self._returned(torch.stack(self.buffers)) if self.buffers else buffers, seeds + 1

    @outside_callers_modes
    def gradient(self, residual: Array) -> Array:
        by_student = tensor(residual).swapaxes(0, 2)
        if self.jacobians and not self.graphs:
            return self._vectorised(self._gradient, residual)
        if not self.graphs:
            for student in range(self.count):
                self._one_student(student, True, False)
        pieces, again = [], self.unrolled or by_student.requires_grad
        for (outputs, leaves), r in zip(self.graphs, by_student, strict=True):
            r = r.sum(0, keepdim=True) if len(outputs) == 1 else r
            parts = torch.autograd.grad(
                outputs, leaves, r, retain_graph=True, create_graph=again, materialize_grads=True
            )
            pieces += [part.to_dense().reshape(-1) for part in parts]
        return self._returned(torch.cat(pieces).view(self.count, -1))

    @outside_callers_modes
    def last_inputs(self) -> Array:
        """From a pass of their own, without gradients."""
        layer, seen = self.working.module.get_submodule(self.student.last_layer or ""), []
        with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach())):
            for student in range(self.count):
                self._one_student(student, False, False)
        return self._returned(torch.cat(seen).view(self.count, self.x.shape[1], -1))

    def tangent(self, direction: Array) -> Array:
        def tangent(w: Tensor, x: Tensor, v: Tensor) -> Tensor:
            return jvp(lambda u: self._call(u, x), (w,), (v,))[1]

        return self._vectorised(tangent, direction)

    def sq_norm(self, residual: Array, scale: Array | None = None) -> Array:
        def sq_norms(w: Tensor, x: Tensor, r: Tensor, s: Tensor | float = 1.0) -> Tensor:
            def one(xi: Tensor, ri: Tensor) -> Tensor:
                return (s * self._gradient(w, xi[None], ri[None])).square().sum()

            # In chunks, so that memory stays a small multiple of the weights.
            return vmap(one, chunk_size=16)(x.expand(len(r), -1), r)

        return self._vectorised(sq_norms, residual, *([] if scale is None else [scale]))

    def _one_student(self, student: int, graph: bool, training: bool) -> Tensor:
        working, (buffers, seeds) = self.working, self.carried
        w, x = (part[student % len(part)] for part in self.inputs)
        w, x = (w, x) if self.unrolled else (w.detach(), x.detach())
        pieces = working.pieces(w)
        if len(buffers):
            working.set_buffers(tensor(buffers[:, student % len(seeds)]).to(w.device))
        seed = int(seeds[student % len(seeds)]) if self.student.behaviour.random else None
        with _seeded(seed, w.device), torch.set_grad_enabled(graph):
            if not graph:
                return torch.cat(
                    [
                        working.call(pieces, rows)
                        for rows in x.tensor_split(-(-len(x) // ROWS_AT_ONCE))
                    ]
                )
            leaves = pieces if w.requires_grad else [p.detach().requires_grad_() for p in pieces]
            with unrollable() if self.unrolled else nullcontext():
                self.graphs.append((working.call(leaves, x), leaves))
        if training and len(buffers):
            kept = working.get_buffers()
            self.buffers.append(kept if self.unrolled else kept.detach())
        outputs = self.graphs[-1][0]
        return outputs if self.unrolled else outputs.detach()

    def _call(self, w: Tensor, x: Tensor) -> Tensor:
        return self.working.call(self.working.pieces(w), x)

    def _gradient(self, w: Tensor, x: Tensor, r: Tensor) -> Tensor:
        pull_back = vjp(lambda u: self._call(u, x), w)[1]
        return pull_back(r.sum(0, keepdim=True) if len(x) == 1 else r)[0]

    @outside_callers_modes
    def _vectorised(self, function: Callable[..., Tensor], *more: Array) -> Array:
        """Map `function` over the last axis of the weights, the inputs and `more`."""
        if not self.jacobians:
            raise TeachingError(f"A product with the gradient needs {NEEDS['jacobians']}.")
        tensors = [*self.inputs, *(tensor(part).swapaxes(0, -1) for part in more)]
        count = max(map(len, tensors))
        return self._returned(vmap(function)(*(t.expand(count, *t.shape[1:]) for t in tensors)))

    def _returned(self, by_student: Tensor) -> Array:
        result = by_student.swapaxes(0, -1)
        return from_torch(result) if is_tensor(self.weights) else to_numpy(result)


def _flat(module: nn.Module) -> np.ndarray:
    return to_numpy(torch.cat([p.reshape(-1) for p in module.parameters() if p.requires_grad]))


@contextmanager
def _seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Run on a student's own random stream, and leave torch's as it was."""
    if seed is None:
        yield
        return
    on_gpu = device.type == "cuda"
    generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(state)
