"""The columns of an observation: their names, and what each one describes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from imt_gym.classroom import Lesson
from imt_gym.observations.groups import FEATURES, LIMIT
from imt_gym.observations.outputs import ROW_COLUMNS, SHARED_COLUMNS
from imt_gym.replay import COLUMNS, SUMMARY
from imt_gym.students import properties


class Layout(NamedTuple):
    """Column numbers. Each column is in `shared`, or else in one row of `examples` or `actions`.

    `observations[:, layout.examples]` is (N, examples, columns), ready for one shared network.
    """

    shared: np.ndarray
    """(columns,)"""
    examples: np.ndarray
    """On whole batches, those of each example or candidate: (examples, columns). Else empty."""
    actions: np.ndarray
    """Those of each discrete action or probe: (actions, columns). On whole batches they are also
    in `examples`, and this is (examples, actions, columns)."""
    groups: dict[str, slice]
    """Where each of `features` lies."""
    ordered: bool
    """Whether an action's number always means the same thing, unlike a candidate's."""

    def split(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each example's columns, (N, examples, columns), and the shared ones, (N, columns)."""
        return observations[:, self.examples], observations[:, self.shared]

    def with_shared(self, own: np.ndarray) -> np.ndarray:
        """The inputs of one network for each row of `examples` or `actions`: (columns, rows)."""
        return np.hstack([own, np.tile(self.shared, (len(own), 1))]).T


def blocks(lesson: Lesson, feature: str) -> tuple[int, int]:
    """How many things a group describes, and with how many columns each."""
    draws, seen = lesson.capability.draws, lesson.as_teacher_sees
    return {
        "one": (1, 1),
        "weights": (1, seen.student.size),
        "questions": (1, lesson.questions * (1 + seen.data.input_size + lesson.loss.outputs)),
        "summary": (1, SHARED_COLUMNS),
        "options": (lesson.capability.option_count, 1),
        "draws": (draws, 1),
        "inputs": (draws, seen.data.input_size),
        "hidden": (draws, properties(lesson.student).last_inputs),
        "labels": (draws, lesson.loss.outputs),
        "candidates": (draws, ROW_COLUMNS),
        "replayed": (draws, len(COLUMNS)),
        "replay_summary": (1, len(SUMMARY)),
    }[FEATURES[feature].width]


def width(lesson: Lesson, feature: str) -> int:
    count, each = blocks(lesson, feature)
    return count * each


@lru_cache(maxsize=8)
def layout(lesson: Lesson) -> Layout:
    capability, whole, start = lesson.capability, "whole_batch" in lesson.provides, 0
    members, options = capability.members, capability.option_count
    shared, groups = [np.zeros(0, int)], {}
    examples = [np.zeros((members * whole, 0), int)]
    actions = [np.zeros((options, 0), int)]
    for name in lesson.features:
        kind, (count, each) = FEATURES[name].width, blocks(lesson, name)
        groups[name] = slice(start, start + count * each)
        columns, start = (
            np.arange(start, start + count * each).reshape(count, each),
            start + count * each,
        )
        of_draws = kind not in (
            "one",
            "weights",
            "summary",
            "replay_summary",
            "questions",
            "options",
        )
        of_candidates = of_draws and "selection" in lesson.provides and capability.options_are_drawn
        if kind == "options" or of_candidates:
            actions.append(columns)
        if whole and (kind == "options" or (of_draws and "whole_pool" not in lesson.provides)):
            examples.append(columns.reshape(-1, members, each).swapaxes(0, 1).reshape(members, -1))
        elif kind != "options" and not of_candidates:
            shared.append(columns.ravel())
    by_action: np.ndarray = np.hstack(actions)
    if whole:
        by_action = by_action.reshape(options // members, members, -1).swapaxes(0, 1)
    ordered = not ("selection" in lesson.provides and capability.options_are_drawn)
    return Layout(np.concatenate(shared), np.hstack(examples), by_action, groups, ordered)


def feature_names(lesson: Lesson) -> tuple[str, ...]:
    def names(group: str) -> Sequence[str]:
        if group == "replay":
            return [f"{name}[{i}]" for i in range(lesson.capability.draws) for name in COLUMNS]
        if group == "replay_summary":
            return SUMMARY
        many = FEATURES[group].width != "one"
        return [f"{group}[{column}]" for column in range(width(lesson, group))] if many else [group]

    return tuple(name for group in lesson.features for name in names(group))


def observation_space(lesson: Lesson) -> spaces.Box:
    return spaces.Box(-LIMIT, LIMIT, (lesson.columns,), np.float32)
