"""Planning for unconstrained inputs.

One such step can go anywhere, so the costate says little, and good teaching zigzags from step to
step, which no schedule of aims can express. The plan is a feedback policy, fitted by unrolling.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from imt_agents.seeds import Purpose, first_seed
from imt_agents.teachers.common.simulation import cost, own_goal, unroll
from imt_agents.teachers.greedy.teacher import best_action
from imt_gym import Spec, View
from imt_gym.arrays import Array
from imt_gym.capabilities.constraints import Free
from imt_gym.classroom import Lesson, Moment
from imt_gym.env.episodes import Episodes

TRIAL_STUDENTS = 8


def has_free_inputs(lesson: Lesson) -> bool:
    free = isinstance(lesson.capability.inputs, Free) and lesson.capability.labels is None
    return free and "classes" in lesson.provides


class FreeInputs:
    def __init__(self, spec: Spec) -> None:
        from imt_agents.teachers.unrolled.teacher import Unrolled  # it loads torch

        self.lesson, self.seed = spec.lesson, first_seed(Purpose.PLANNING, spec.seed)
        self.learner = Unrolled(spec, policy="guided", updates=150, learning_rate=0.01)
        self.act = self.learner.act

    def succeeds(self, view: View) -> bool:
        return self._beats_greedy

    @cached_property
    def _beats_greedy(self) -> bool:
        self.learner.fit(self.seed, self.learner.default_steps, lambda steps, **scalars: None)
        greedy = self._cost(lambda moment: best_action(moment, own_goal(moment)))
        return self._cost(self.learner.policy) < greedy

    def _cost(self, policy: Callable[[Moment], Array]) -> float:
        lesson, seeds = self.lesson, self.seed + 2**27 + np.arange(TRIAL_STUDENTS)
        episodes = Episodes(lesson.data.tasks, lesson, TRIAL_STUDENTS)
        episodes.reset(seeds)
        path = unroll(lesson, episodes.moment.state, seeds, policy, lesson.steps)
        costs = [cost(after).mean() for _, after in path]
        return float(costs[-1] if lesson.objective == "final" else sum(costs))
