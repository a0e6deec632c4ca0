"""What a step's logits and the rows' past say, and what a teacher's actions do to the weights."""

from typing import NamedTuple

import numpy as np

from imt_gym.arrays import Array, Scalars

COLUMNS = ("not_random", "remembered", "agreed", "need", "doubt", "pace")
"""For each example. Each is a logarithm, so that a sum of them is a product of factors."""
SUMMARY = (
    "scattered",
    "disputed",
    "agreement",
    "overconfidence",
    "by_heart",
    "visits",
    "classes",
    "imbalance",
    "progress",
)
LOG_WEIGHT, LOG_PACE = 4.0, 2.0
"""What an action of 1 is worth, in each of its two parts."""
TINY, FLOOR = 1e-8, 0.1
CLASS_WINDOW, WEIGHT_WINDOW = 64, 16
"""The examples over which a class's mean weight is kept, and that steady a small batch's."""
FIRST_STEPS = 50
"""For this long, and fading over as long again, every label looks random to a student."""
MASKED = -1e4
"""A class whose logit is this far below the highest has been ruled out by the model's code."""


class Rows(NamedTuple):
    """What is kept of each row, however many classes there are."""

    visits: Array
    at_label: Array
    """The student's mean prediction for the row's label, over its visits."""
    at_rival: Array
    rival: Array
    """The other class that the student has favoured most."""
    need: Array
    pace: Array
    """How many times it was due to be drawn in this pass."""


class Means(NamedTuple):
    """Sums over recent examples, (N,) each, in which old ones fade."""

    seen: Array
    need: Array
    doubt: Array
    agreement: Array
    confidence: Array
    visits: Array
    sure: Array
    """The rest are weighted by how sure the student is, and this is the sum of those weights."""
    scattered: Array
    disputed: Array
    first_seen: Array
    """These two are of first visits alone, and fade only while there are more."""
    first_agreement: Array
    steps: Array
    """This one never fades."""


class Past(NamedTuple):
    rows: Array
    """The `Rows` of the examples drawn, (6, B, N)."""
    means: Array
    """`Means`, (12, N)."""
    classes: Array
    """Each class's examples so far, and its mean of each of the three weights: (4, K, N)."""
    weight: Array
    """The teacher's recent mean weight, (N,)."""
    window: float
    """The number of examples over which `means` fade."""


class Evidence(NamedTuple):
    examples: Array
    """`COLUMNS`, (6, B, N)."""
    summary: Array
    """`SUMMARY`, (9, N)."""
    after: Past
    """The past, with this step in it."""


def assess(logits: Array, labels: Array, past: Past, progress: Scalars) -> Evidence:
    """From logits (K, B, N) or one for two classes, and class indices (B, N)."""
    logits = np.concatenate((0 * logits, logits)) if len(logits) == 1 else logits
    shifted = logits - logits.max(0)
    p = np.exp(shifted.clip(-50))
    p /= p.sum(0)
    y = np.arange(len(p))[:, None, None] == labels
    at_label, top, classes = (p * y).sum(0), p.max(0), (shifted > MASKED).sum(0)
    before = Rows(*past.rows)

    # A random label is as often among the less likely half of the classes as not.
    likely = np.maximum(classes // 2, 2)
    rank = (p > at_label).sum(0)
    scattered = (rank >= likely) * (classes - 1) / np.maximum(classes - likely, 1)
    doubt = (1 - (p * p).sum(0)) / 2
    means = _faded(Means(*past.means), past.window, before, top, rank == 0, scattered, doubt)

    share = _scattered_share(means)
    stray = share / np.maximum(classes - 1, 1)
    not_random = 1 - stray / (at_label * (1 - share) + (1 - at_label) * stray + TINY)
    not_random = not_random.clip(TINY)
    rows = _revisited(before, p * ~y, at_label, not_random * (1 - at_label) + doubt)
    means = means._replace(need=means.need + (rows.need / before.pace).sum(0))
    remembered = rows.at_label / (np.maximum(rows.at_label, rows.at_rival) + TINY)
    remembered **= (before.visits / 2).clip(0, 1)  # a first visit is only one opinion
    weights = np.array((not_random, remembered, at_label / top)).clip(np.exp(-LOG_WEIGHT))
    weights, by_class = _levelled(weights, y, past.classes)

    relative = (
        FLOOR + (1 - FLOOR) * part * (means.seen / (total + TINY))
        for part, total in ((rows.need, means.need), (doubt, means.doubt))
    )
    examples = np.log(np.array((*weights, *relative, before.pace)))
    after = past._replace(rows=np.array(rows), means=np.array(means), classes=by_class)
    return Evidence(examples, _summary(means, share, by_class[0], progress), after)


def example_weights(actions: Array, past: Past) -> tuple[Array, Array]:
    """From actions (2, B, N), the weights (B, N) and the mean (N,) by which they were divided.

    They average 1, so that a teacher cannot use them as a learning rate.
    """
    weights = np.exp(LOG_WEIGHT * actions[0])
    mean = (weights.sum(0) + WEIGHT_WINDOW * past.weight) / (
        len(weights) + WEIGHT_WINDOW * (past.weight > 0)
    )
    return weights / mean, mean


def _faded(
    means: Means,
    window: float,
    rows: Rows,
    top: Array,
    agrees: Array,
    scattered: Array,
    doubt: Array,
) -> Means:
    """Each example counts for less the more often it is drawn, so these describe the whole pool."""
    each, first = 1 / rows.pace, rows.visits == 0
    sure = each * top**4
    parts = each, 0 * each, each * doubt, each * agrees, each * top, each * rows.visits
    more = sure, sure * scattered, sure * ~agrees, first, first & agrees
    old, new = np.array(means[:-1]), np.array((*parts, *more)).sum(1)
    old[:-2] *= np.exp(-len(top) / window)
    old[-2:] *= np.exp(-new[-2] / window)
    return Means._make((*(old + new), means.steps + 1))


def _scattered_share(means: Means) -> Array:
    """The share of labels that were drawn at random. It is 0 until the student beats guessing."""
    share, disputed = (part / (means.sure + TINY) for part in (means.scattered, means.disputed))
    informed = np.minimum((0.8 - disputed) / 0.2, means.steps / FIRST_STEPS - 1).clip(0, 1)
    return np.minimum(share, disputed).clip(0, 0.6) * informed


def _revisited(rows: Rows, others: Array, at_label: Array, need: Array) -> Rows:
    """`others` (K, B, N) are the predictions for the classes that are not the label."""
    step = 1 / (rows.visits + 1)
    held = np.take_along_axis(others, rows.rival[None].astype(int), 0)[0]
    held, new = rows.at_rival + step * (held - rows.at_rival), step * others.max(0)
    return rows._replace(
        visits=rows.visits + 1,
        at_label=rows.at_label + step * (at_label - rows.at_label),
        at_rival=np.maximum(held, new),
        rival=np.where(new > held, others.argmax(0), rows.rival),
        need=rows.need + np.maximum(step, 0.5) * (need - rows.need),
    )


def _levelled(weights: Array, y: Array, classes: Array) -> tuple[Array, Array]:
    """Weights (3, B, N) over their class's mean, so that no class can be weighted away."""
    members = y.astype(weights.dtype)
    count, sums = members.sum(1), np.einsum("kbn,wbn->wkn", members, weights)
    kept = np.minimum(classes[0], CLASS_WINDOW)
    means = (kept * classes[1:] + sums) / (kept + count + TINY)
    own = np.einsum("kbn,wkn->wbn", members, means)
    return (weights / own).clip(max=4), np.concatenate(((classes[0] + count)[None], means))


def _summary(means: Means, scattered: Array, counts: Array, progress: Scalars) -> Array:
    agreement, shares = means.agreement / means.seen, counts / counts.sum(0)
    present = (counts > 0).sum(0)
    return np.array(
        (
            np.sqrt(scattered),
            np.sqrt(means.disputed / (means.sure + TINY)),
            agreement,
            3 * (means.confidence / means.seen - agreement),
            3 * (agreement - means.first_agreement / (means.first_seen + TINY)),
            np.log1p(means.visits / means.seen) / 2,
            np.log(present) / 3,
            np.log(present * (shares * shares).sum(0)),
            progress + 0 * agreement,
        )
    )
