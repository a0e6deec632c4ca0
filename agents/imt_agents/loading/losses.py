"""PyTorch's cross-entropy, with a weight for each example."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def two_or_more(logits: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """A single logit z is the two logits (0, z), which gives the binary loss exactly."""
    if logits.ndim > 1 and logits.shape[1:] != (1,):
        return logits, y
    z, y = logits.reshape(-1, 1), y.reshape(-1)
    logits = torch.cat((torch.zeros_like(z), z), 1)
    soft = y.is_floating_point() and bool((y % 1).any())
    return logits, torch.stack((1 - y, y), 1) if soft else y.long()


def weighted_loss(
    logits: Tensor,
    y: Tensor,
    each: Tensor | None,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
) -> Tensor:
    """A mean is divided by what PyTorch would divide by, whatever `each` is."""
    how = reduction if each is None else "none"
    losses = cross_entropy(logits, y, weight, None, ignore_index, None, how, label_smoothing)
    if each is None:
        return losses
    losses = losses * each.to(losses.device)
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses
    counted = y != ignore_index
    return losses.sum() / (counted if weight is None else weight[y * counted] * counted).sum()
