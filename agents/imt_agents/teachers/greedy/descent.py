"""The general greedy solver: projected gradient descent on G, by autograd through the core."""

from functools import lru_cache

import numpy as np
import torch

from imt_agents.teachers.greedy.labels import best_label
from imt_agents.threads import one_torch_thread
from imt_gym import Batch
from imt_gym.arrays import Array, from_torch, is_tensor, namespace, norm, pick, tensor, to_device
from imt_gym.classroom import Lesson, Moment, scoring
from imt_gym.classroom.scoring import Goal
from imt_gym.lessons import vary

ITERATIONS = 20
RANDOM_STARTS = 2


@one_torch_thread()
def descend(moment: Moment, goal: Goal) -> Array:
    """Core actions, from the example drawn and from random starts. It may miss the optimum."""
    twin = on_torch(moment)
    lesson, capability = twin.lesson, twin.lesson.capability
    scale = None if goal.scale is None else lesson.data.array(goal.scale)
    twin_goal = Goal(lesson.data.array(goal.displacement), lesson.data.array(goal.rate), scale)
    xp = namespace(twin.x)

    def score(actions: Array) -> tuple[Array, Array]:
        with torch.enable_grad():
            leaf = tensor(actions).detach().requires_grad_()
            tried = twin.probe(capability.decode(twin, from_torch(leaf)))
            scores = tensor(scoring.scores(tried, twin_goal))
            return from_torch(scores.detach()), from_torch(
                torch.autograd.grad(scores.sum(), leaf)[0]
            )

    drawn = capability.encode(twin, twin.first)
    noise = np.random.default_rng(0).uniform(-1, 1, (len(drawn), RANDOM_STARTS, 1))
    actions = xp.concatenate((drawn, lesson.data.array(noise) + 0 * drawn), 1)
    scores, slopes = score(actions)
    steps = xp.full_like(scores, 0.5 * len(actions) ** 0.5)
    for _ in range(ITERATIONS):
        moved = actions - steps * slopes / norm(slopes)
        moved = capability.encode(twin, capability.decode(twin, moved))
        new_scores, new_slopes = score(moved)
        better = new_scores < scores
        actions, slopes = xp.where(better, moved, actions), xp.where(better, new_slopes, slopes)
        scores, steps = (
            xp.where(better, new_scores, scores),
            xp.where(better, steps * 1.5, steps * 0.4),
        )

    best = pick(actions, scores.argmin(0)[None])
    if capability.labels is not None:
        x = capability.decode(twin, best).x
        best = capability.encode(twin, Batch(x, best_label(twin, twin_goal, x, capability.labels)))
    return moment.data.move(best)


def on_torch(moment: Moment) -> Moment:
    """The same moment, in tensors."""
    if is_tensor(moment.rows):
        return moment
    state = moment.state.map(lambda part: to_device(part, "cpu"))
    return Moment(_torch_lesson(moment.lesson), state, to_device(moment.rows, "cpu"))


@lru_cache(maxsize=1)
def _torch_lesson(lesson: Lesson) -> Lesson:
    return vary(lesson, device="cpu")
