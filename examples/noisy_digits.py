"""The data and network of the loader's examples: digits, with 30% of wrong training labels."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import TensorDataset

x, y = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x.astype("float32") / 16, y, random_state=0)


def training_set() -> TensorDataset:
    rng = np.random.default_rng(0)
    shift = (rng.random(len(y_train)) < 0.3) * rng.integers(1, 10, len(y_train))
    return TensorDataset(torch.tensor(x_train), torch.tensor((y_train + shift) % 10))


def network() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))


@torch.no_grad()
def accuracy(model: nn.Module) -> float:
    return float(np.mean(model.cpu()(torch.tensor(x_test)).argmax(1).numpy() == y_test))
