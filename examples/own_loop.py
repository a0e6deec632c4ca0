"""`TeacherLoader` in a plain training loop, on digits of which 30% are labelled wrongly.

For several processes: torchrun --standalone --nproc-per-node 2 examples/own_loop.py
"""

import os

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader

x, y = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x.astype("float32") / 16, y, random_state=0)
rng = np.random.default_rng(0)
y_train = (y_train + (rng.random(len(y_train)) < 0.3) * rng.integers(1, 10, len(y_train))) % 10
dataset = TensorDataset(torch.tensor(x_train), torch.tensor(y_train))

if distributed := "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")

for teacher in ("sgd", "ready:general"):  # "sgd" teaches the rows as they come
    torch.manual_seed(0)
    model: nn.Module = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    if distributed:
        model = nn.parallel.DistributedDataParallel(model)
    loader = TeacherLoader(model, dataset, steps=1500, teacher=teacher)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader))
    for inputs, labels in loader:
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        said = model(torch.tensor(x_test)).argmax(1).numpy()
    print(f"{teacher}: test accuracy {np.mean(said == y_test):.3f}")

if distributed:
    torch.distributed.destroy_process_group()
