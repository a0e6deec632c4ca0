"""An environment's lesson, moment and view, for a model of which only the outputs are known."""

import dataclasses
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_gym import Task, TeachingError, View
from imt_gym.arrays import Array, pick
from imt_gym.batch import Batch
from imt_gym.classroom import Lesson, Moment
from imt_gym.classroom.history import History
from imt_gym.datasets.target import Target
from imt_gym.lessons import make_lesson
from imt_gym.observations import FEATURES
from imt_gym.students import Mlp, Softmax

UNKNOWN = {"validation", "jacobians", "target_weights", "mlp", "last_layer"}


def stand_in_options(classes: int, steps: int, batch_size: int, told: bool) -> dict[str, Any]:
    """Options for a task that has the loop's sizes and no data. `told`: there is a reference."""
    x, y = np.zeros((2, 1)), np.eye(2, classes)
    student = Mlp(1, Softmax(classes), 1)
    task = Task.from_arrays(x, y, x_val=x, y_val=y, student=student, standardize=False)
    return {
        "task": dataclasses.replace(task, target=Target(seen=(task.x_train, y))),
        "knowledge": "omniscient" if told else "hidden_target",
        "whole_batch": True,
        "horizon": steps,
        "batch_size": batch_size,
    }


class LoopSetup(EnvSetup):
    """Its lesson does not claim what a loader cannot know, so whatever needs that is refused."""

    @cached_property
    def lesson(self) -> Lesson:
        for name in self.config.features or ():
            if FEATURES[name].width in ("inputs", "weights") or UNKNOWN & {*FEATURES[name].needs}:
                raise TeachingError(f"TeacherLoader sees outputs alone, so not {name!r}.")
        lesson = make_lesson(self.tasks, self.config)
        lesson = dataclasses.replace(lesson, provides=lesson.provides - UNKNOWN)
        if not lesson.capability.options_are_drawn:
            raise TeachingError("TeacherLoader teaches the inputs that it draws, unchanged.")
        return lesson


class LoopMoment(Moment):
    """One student. In place of its input, each candidate has its position in the draw."""

    def __init__(
        self,
        lesson: Lesson,
        step: int,
        rows: Array,
        y: Array,
        logits: Array,
        reference: Array | None,
        history: History,
    ) -> None:
        """`rows` is (C, 1), and `y`, `logits` and `reference` are (K, C, 1)."""
        state = lesson.rule.start(np.zeros((1, 1), np.float32), np.zeros(1, int))
        super().__init__(lesson, state._replace(step=np.array([step])), rows, history)
        x, size = np.arange(len(rows), dtype=np.float32)[None, :, None], lesson.rule.batch_size
        vars(self).update(x=x, y=y, target_outputs=reference, first=Batch(x[:, :size], y[:, :size]))
        vars(self).update(forward=SimpleNamespace(outputs=logits))

    def pick(self, choices: Array) -> Batch:
        return Batch(pick(self.x, choices), pick(self.y, choices))


def _unseen(*_: Any, **__: Any) -> NoReturn:
    raise TeachingError("In TeacherLoader, a teacher sees outputs alone: use view.feature(name).")


class LoopView(View):
    examples = pool = weights = target = property(_unseen)
    query = project = imagine = _unseen

    @property
    def core(self) -> Moment:
        return self._moment

    @property
    def target_outputs(self) -> Array:
        self.lesson.require("Reading the reference's outputs", "target")
        return self._moment.target_outputs.swapaxes(0, 2)
