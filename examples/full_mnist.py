"""All 70,000 MNIST images (LeCun et al. 1998) as a task file. It downloads them from OpenML.

Afterwards: imt-gym evaluate greedy --env IMT/Select-v0 --task mnist.npz
"""

from sklearn.datasets import fetch_openml

from imt_agents import evaluate
from imt_gym import Task

x, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
x, cut = x / 255, len(x) * 6 // 7  # the usual split

# Pixels are already on one scale, and standardising would blow up those that are rarely lit.
task = Task.from_arrays(x[:cut], y[:cut], x[cut:], y[cut:], student="mlp", standardize=False)
task.save("mnist.npz")

for teacher in ("greedy", "sgd"):
    result = evaluate(teacher, "IMT/Select-v0", episodes=2, env_kwargs={"task": "mnist.npz"})
    print(f"{teacher} {result.mean_dist:.3f}")
