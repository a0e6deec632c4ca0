"""The default learning rate: one at which SGD covers much of the way to w*, but not all."""

import numpy as np

from imt_gym.arrays import is_sparse
from imt_gym.datasets.sampling import generator
from imt_gym.students import Linear, Student

WANTED_SHARE = 0.35
"""How much of the way plain SGD should cover on a regression task."""
TRIAL_STEPS = 1000


def default_lr(student: Student, x: np.ndarray, horizon: int, l2: float) -> float:
    """The rate that the inputs' size suggests."""
    if not isinstance(student, Linear):
        gain = getattr(student, "input_gain", 1.0)
        return one_digit(0.01 / max(1.0, gain * mean_sq_norm(x) / 100))
    feature_size = (mean_sq_norm(x) + student.bias) / (x.shape[1] + student.bias) or 1.0
    if student.loss.classes:
        return one_digit(10 / (horizon * (feature_size + 5 * l2)))
    corner = float((np.maximum(x.max(0), -x.min(0)) ** 2).sum()) + student.bias
    # Below 2/‖x‖² no input within the data's range can make least squares diverge.
    return one_digit(min(2 / (horizon * feature_size), 1 / (corner + l2 or 1.0)))


def regression_lr(
    student: Student,
    x: np.ndarray,
    y: np.ndarray,
    w0: np.ndarray,
    optimum: np.ndarray,
    horizon: int,
    l2: float,
) -> tuple[float, float]:
    """The least rate from `default_lr` up at which SGD gets far enough, and how far that is.

    No formula suits rare categories, outliers and correlated features alike, so SGD is tried. If
    no rate gets far enough, the one that gets furthest is taken.
    """
    runs, steps = 32 if student.size < 5000 else 8, min(horizon, TRIAL_STEPS)
    rows = generator().integers(len(x), size=(TRIAL_STEPS, 1, runs))
    x, y, w0 = (part.astype(student.dtype, copy=False) for part in (x, y, w0))

    def share_covered(lr: float) -> float:
        # A long horizon is tried as a short one with longer steps, which is only noisier.
        rate, w, left = lr * horizon / steps, np.repeat(w0[:, None], runs, 1), []
        with np.errstate(all="ignore"):
            for step, drawn in enumerate(rows, 1):
                forward = student.forward(w, x[drawn].transpose(2, 0, 1))
                w = w * (1 - rate * l2) - forward.gradient(rate * (forward.outputs - y[drawn]))
                if step in (steps, TRIAL_STEPS):
                    left.append(np.linalg.norm(w - optimum[:, None], axis=0))
        way = np.linalg.norm(w0 - optimum) + 1e-300
        # An outlier may throw a run off for a while, but not for good.
        steady = np.max(left) < 100 * way and np.median(left[-1]) < way
        return 1 - float(np.sqrt(np.mean(left[0] ** 2)) / way) if steady else -np.inf

    usual = highest = default_lr(student, x, horizon, l2)
    if isinstance(student, Linear):  # beyond this, even an example of average size overshoots
        highest = max(2 * steps / horizon / (mean_sq_norm(x) + 1 + l2), usual)
    ladder = {one_digit(lr) for lr in usual * 1.5 ** np.arange(-9, 100) if lr <= highest}
    shares = {}
    for lr in sorted(ladder, key=lambda lr: (lr < usual, abs(lr - usual))):
        shares[lr] = share_covered(lr)
        if shares[lr] >= WANTED_SHARE:
            break
    best = max(sorted(shares), key=shares.__getitem__)
    return best, shares[best]


def mean_sq_norm(x: np.ndarray) -> float:
    values = np.asarray(x.data)[None] if is_sparse(x) else x
    return float(np.einsum("md,md->", values, values, dtype=np.float64)) / len(x)


def one_digit(value: float) -> float:
    return float(f"{value:.0e}")
