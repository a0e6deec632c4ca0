"""A copy of the user's model, trained on a clean validation set."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from imt_agents.loading import batches, running
from imt_agents.loading.passes import Passes
from imt_agents.seeds import seeded
from imt_gym.students.optimizers import SCHEDULES

RATES, TRIAL_UPDATES, MOST_PASSES = (3e-5, 3e-4, 3e-3), 20, 10


class Loop(NamedTuple):
    """What is known of the user's training loop."""

    model: nn.Module
    call: running.Call
    steps: int
    batch_size: int
    seed: int
    loading: dict[str, Any]


def trained_copy(loop: Loop, validation: Any) -> nn.Module:
    """For a quarter of the steps at most. Trials set Adam's rate, as the user's is unknown."""
    model, call, budget, batch_size, seed, loading = loop
    size, device = min(batch_size, len(validation)), running.device_of(model)
    passes = Passes(range(len(validation)), size, size, 0, seed)

    def fit(rate: float, steps: int) -> tuple[nn.Module, float]:
        proxy, losses = copy.deepcopy(running.unwrapped(model)), []
        optimizer = torch.optim.Adam(proxy.parameters())
        drawn = batches.drawn(validation, passes.draws(range(steps)), seed, **loading)
        for step, batch in enumerate(drawn):
            logits = running.run("model", proxy, batches.moved(batch, device), call).float()
            labels = torch.tensor(batches.labels_of(batch, logits.shape[1])).to(logits)
            loss = nn.functional.cross_entropy(logits, labels)
            optimizer.param_groups[0]["lr"] = rate * SCHEDULES["cosine"](step, steps)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.item())
        proxy.zero_grad()
        return proxy, np.nan_to_num(np.mean(losses[steps // 2 :]), nan=np.inf)

    with seeded(seed), torch.enable_grad():
        rate = min(RATES, key=lambda rate: fit(rate, TRIAL_UPDATES)[1])
        return fit(rate, max(min(budget // 4, MOST_PASSES * len(validation) // size), 1))[0]
