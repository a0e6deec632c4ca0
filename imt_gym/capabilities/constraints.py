"""The sets in which a synthesised input or label must lie (thesis §2.2.2, §2.2.3)."""

from dataclasses import dataclass

from imt_gym.arrays import Array, Scalars, cast, namespace, norm


@dataclass(frozen=True)
class Box:
    low: Array
    high: Array

    def project(self, values: Array) -> Array:
        return values.clip(self.low, self.high)

    def decode(self, actions: Array) -> Array:
        return self.project(self.low + (actions + 1) / 2 * (self.high - self.low))

    def encode(self, values: Array) -> Array:
        return (2 * (values - self.low) / (self.high - self.low + 1e-30) - 1).clip(-1, 1)


@dataclass(frozen=True)
class Ball:
    radius: float
    centre: Scalars = 0.0

    def project(self, values: Array) -> Array:
        return self.decode((values - self.centre) / self.radius)

    def decode(self, actions: Array) -> Array:
        return self.centre + actions * (self.radius / norm(actions).clip(1, None))

    def encode(self, values: Array) -> Array:
        return ((values - self.centre) / self.radius).clip(-1, 1)


class Probabilities:
    """Soft labels: the simplex or, for a single output, the interval [0, 1]."""

    def project(self, values: Array) -> Array:
        if len(values) == 1:
            return values.clip(0, 1)
        # The projection is max(v − τ, 0), where τ is the largest (sum of the top k − 1)/k.
        xp = namespace(values)
        values = values - xp.amax(values, 0)  # huge entries would swallow the 1
        ascending = xp.sort(-values, 0)
        ranked = -getattr(ascending, "values", ascending)
        shift = (ranked.cumsum(0) - 1) / xp.ones_like(ranked).cumsum(0)
        return (values - xp.amax(shift, 0)).clip(0, None)

    def decode(self, actions: Array) -> Array:
        return self.project((actions + 1) / 2)

    def encode(self, values: Array) -> Array:
        return (2 * values - 1).clip(-1, 1)


class OneHot(Probabilities):
    def project(self, values: Array) -> Array:
        if len(values) == 1:
            return cast(values > 0.5, values.dtype)
        classes = namespace(values).arange(len(values), device=values.device)
        return cast(classes[:, None, None] == values.argmax(0), values.dtype)


@dataclass(frozen=True)
class Free:
    """No constraint: actions are in natural units, cut off only where arithmetic would overflow."""

    limit: float

    def project(self, values: Array) -> Array:
        return values.clip(-self.limit, self.limit)

    decode = encode = project
