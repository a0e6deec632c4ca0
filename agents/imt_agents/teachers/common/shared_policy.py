"""One policy for all of a batch's examples, in a form that RL can learn.

A batch has hundreds of actions and one reward, so noise on each action teaches nothing. The agent
instead sees a summary of the batch, and sets the coefficients of a rule that every example shares.
It holds them for a span of updates, so that exploring one choice has an effect that can be seen.
"""

import numpy as np
from gymnasium import spaces

from imt_gym import Spec, TeachingError
from imt_gym.arrays import Array, cast, namespace, root
from imt_gym.observations.groups import LIMIT

DECISIONS = 10


class SharedRule:
    def __init__(self, spec: Spec) -> None:
        lesson, self.layout = spec.lesson, spec.layout
        spec.require("A learner on whole batches", "bounded")
        capability = self.capability = lesson.capability
        self.is_dial, features = "dial" in lesson.provides, self.layout.examples.shape[1]
        span = lesson.validate_every if "validation" in lesson.provides else 1
        self.hold = span * max(round(lesson.steps / span / DECISIONS), 1)
        width = len(self.layout.shared) + 2 * features
        self.observation_space = spaces.Box(-LIMIT, LIMIT, (width,), np.float32)
        self.direct = capability.slots == 1
        """With one action for the batch there is no rule, and the agent takes that action."""
        size = max(capability.size, self.is_dial) * (features + 1) or self.layout.actions.shape[2]
        if not (self.direct or size):
            raise TeachingError(
                "Choosing labels needs a feature for each, such as output_difficulty."
            )
        self.action_space = (
            spec.action_space if self.direct else spaces.Box(-1, 1, (size,), np.float32)
        )

    def summary(self, observations: Array) -> Array:
        return self.summary_of(*self.layout.split(observations))

    def summary_of(self, examples: Array, shared: Array) -> Array:
        """The shared columns, and each other column's mean and spread over the batch."""
        xp, (mean, spread, _) = namespace(examples), _standardised(examples)
        return xp.asinh(xp.concatenate((shared, mean, spread), 1))

    def applied(self, examples: Array, chosen: Array) -> Array:
        """Each example's numbers from −1 to 1, (N, B, size), under the chosen coefficients."""
        scaled = _standardised(examples)[2]
        rule = cast(chosen, examples.dtype).reshape(len(examples), scaled.shape[2] + 1, -1)
        slope = 2 / max(scaled.shape[2], 1) ** 0.5
        return namespace(examples).tanh(scaled @ rule[:, 1:] * slope + 2 * rule[:, :1])

    def actions(self, observations: Array, chosen: Array) -> Array:
        """The environment's actions, from the agent's (N, ...)."""
        if self.direct:
            return chosen
        xp, count, capability = namespace(observations), len(observations), self.capability
        chosen = cast(chosen, observations.dtype)
        if not (self.is_dial or capability.size):  # a label from a grid: score each by its columns
            columns = self.layout.actions
            scaled = _standardised(observations[:, columns.reshape(-1, columns.shape[2])])[2]
            return (scaled @ chosen[:, :, None]).reshape(count, *columns.shape[:2]).argmax(2)
        values = self.applied(observations[:, self.layout.examples], chosen).reshape(count, -1)
        if capability.size:
            return values
        return cast(
            ((values + 1) * (capability.levels / 2)).clip(0, capability.levels - 1), xp.int64
        )


def _standardised(values: Array) -> tuple[Array, Array, Array]:
    """Over the examples of (N, B, F): the mean and spread (N, F), and `values` scaled by them."""
    mean = values.mean(1)
    centred = values - mean[:, None]
    spread = root((centred * centred).mean(1))
    return mean, spread, (centred / (spread[:, None] + 1e-3)).clip(-3, 3)
