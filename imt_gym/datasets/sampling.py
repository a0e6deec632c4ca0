"""Fixed random samples of rows, for splits."""

import numpy as np

ENTROPY = 0x8F3A_61C5_D20B_47E9_B7D4_1E96_05CA_73F2
"""No seed that a user would pick. With the same one, a split and their label noise coincide."""
TEST, VALIDATION, OTHER = range(3)


def generator(purpose: int = OTHER) -> np.random.Generator:
    return np.random.default_rng([ENTROPY, purpose])


def groups_of(y: np.ndarray, classes: int) -> np.ndarray:
    """Each row's class, from hard or soft labels. A regression is all one group."""
    if not classes:
        return np.zeros(len(y), int)
    return y if y.ndim == 1 else (y[:, 0] > 0.5).astype(int) if y.shape[1] == 1 else y.argmax(1)


def set_aside(groups: np.ndarray, count: int, purpose: int) -> np.ndarray:
    """`count` rows in order, by the groups' shares. Each group both gives a row and keeps one.

    Many small groups can change the count, and a group of one row just keeps it.
    """
    shuffled = generator(purpose).permutation(len(groups))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    sizes = np.bincount(groups)
    rank, size = np.arange(len(order)) - (sizes.cumsum() - sizes).repeat(sizes), sizes.repeat(sizes)
    spare = rank < size - 1
    turn = np.where(rank == 0, 0, (rank + 1) / size)[spare]
    return np.sort(order[spare][np.argsort(turn, kind="stable")[: max(count, (sizes > 1).sum())]])
