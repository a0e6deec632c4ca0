"""`Curate`: pick, relabel and weight a batch. It is IMT + LAST (thesis §2.3) for whole batches."""

from imt_gym.arrays import Array, dot, namespace, pick, softmax
from imt_gym.batch import Batch
from imt_gym.capabilities.batches import TopScores
from imt_gym.classroom.capability import Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.classroom.history import RowHistory
from imt_gym.errors import check_count

SCORE, MIXTURE, WEIGHT = 6.0, 6.0, 1.5
"""What an action of 1 is worth, in each of its parts."""
FEW_CLASSES = 4
GUESSING, VANISHING = (0.65, 0.9), (0.8, 0.5)


class Curate(TopScores):
    """Each candidate's action is a score, four logits that mix its label, and a log weight.

    The guards hold whatever a teacher does. A row's score falls by one each time that it is taught,
    so no row is drilled. No source softens the label, which small students reward and real networks
    suffer from. Weights average 1, so they cannot act as a learning rate. `levelled` and
    `fallback` are the other two.
    """

    needs = ("classes", "weights", "whole_batch")
    provides = TopScores.provides | {"row_history"}
    size = 6

    def __init__(self, data: TaskData, candidates: int | None = None) -> None:
        if candidates is not None:
            check_count("candidates", candidates, data.batch_size, 100_000)
        super().__init__(data, candidates)

    def picked(self, moment: Predicted, actions: Array) -> Array:
        past = moment.row_history
        scores = SCORE * levelled(actions[0], moment.beliefs.y, past.class_share)
        return super().picked(moment, (scores + past.noise - past.taught)[None])

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        picked = self.picked(moment, actions)
        chosen = pick(actions, picked)
        y, _, _, q, _, posterior = moment.beliefs
        sources = label_sources(*(pick(part, picked) for part in (y, q, posterior)))
        label = dot(softmax(MIXTURE * chosen[1:5])[:, None], sources)
        label = label + pick(fallback(y, moment.row_history), picked) * (sources[0] - label)
        weight = namespace(actions).exp(WEIGHT * chosen[5])
        return Batch(moment.pick(picked).x, label[-len(moment.y) :], weight / weight.mean(0))


def levelled(scores: Array, y: Array, class_share: Array) -> Array:
    """Scores (C, N) less their class's mean, wholly for up to four classes, and less so for more.

    A batch that leans to one class moves BatchNorm's statistics so that this class looks harder
    still. With few classes, a teacher that picks hard examples would run away with it.
    """
    means = (y * scores).sum(1) / (y.sum(1) + 1e-9)
    return scores - (FEW_CLASSES * class_share.mean(0)).clip(0, 1) * dot(y, means[:, None])


def fallback(y: Array, past: RowHistory) -> Array:
    """The least share of the given label in each label taught, (C, N).

    Teaching a student its own opinions feeds on itself. So the share rises to 1 as q gets to be no
    better than a guess, and for a class that the student is ceasing to predict.
    """
    guessing = _ramp(past.disputed / (1 - 1 / len(y)), *GUESSING)
    vanishing = _ramp(dot(y, past.predicted[:, None]) / past.class_share, *VANISHING)
    return namespace(y).maximum(guessing, vanishing)


def _ramp(values: Array, start: float, end: float) -> Array:
    return ((values - start) / (end - start)).clip(0, 1)


def label_sources(y: Array, q: Array, posterior: Array) -> Array:
    """The label, q, the posterior sharpened, and the posterior: (4, K, C, N)."""
    return namespace(y).stack((y, q, posterior**2 / dot(posterior, posterior), posterior))
