"""The pure core: N students, as arrays, on NumPy or torch. Shapes are given in `arrays.py`.

Seeds, sampling, checks and resets belong to `imt_gym.env`.
"""

from imt_gym.classroom.lesson import Lesson
from imt_gym.classroom.moment import AS_DRAWN, Moment, step
from imt_gym.classroom.probe import Probe
from imt_gym.classroom.state import State

__all__ = ["AS_DRAWN", "Lesson", "Moment", "Probe", "State", "step"]
