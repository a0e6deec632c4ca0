"""Episodes around the pure core, behind Gymnasium's and Stable-Baselines3's interfaces."""

from imt_gym.env.single import TeachingEnv

__all__ = ["TeachingEnv"]
