"""The general greedy solver: projected gradient descent on G, by autograd through the core."""

from functools import lru_cache

import numpy as np
import torch

from imt_agents.greedy.labels import best_label
from imt_agents.threads import one_torch_thread
from imt_gym import Batch
from imt_gym.arrays import Array, norm, pick, to_device
from imt_gym.capabilities import Synthesis
from imt_gym.classroom import Aim, Moment
from imt_gym.lesson import Lesson

ITERATIONS = 20
RANDOM_STARTS = 2


@one_torch_thread()
def descend(moment: Moment, aim: Aim) -> Array:
    """Core actions, from the example drawn and from random starts. It may miss the optimum."""
    device = moment.lesson.device
    twin = on_torch(moment)
    lesson, capability = twin.lesson, twin.lesson.capability
    twin_aim = Aim(*(None if part is None else lesson.array(part) for part in aim))

    def score(actions: Array) -> tuple[Array, Array]:
        with torch.enable_grad():
            actions = actions.detach().requires_grad_()
            scores = twin.scores(twin.trial(capability.decode(twin, actions)), twin_aim)
            return scores.detach(), torch.autograd.grad(scores.sum(), actions)[0]

    drawn = capability.encode(twin, twin.first)
    noise = np.random.default_rng(0).uniform(-1, 1, (len(drawn), RANDOM_STARTS, 1))
    actions = torch.cat((drawn, lesson.array(noise).expand(-1, -1, drawn.shape[2])), 1)
    scores, slopes = score(actions)
    steps = torch.full_like(scores, 0.5 * len(actions) ** 0.5)
    for _ in range(ITERATIONS):
        moved = actions - steps * slopes / norm(slopes)
        moved = capability.encode(twin, capability.decode(twin, moved))
        new_scores, new_slopes = score(moved)
        better = new_scores < scores
        actions, slopes = moved.where(better, actions), new_slopes.where(better, slopes)
        scores, steps = new_scores.where(better, scores), (steps * 1.5).where(better, steps * 0.4)

    best = pick(actions, scores.argmin(0)[None])
    if isinstance(capability, Synthesis) and capability.labels is not None:
        x = capability.decode(twin, best).x
        best = capability.encode(twin, Batch(x, best_label(twin, twin_aim, x, capability.labels)))
    return to_device(best, device)


def on_torch(moment: Moment) -> Moment:
    """The same moment, in tensors."""
    if moment.lesson.device is not None:
        return moment
    state = moment.state.map(lambda part: to_device(part, "cpu"))
    return Moment(_torch_lesson(moment.lesson), state, to_device(moment.rows, "cpu"))


@lru_cache(maxsize=1)
def _torch_lesson(lesson: Lesson) -> Lesson:
    return lesson.vary(device="cpu")
