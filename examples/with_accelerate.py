"""`TeacherLoader` under Accelerate (pip install accelerate), with gradient accumulation.

python examples/with_accelerate.py [CHECKPOINT], or `accelerate launch` for several processes
"""

import sys

import accelerate
import torch
from noisy_digits import accuracy, network, training_set

from imt_agents import TeacherLoader

EPOCHS = 10

accelerator = accelerate.Accelerator(gradient_accumulation_steps=2)
model = network()
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 0.01))
# The loader shares the rows out among processes by itself, so it is not prepared.
loader = TeacherLoader(training_set(), batch_size=16, epochs=EPOCHS)
own_file, step = f"loader-{accelerator.process_index}.pt", 0

if sys.argv[1:]:
    accelerator.load_state(sys.argv[1])
    loader.load_state_dict(state := torch.load(f"{sys.argv[1]}/{own_file}"))
    step = state["step"]

for _ in range(step // len(loader), EPOCHS):
    for batch in loader:  # after a resume, the rest of the epoch
        x, y = (part.to(accelerator.device) for part in batch)
        with accelerator.accumulate(model):
            accelerator.backward(loader.loss(model(x), y))
            optimizer.step()
            optimizer.zero_grad()
        if (step := step + 1) % 200 == 0:
            folder = accelerator.save_state(f"checkpoints/{step}")
            torch.save(loader.state_dict(), f"{folder}/{own_file}")

print(f"test accuracy {accuracy(accelerator.unwrap_model(model)):.3f}")
