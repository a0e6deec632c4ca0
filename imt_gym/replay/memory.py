"""What is remembered of every row, and the order of each pass that follows from it."""

import numpy as np

from imt_gym.arrays import Array
from imt_gym.datasets.sampling import ENTROPY
from imt_gym.replay.evidence import LOG_PACE, TINY, Evidence, Means, Past, Rows, example_weights

WINDOW = 2000
MOST_PACE = 4.0


class ReplayMemory:
    """For N students with M rows each. A step changes it in place, as fast for any M."""

    def __init__(self, students: int, rows: int) -> None:
        self.rows = np.zeros((students, rows, len(Rows._fields)), np.float32)
        self.wishes = np.zeros((students, rows), np.float32)
        """The log of the pace that the teacher last asked for."""
        self.means = np.zeros((len(Means._fields), students))
        self.classes = np.zeros((4, 1, students))
        """It widens at the first step, when the number of classes is known."""
        self.weight = np.zeros(students)
        self.forget(np.arange(students))

    @property
    def by_row(self) -> Rows:
        """Views, (N, M) each."""
        return Rows(*np.moveaxis(self.rows, 2, 0))

    def forget(self, students: Array) -> None:
        self.rows[students] = self.wishes[students] = 0
        self.means[:, students] = self.classes[..., students] = self.weight[students] = 0
        self.by_row.pace[students] = 1

    def recall(self, rows: Array) -> Past:
        """For the rows (B, N) of a batch."""
        drawn = self.rows[np.arange(len(self.rows)), rows].transpose(2, 0, 1)
        window = min(self.rows.shape[1] / 2, WINDOW)
        return Past(drawn, self.means.copy(), self.classes.copy(), self.weight.copy(), window)

    def record(self, rows: Array, evidence: Evidence, actions: Array) -> Array:
        """Note a step with these actions (2, B, N), and give the weights that they stand for."""
        after, students = evidence.after, np.arange(len(self.rows))
        self.rows[students, rows] = after.rows.transpose(1, 2, 0)
        self.wishes[students, rows] = LOG_PACE * actions[1]
        self.means, self.classes = after.means.copy(), after.classes.copy()
        weights, self.weight = example_weights(actions, after)
        return weights

    def plan(self, student: int, rows: Array, size: int, seed: tuple[int, ...]) -> Array:
        """The next pass: `size` draws among `rows`, each as often as its pace, and spread out.

        Equal paces give a plain shuffle. A row that was never seen is drawn at the mean pace.
        """
        rng, own = np.random.default_rng([*seed, ENTROPY]), self.by_row
        rows = rng.permutation(rows)
        wishes, seen = (
            np.exp(self.wishes[student, rows], dtype=float),
            own.visits[student, rows] > 0,
        )
        pace = np.where(seen, wishes * seen.sum() / (wishes @ seen + TINY), 1).clip(max=MOST_PACE)
        own.pace[student, rows] = pace = pace / pace.mean()
        ends = np.floor(pace.cumsum() * (size / len(rows)) + rng.uniform(0.01, 0.99)).astype(int)
        counts = np.diff(ends, prepend=0)
        turns = np.arange(size) - (ends - counts).repeat(counts)
        times = (turns + rng.random(len(rows)).repeat(counts)) / counts.repeat(counts)
        return rows.repeat(counts)[np.argsort(times)]


def suspicion(memory: ReplayMemory) -> Array:
    """From 0 to 1 for each row, (N, M): how much the student has preferred another class."""
    rows = memory.by_row
    return rows.at_rival / (rows.at_rival + rows.at_label + TINY)
