"""The built-in tasks whose student is a convolutional network."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from imt_gym.datasets.clusters import with_wrong_labels
from imt_gym.datasets.fashion import fashion_mnist
from imt_gym.datasets.task import Task

TARGET_WEIGHTS = Path(__file__).with_name("fashion_target.safetensors")
"""Written by benchmarks/train_target.py."""


class ChannelsLast(nn.Module):
    """On a CPU, convolutions and pooling are about twice as fast in this layout."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.clone(memory_format=torch.channels_last)


def small_cnn(width: int = 16, seed: int = 0) -> nn.Module:
    """Two blocks of convolution, BatchNorm and pooling, then two dense layers: 28 × 28 to 10."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        blocks = [
            layer
            for before, after in ((1, width), (width, 2 * width))
            for layer in (
                nn.Conv2d(before, after, 3, padding=1),
                nn.BatchNorm2d(after),
                nn.MaxPool2d(2),
                nn.ReLU(),
            )
        ]
        dense = nn.Linear(2 * width * 49, 4 * width), nn.ReLU(), nn.Linear(4 * width, 10)
        return nn.Sequential(ChannelsLast(), *blocks, nn.Flatten(), *dense)


def fashion_target() -> nn.Module:
    target = small_cnn(32)
    target.load_state_dict(safetensors.torch.load_file(TARGET_WEIGHTS))
    return target.eval()


def mnist_cnn(x: np.ndarray, y: np.ndarray, x_test: np.ndarray, y_test: np.ndarray) -> Task:
    x, x_test = (((a - 0.131) / 0.308).reshape(-1, 1, 28, 28) for a in (x, x_test))
    return Task.from_arrays(
        x, y, x_test, y_test, student=small_cnn(), lr=3e-3, horizon=500, batch_size=32
    )


@cache
def fashion_cnn(noisy: bool) -> Task:
    splits = fashion_mnist()
    (x, y), (x_val, y_val) = splits["train"], splits["val"]
    own: Any = {} if noisy else {"target_model": fashion_target()}
    y = with_wrong_labels(y, 0.3 * noisy, np.random.default_rng(0))
    return Task.from_arrays(
        x, y, *splits["test"], x_val=x_val, y_val=y_val, student=small_cnn(),
        lr=3e-3, horizon=2000, batch_size=32, **own,
    )  # fmt: skip
