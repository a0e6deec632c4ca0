"""A hand-written loop over the vector environment: the thesis's state, and a rule of thumb."""

import gymnasium as gym
import numpy as np

import imt_gym

envs = gym.make_vec("IMT/Select-Moons-v0", num_envs=1000, features=("inner_products",))

for name in ("most useful", "SGD"):
    observations, _ = envs.reset(seed=0)  # the same seed gives both the same examples
    returns, done = np.zeros(1000), np.zeros(1000, bool)
    while not done.all():
        actions = imt_gym.AS_DRAWN if name == "SGD" else observations.argmax(axis=1)
        observations, rewards, done, _, _ = envs.step(actions)
        returns += rewards
    print(f"{name} {-returns.mean() / 1000:.3f}")
