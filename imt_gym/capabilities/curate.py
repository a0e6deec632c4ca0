"""`Curate`: pick, relabel and weight a batch. It is IMT + LAST (thesis §2.3) for whole batches."""

from imt_gym.arrays import Array, dot, namespace, pick, softmax
from imt_gym.batch import Batch
from imt_gym.capabilities.batches import TopScores
from imt_gym.capabilities.guards import levelled, still_predicted, trust
from imt_gym.classroom.capability import Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import check_count

SCORE, MIXTURE, WEIGHT = 6.0, 6.0, 1.5
"""What an action of 1 is worth, in each of its parts."""


class Curate(TopScores):
    """Each candidate's action is a score, four logits that mix its label, and a log weight.

    The guards hold whatever a teacher does. A row's score falls by one each time that it is taught,
    so no row is drilled. No source softens the label, which small students reward and real networks
    suffer from. Weights average 1, so they cannot act as a learning rate. The rest are in `guards`.
    """

    needs = ("classes", "weights", "whole_batch")
    provides = TopScores.provides | {"row_history"}
    size = 6

    def __init__(self, data: TaskData, candidates: int | None = None) -> None:
        if candidates is not None:
            check_count("candidates", candidates, data.batch_size, 100_000)
        super().__init__(data, candidates)
        self.told = "target" in data.provides

    def picked(self, moment: Predicted, actions: Array) -> Array:
        past = moment.row_history
        scores = SCORE * levelled(actions[0], moment.beliefs.y, past.class_share) + past.noise
        return super().picked(moment, (trust(past, self.told) * scores - past.taught)[None])

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        picked = self.picked(moment, actions)
        chosen = pick(actions, picked)
        y, _, _, q, _, posterior = moment.beliefs
        # A student that is taught its own past, whatever the label, stops learning.
        parts = y, q if self.told else posterior, posterior
        sources = label_sources(*(pick(part, picked) for part in parts))
        label = dot(softmax(MIXTURE * chosen[1:5])[:, None], sources)
        trusted = trust(moment.row_history, self.told)
        freedom = trusted * pick(still_predicted(y, moment.row_history), picked)
        label = sources[0] + freedom * (label - sources[0])
        weight = namespace(actions).exp(WEIGHT * trusted * chosen[5])
        return Batch(moment.pick(picked).x, label[-len(moment.y) :], weight / weight.mean(0))


def label_sources(y: Array, q: Array, posterior: Array) -> Array:
    """The label, q, the posterior sharpened, and the posterior: (4, K, C, N)."""
    return namespace(y).stack((y, q, posterior**2 / dot(posterior, posterior), posterior))
