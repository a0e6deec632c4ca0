"""Any target can be taught, not only the optimum. A student who screens examples resists it.

The target here is the optimum with its sign flipped, so it gets nearly every example wrong.
"""

import dataclasses

from imt_agents import evaluate
from imt_gym.datasets import load_tasks

(moons,) = load_tasks("MoonsShort")
poisoned = dataclasses.replace(moons, w0=moons.w_star, w_star=-moons.w_star, horizon=300)

# screen=0.9 rejects an input further from its class's mean than 90% of the real data is.
for name, screen in (("obedient", None), ("screening", 0.9)):
    options = {"task": poisoned, "screen": screen}
    result = evaluate("greedy", "IMT/Label-v0", env_kwargs=options)
    print(f"{name} student: test accuracy {result.test_accuracy[:, -1].mean():.3f}")
