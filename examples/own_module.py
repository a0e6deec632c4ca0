"""Teaching a torch.nn.Module of your own: here, a small convolutional network on 8 × 8 digits."""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from imt_agents import evaluate
from imt_gym import Task

torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.Unflatten(1, (1, 8, 8)),
    torch.nn.Conv2d(1, 4, 3),
    torch.nn.Tanh(),
    torch.nn.Flatten(),
    torch.nn.Linear(4 * 6 * 6, 10),
)
x_train, x_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

# The module's weights are w0, and w* is trained from there.
task = Task.from_arrays(x_train, y_train, x_test, y_test, student=network, lr=0.03, horizon=200)

for teacher in ("greedy", "sgd"):
    result = evaluate(teacher, "IMT/Select-v0", episodes=4, env_kwargs={"task": task})
    print(f"{teacher} {result.mean_dist:.3f}")
