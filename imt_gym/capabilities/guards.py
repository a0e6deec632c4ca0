"""What keeps `Curate` near plain training where a teacher has nothing sound to go on.

Teaching a student its own opinions feeds on itself, so these hold whatever the teacher does.
"""

from imt_gym.arrays import Array, dot, namespace
from imt_gym.classroom.history import RowHistory

FEW_CLASSES = 4
# Each pair is where a ramp is 0 and where it is 1.
BETTER_THAN_A_GUESS = 0.9, 0.65
NEAR_MISSES = 0.22, 0.1
FRESH_ROWS = 3.0, 1.0
SCATTERED = 0.02, 0.08
STILL_PREDICTED = 0.5, 0.8


def trust(past: RowHistory, told: bool) -> Array:
    """How much of each action counts, (N,). At 0 the batch is plain. `told`: q is a target's.

    A student may overrule a label that looks drawn at random. A label that it nearly agrees with
    may be a systematic error, or the student may be the one in error, and nothing tells which. And
    once the rows have all been taught a few times, picking the hard ones only overfits.
    """
    xp, classes = namespace(past.disputed), len(past.predicted)
    informed = _ramp(past.disputed / (1 - 1 / classes), *BETTER_THAN_A_GUESS)
    if told:
        return informed
    explained = _ramp(past.disputed - past.scattered, *NEAR_MISSES)
    useful = xp.maximum(_ramp(past.taught.mean(0), *FRESH_ROWS), _ramp(past.scattered, *SCATTERED))
    return informed * explained * useful


def still_predicted(y: Array, past: RowHistory) -> Array:
    """(C, N). It falls to 0 for the labels of a class that the student is ceasing to predict."""
    return _ramp(dot(y, past.predicted[:, None]) / past.class_share, *STILL_PREDICTED)


def levelled(scores: Array, y: Array, class_share: Array) -> Array:
    """Scores (C, N) less their class's mean, wholly for up to four classes, and less so for more.

    A batch that leans to one class moves BatchNorm's statistics so that this class looks harder
    still. With few classes, a teacher that picks hard examples would run away with it.
    """
    means = (y * scores).sum(1) / (y.sum(1) + 1e-9)
    return scores - (FEW_CLASSES * class_share.mean(0)).clip(0, 1) * dot(y, means[:, None])


def _ramp(values: Array, start: float, end: float) -> Array:
    return ((values - start) / (end - start)).clip(0, 1)
