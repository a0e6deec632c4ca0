"""Planning for unconstrained inputs.

One such step can go anywhere, so the costate says little, and good teaching zigzags from step to
step, which no schedule of aims can express. The plan is a feedback policy, fitted by unrolling.
"""

from collections.abc import Callable

import numpy as np

from imt_agents.greedy import best_action
from imt_agents.seeds import Purpose, first_seed
from imt_agents.simulation import Simulation, cost, own_aim
from imt_gym import Batch, Spec, View
from imt_gym.arrays import Array, lazy
from imt_gym.classroom import Moment
from imt_gym.episodes import Episodes
from imt_gym.lesson import Lesson

TRIAL_STUDENTS = 8


def has_free_inputs(lesson: Lesson) -> bool:
    free = lesson.config.capability == "InputSynthesis" and "bounded" not in lesson.provides
    return free and "classes" in lesson.provides


class FreeInputs:
    def __init__(self, spec: Spec) -> None:
        from imt_agents.unrolled import Unrolled

        self.lesson, self.seed = spec.lesson, first_seed(Purpose.PLANNING, spec.seed)
        self.learner = Unrolled(spec, policy="guided", updates=150, learning_rate=0.01)
        self.act = self.learner.act

    def succeeds(self, view: View) -> bool:
        return self._beats_greedy

    @lazy
    def _beats_greedy(self) -> bool:
        self.learner.fit(self.seed, self.learner.default_steps, lambda steps, **scalars: None)
        greedy = self._cost(lambda moment: best_action(moment, own_aim(moment)))
        return self._cost(self.learner.policy) < greedy

    def _cost(self, policy: Callable[[Moment], Array]) -> float:
        lesson, seeds = self.lesson, self.seed + 2**27 + np.arange(TRIAL_STUDENTS)
        students = Episodes(lesson.tasks, lesson, TRIAL_STUDENTS)
        students.reset(seeds)
        simulation = Simulation(lesson, students.moment.state, seeds)

        def teach(moment: Moment) -> Batch:
            return lesson.capability.decode(moment, policy(moment))

        costs = [cost(simulation.moment).mean() for _ in simulation.unroll(teach, lesson.steps)]
        return float(costs[-1] if lesson.reward.objective == "final" else sum(costs))
