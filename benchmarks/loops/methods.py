"""Every method by name, with the values tried for its own setting."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader
from loops import peers
from loops.training import BATCH, Run, plain


class Method(NamedTuple):
    losses: Callable[..., Iterator[Tensor]]
    settings: tuple[Any, ...] = (None,)


def taught(
    model: nn.Module, run: Run, _: None, teacher: str = "ready:general", given: str = ""
) -> Iterator[Tensor]:
    problem = run.problem
    offered = {"reference": problem.reference, "validation": TensorDataset(*problem.validation)}
    extra: Any = {given: offered[given]} if given else {}
    data = TensorDataset(*problem.train)
    loader = TeacherLoader(model, data, run.updates, BATCH, teacher, seed=run.seed, **extra)
    vars(model)["report"] = loader.report
    for x, y in loader:
        yield cross_entropy(model(x), y)


def _helped(suffix: str, given: str) -> dict[str, Method]:
    return {
        f"teacher{suffix}": Method(partial(taught, given=given)),
        f"untrained teacher{suffix}": Method(partial(taught, teacher="es", given=given)),
        f"RHO-LOSS{suffix}": Method(partial(peers.rho_loss, given=given), (128, 64)),
        f"distillation{suffix}": Method(partial(peers.distillation, given=given), (4.0, 1.0)),
    }


METHODS = {
    "plain": Method(plain, (0.0,)),
    "label smoothing": Method(plain, (0.1, 0.3)),
    "mixup": Method(peers.mixup, (0.2, 1.0)),
    "selective backprop": Method(peers.selective_backprop, (1.0, 2.0)),
    "InfoBatch": Method(peers.infobatch, (0.5, 0.75)),
    "cleanlab": Method(peers.cleanlab, ("prune_by_noise_rate", "confident_learning")),
    **_helped("", ""),
    **_helped(" + reference", "reference"),
    **_helped(" + validation", "validation"),
}
