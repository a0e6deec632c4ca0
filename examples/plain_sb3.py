"""Stable-Baselines3 with no help from imt_agents, except to score the result."""

from stable_baselines3 import PPO

import imt_gym
from imt_agents import evaluate

ENV = "IMT/Mixup-MoonsShort-v0"

# gym.make(ENV) would work too. Many students at once are far faster, and the dense reward helps.
students = imt_gym.make_sb3_env(ENV, num_envs=64, reward="progress", stagger=True)
model = PPO(
    "MlpPolicy", students, n_steps=32, batch_size=512, n_epochs=3, learning_rate=2e-3, seed=0
)
model.learn(60_000)

print(f"PPO {evaluate(model, ENV).mean_dist:.3f}")
print(f"SGD {evaluate('sgd', ENV).mean_dist:.3f}")
