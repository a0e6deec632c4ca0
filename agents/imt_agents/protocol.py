"""What a teacher is. It needs no base class: any object with these methods will do."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from imt_agents.make_env import MakeEnv
from imt_gym import View
from imt_gym.arrays import Array
from imt_gym.env.episodes import Episodes


@runtime_checkable
class Teacher(Protocol):
    """Built as `Teacher(spec, **settings)`. Besides `act` it may have:

    - `features`: the observation groups that it reads; `()` for none.
    - `needs`: keys of `imt_gym.needs.NEEDS`; an environment that lacks one is refused.
    - `capabilities`: the only ones that it can teach with.
    - `reset(mask)`: called as episodes begin, with one flag for each student.
    """

    def act(self, observations: Array, view: View) -> Any:
        """One action for each row of `observations`, for any number of rows."""


class Report(Protocol):
    def __call__(self, steps: int, **scalars: float) -> None:
        """Say how many environment steps this call of `learn` has taken, and log any scalars.

        The teacher may be evaluated and saved before this returns.
        """


@runtime_checkable
class Learner(Teacher, Protocol):
    """It may also have:

    - `default_steps`: its training budget when the user names none.
    - `keeps_last`: True if the checkpoint to keep is the last, not the one with the best return.
    - `pictures()`: a dict of RGB arrays to show in TensorBoard.
    """

    def learn(self, make_env: MakeEnv, steps: int, report: Report) -> None: ...


@runtime_checkable
class Saveable(Protocol):
    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


def next_actions(teacher: Teacher, episodes: Episodes) -> Any:
    """The teacher's actions for the next step."""
    if episodes.clock == 0 and hasattr(teacher, "reset"):
        teacher.reset(np.ones(episodes.students, bool))
    return teacher.act(episodes.observe(), episodes.view())
