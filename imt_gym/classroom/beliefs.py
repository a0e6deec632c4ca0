"""What the label, the student and a reference say of the examples drawn, over K ≥ 2 classes."""

from typing import NamedTuple

from imt_gym.arrays import Array, contiguous, namespace


class Beliefs(NamedTuple):
    """Each is (K, C, N)."""

    y: Array
    p: Array
    """The student's prediction."""
    log_p: Array
    q: Array
    """The reference's: a target, or the student's own past."""
    log_q: Array


def beliefs(y: Array, logits: Array, reference: Array) -> Beliefs:
    xp = namespace(y)
    if len(y) == 1:
        y = xp.concatenate((1 - y, y))
        logits, reference = (xp.concatenate((0 * z, z)) for z in (logits, reference))
    return Beliefs(contiguous(y), *_normalised(logits), *_normalised(reference))


def _normalised(logits: Array) -> tuple[Array, Array]:
    xp, logits = namespace(logits), contiguous(logits)
    shifted = (logits - xp.amax(logits, 0)).clip(-60, None)  # further down, arithmetic turns slow
    odds = xp.exp(shifted)
    total = odds.sum(0)
    return odds / total, shifted - xp.log(total)
