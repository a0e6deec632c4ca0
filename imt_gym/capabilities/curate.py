"""`Curate`: pick, relabel and weight a batch. It is IMT + LAST (thesis §2.3) for whole batches."""

import numpy as np

from imt_gym.arrays import Array, dot, namespace, pick, softmax
from imt_gym.batch import Batch
from imt_gym.capabilities.batches import TopScores
from imt_gym.classroom.beliefs import Beliefs
from imt_gym.classroom.capability import Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import check_count

SCORE, MIXTURE, WEIGHT = 6.0, 6.0, 1.5
"""What an action of 1 is worth, in each of its parts."""
PREFERENCE = np.array([1.0, 0.0, -1.0, 0.0])
"""The logits of the label's sources when the action is zero."""
TEMPERATURE, TRUST = 3.0, 0.7


class Curate(TopScores):
    """Each candidate's action is a score, four logits that mix its label, and a log weight.

    The guards hold whatever a teacher does. A row's score falls by one each time that it is taught,
    so no row is drilled. No source is the uniform label or the student's own prediction, either of
    which can collapse it. Weights average 1, so they cannot act as a learning rate.
    """

    needs = ("classes", "weights", "whole_batch")
    provides = TopScores.provides | {"row_history"}
    size = 6

    def __init__(self, data: TaskData, candidates: int | None = None) -> None:
        if candidates is not None:
            check_count("candidates", candidates, data.batch_size, 100_000)
        super().__init__(data, candidates)
        self.preference = data.array(PREFERENCE[:, None, None])

    def picked(self, moment: Predicted, actions: Array) -> Array:
        past = moment.row_history
        return super().picked(moment, SCORE * actions[:1] + past.noise - past.taught)

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        picked = self.picked(moment, actions)
        chosen = pick(actions, picked)
        sources = label_sources(Beliefs(*(pick(part, picked) for part in moment.beliefs)))
        label = dot(softmax(MIXTURE * chosen[1:5] + self.preference)[:, None], sources)
        weight = namespace(actions).exp(WEIGHT * chosen[5])
        return Batch(moment.pick(picked).x, label[-len(moment.y) :], weight / weight.mean(0))


def label_sources(beliefs: Beliefs) -> Array:
    """The label, q, a softer q, and the posterior given the label: (4, K, C, N)."""
    y, _, log_p, q, log_q = beliefs
    xp = namespace(y)
    posterior = softmax((log_p + log_q) / 2 + xp.log(TRUST * y + (1 - TRUST) / len(y)))
    return xp.stack((y, q, softmax(log_q / TEMPERATURE), posterior))
