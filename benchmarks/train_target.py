"""Trains FashionCnn's target: its student at twice the width, by 4,000 updates of 64.

python benchmarks/train_target.py
"""

import safetensors.torch
import torch
from torch.nn.functional import cross_entropy

from imt_gym.datasets.fashion import fashion_mnist
from imt_gym.datasets.images import TARGET_WEIGHTS, small_cnn

UPDATES, BATCH = 4000, 64

if __name__ == "__main__":
    torch.manual_seed(0)
    splits = {name: [*map(torch.tensor, split)] for name, split in fashion_mnist().items()}
    (x, y), model = splits["train"], small_cnn(32)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 3e-3, UPDATES, pct_start=0.05, cycle_momentum=False
    )
    passes = torch.cat([torch.randperm(len(x)) for _ in range(UPDATES * BATCH // len(x) + 1)])
    for rows in passes[: UPDATES * BATCH].view(UPDATES, BATCH):
        optimizer.zero_grad()
        torch.autograd.backward(cross_entropy(model(x[rows]), y[rows]))
        optimizer.step()
        schedule.step()
    halved = {k: v.half() if v.is_floating_point() else v for k, v in model.state_dict().items()}
    safetensors.torch.save_file({k: v.contiguous() for k, v in halved.items()}, TARGET_WEIGHTS)
    model.load_state_dict(halved)
    with torch.no_grad():
        x, y = splits["test"]
        guesses = torch.cat([model.eval()(rows).argmax(1) for rows in torch.split(x, 256)])
    print(f"test accuracy {(guesses == y).float().mean():.4f}")
