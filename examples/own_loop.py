"""`TeacherLoader` in a plain training loop, on digits of which 30% are labelled wrongly.

It saves a checkpoint after each epoch, and goes on from there when it is run again. For several
processes: torchrun --standalone --nproc-per-node 2 examples/own_loop.py
"""

import os
from pathlib import Path
from typing import Any

import torch
from noisy_digits import accuracy, network, training_set
from torch import nn

from imt_agents import TeacherLoader

EPOCHS = 20

if distributed := "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
model: nn.Module = nn.parallel.DistributedDataParallel(network()) if distributed else network()
loader = TeacherLoader(training_set(), batch_size=32, epochs=EPOCHS)
optimizer = torch.optim.Adam(model.parameters(), 0.003)

# Each process remembers its own rows, so each has a file of its own.
checkpoint, first = Path(f"checkpoint-{os.environ.get('RANK', 0)}.pt"), 0
parts: list[Any] = [model, optimizer, loader]
if checkpoint.exists():
    first, *states = torch.load(checkpoint)
    for part, state in zip(parts, states, strict=True):
        part.load_state_dict(state)

for epoch in range(first, int(os.environ.get("STOP_AFTER", EPOCHS))):
    for x, y in loader:
        loss = loader.loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.save([epoch + 1, *(part.state_dict() for part in parts)], checkpoint)

print(loader.report().nlargest(5, "suspicion"))
print(f"test accuracy {accuracy(model):.3f}")
if distributed:
    torch.distributed.destroy_process_group()
