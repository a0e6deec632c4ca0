"""Observations: named groups of features, each a function of the moment."""

from imt_gym.observations.columns import Layout, feature_names, layout, observation_space, width
from imt_gym.observations.groups import FEATURES, default_features, in_output_space, observe

__all__ = [
    "FEATURES",
    "Layout",
    "default_features",
    "feature_names",
    "in_output_space",
    "layout",
    "observation_space",
    "observe",
    "width",
]
