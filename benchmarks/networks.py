"""`TeacherLoader` against plain training, in an ordinary loop. docs/loader.md holds the output.

python benchmarks/networks.py [fashion] [harm] [--teacher NAME_OR_FOLDER] [--seeds N]
"""

import argparse
import itertools
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from common import show
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

from imt_agents import TeacherLoader
from imt_gym.datasets import load_tasks
from imt_gym.datasets.clusters import with_wrong_labels
from imt_gym.datasets.images import small_cnn

Loader = Callable[[nn.Module], Iterable[Any]]


def plain(data: TensorDataset, steps: int) -> Loader:
    return lambda _: DataLoader(data, 32, sampler=RandomSampler(data, num_samples=32 * steps))


def taught(data: TensorDataset, steps: int, teacher: str, seed: int) -> Loader:
    return lambda model: TeacherLoader(model, data, steps, teacher=teacher, seed=seed)


def fit(
    model: nn.Module, loader: Loader, optimizer: torch.optim.Optimizer, test: tuple[Tensor, Tensor]
) -> tuple[float, float, Any]:
    """The test accuracy, the CPU seconds with set-up, and the loader."""
    start = time.process_time()
    batches: Any = loader(model)
    steps, rise = len(batches), max(len(batches) // 20, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda t: min((t + 1) / rise, (1 + math.cos(math.pi * t / steps)) / 2)
    )
    for x, y in batches:
        optimizer.zero_grad()
        torch.autograd.backward(cross_entropy(model(x), y))
        optimizer.step()
        schedule.step()
    seconds = time.process_time() - start
    with torch.no_grad():
        said = torch.cat([model.eval()(x).argmax(1) for x in torch.split(test[0], 256)])
    return 100 * float((said == test[1]).float().mean()), seconds, batches


def fashion(teacher: str, seeds: int) -> None:
    rows = [["labels", "training", "updates", "test accuracy", "CPU seconds", "AUC"]]
    (clean,), (noisy,) = load_tasks("FashionCnn"), load_tasks("NoisyFashionCnn")
    test = torch.tensor(clean.x_test), torch.tensor(clean.y_test)
    for labels, task in (("30% wrong", noisy), ("clean", clean)):
        data = TensorDataset(torch.tensor(task.x_train), torch.tensor(task.y_train))
        wrong = task.y_train != clean.y_train
        for name, steps in ((teacher, 2000), ("plain", 2000), ("plain", 6000)):
            found = []
            for seed in range(seeds):
                model = small_cnn()
                torch.manual_seed(seed)
                for layer in model.modules():
                    getattr(layer, "reset_parameters", lambda: None)()
                loader = plain(data, steps) if name == "plain" else taught(data, steps, name, seed)
                optimizer = torch.optim.Adam(model.parameters(), 0.003)
                accuracy, seconds, used = fit(model, loader, optimizer, test)
                audited = name != "plain" and wrong.any()
                auc = roc_auc_score(wrong, used.report().suspicion.fillna(0)) if audited else 0
                found.append((accuracy, seconds, auc))
            accuracy, seconds, auc = np.mean(found, 0)
            figures = f"{accuracy:.1f}", f"{seconds:.0f}", f"{auc:.3f}" * bool(auc)
            rows.append([labels, name, f"{steps:,}", *figures])
            print(*rows[-1], flush=True)
    show(f"Fashion-MNIST, the mean of {seeds} seed(s)", rows)


def harm(teacher: str, seeds: int) -> None:
    """On digits, with the rate at which plain training does best on a validation split."""
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    x, y = torch.tensor(x[order] / 16, dtype=torch.float32), y[order]
    validation, test = ((x[p], torch.tensor(y[p])) for p in (slice(1000, 1200), slice(1200, None)))
    optimizers: dict[str, Any] = {
        "Adam": (torch.optim.Adam, {}, (0.003, 0.01, 0.03)),
        "momentum": (torch.optim.SGD, {"momentum": 0.9}, (0.01, 0.03, 0.1, 0.3)),
    }

    def accuracy(loader: Loader, name: str, lr: float, seed: int, split: Any) -> float:
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 10))
        kind, options, _ = optimizers[name]
        return fit(model, loader, kind(model.parameters(), lr, **options), split)[0]

    rows = [["labels", "optimiser", "125 updates", "250", "500"]]
    for labels, name in itertools.product(("clean", "uniform", "pairwise"), optimizers):
        share, rng = 0.3 * (labels != "clean"), np.random.default_rng(0)
        given = with_wrong_labels(y[:500], share, rng, labels == "pairwise")
        data = TensorDataset(x[:500], torch.tensor(given))
        rows.append([labels, name])
        for steps in (125, 250, 500):
            usual, rates = plain(data, steps), optimizers[name][2]
            lr = rates[np.argmax([accuracy(usual, name, lr, 99, validation) for lr in rates])]
            gaps = [
                accuracy(taught(data, steps, teacher, seed), name, lr, seed, test)
                - accuracy(usual, name, lr, seed, test)
                for seed in range(seeds)
            ]
            rows[-1].append(f"{np.mean(gaps):+.1f}")
    show(f"500 digits: test accuracy less plain training's, the mean of {seeds} seeds", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["fashion", "harm"])
    parser.add_argument("--teacher", default="ready:general")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for section in arguments.sections:
        {"fashion": fashion, "harm": harm}[section](arguments.teacher, arguments.seeds)
