"""What the label, the student and a reference say of the examples drawn, over K ≥ 2 classes."""

from typing import NamedTuple

from imt_gym.arrays import Array, Scalars, cast, contiguous, dot, namespace

LEAST_WRONG, MOST_WRONG = 0.005, 0.5
BY_HEART = 16


class Beliefs(NamedTuple):
    """Each is (K, C, N)."""

    y: Array
    p: Array
    """The student's prediction."""
    log_p: Array
    q: Array
    """The reference's: a target, or the student's own past."""
    log_q: Array
    posterior: Array
    """Of the true class, given all three."""


def beliefs(
    y: Array, logits: Array, reference: Array, disputed: Array, taught: Array | None
) -> Beliefs:
    """`disputed` (N,) estimates the share of wrong labels.

    `taught` (C, N) is given if the reference is the student's own past. That is worse than its
    present, until it starts to learn a row by heart.
    """
    xp = namespace(y)
    if len(y) == 1:
        y = xp.concatenate((1 - y, y))
        logits, reference = (xp.concatenate((0 * z, z)) for z in (logits, reference))
    y, (p, log_p), (q, log_q) = contiguous(y), _normalised(logits), _normalised(reference)
    lean = 0.5 if taught is None else taught / (2 * taught + 2)
    power = 1 if taught is None else label_power(taught)
    prior = xp.exp(log_p + lean * (log_q - log_p))
    return Beliefs(y, p, log_p, q, log_q, posterior(prior, y, disputed, power))


def label_power(taught: Array) -> Array:
    """A label that was taught is in the student's outputs already, so it must not count twice."""
    return 1 / (1 + (taught / BY_HEART) ** 2)


def posterior(prior: Array, y: Array, disputed: Array, power: Scalars = 1) -> Array:
    """Bayes' rule, if that share of the labels was drawn at random. `power` tempers the label."""
    wrong = disputed.clip(LEAST_WRONG, MOST_WRONG)
    evidence = (1 + len(y) * (1 - wrong) / wrong) ** power
    odds = prior * (y + (1 - y) / evidence)
    return odds / odds.sum(0)


def disputed_shares(beliefs: Beliefs) -> tuple[Array, Array]:
    """The share of labels that q disputes, and the share that look drawn at random. Each is (N,).

    Both are counted where q is surest, and so seldom wrong. A random label is as often among the
    less likely half of the classes as not, and a true label or a systematic error seldom is.
    """
    y, q, xp = beliefs.y, beliefs.q, namespace(beliefs.q)
    confidence = xp.amax(q, 0)
    weight = (confidence - confidence.mean(0)).clip(0, None) + 1e-6
    weight = weight / weight.sum(0)
    agreed = dot(y, cast(q >= confidence, weight.dtype))
    likely = max(2, len(y) // 2)
    unlikely = cast((q >= dot(y, q)).sum(0) > likely, weight.dtype)
    return 1 - dot(weight, agreed), dot(weight, unlikely) * (len(y) - 1) / max(len(y) - likely, 1)


def _normalised(logits: Array) -> tuple[Array, Array]:
    xp, logits = namespace(logits), contiguous(logits)
    shifted = (logits - xp.amax(logits, 0)).clip(-60, None)  # further down, arithmetic turns slow
    odds = xp.exp(shifted)
    total = odds.sum(0)
    return odds / total, shifted - xp.log(total)
