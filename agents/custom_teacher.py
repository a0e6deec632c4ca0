"""A teacher to copy. It needs no base class and no registration:

    imt-gym evaluate agents/custom_teacher.py:MyTeacher

For one that learns, see examples/learning_teacher.py.
"""

import numpy as np
from numpy.typing import NDArray

from imt_gym import Spec, View


class MyTeacher:
    """Greedy, but for the weights that are furthest off, which need the most time to arrive."""

    features = ()  # it reads only the view, so no observation need be computed
    needs = ("weights", "target", "discrete")

    def __init__(self, spec: Spec, power: float = 2.0) -> None:
        self.power = power

    def act(self, observations: NDArray[np.float32], view: View) -> NDArray[np.intp]:
        """One action for each student. Every array here has one row for each."""
        displacement = view.weights - view.target
        direction = np.sign(displacement) * np.abs(displacement) ** self.power
        usefulness = view.project(direction)  # ⟨direction, g⟩ for each action
        return np.asarray(usefulness.argmax(axis=1))
