"""Gymnasium environments for iterative machine teaching. Importing this registers them."""

from imt_gym.batch import Batch
from imt_gym.classroom import AS_DRAWN
from imt_gym.datasets.task import Task
from imt_gym.errors import TeachingError
from imt_gym.registry import ENVIRONMENTS, make_sb3_env, register
from imt_gym.view import Spec, View

__all__ = [
    "AS_DRAWN",
    "ENVIRONMENTS",
    "Batch",
    "Spec",
    "Task",
    "TeachingError",
    "View",
    "make_sb3_env",
]

register()
