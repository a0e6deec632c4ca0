"""Finding the target weights w*."""

from typing import Any

import numpy as np

from imt_gym.arrays import is_sparse, shared
from imt_gym.students.base import Student, carry, properties, run
from imt_gym.students.linear import Linear, by_output

NETWORK_UPDATES, NETWORK_BATCH = 2000, 32


def fit_target(
    student: Student, x: np.ndarray, y: np.ndarray, w0: np.ndarray, lr: float, l2: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """w* for inputs (M, D) and labels (M, K), and the buffers (Q,) that a module has there."""
    if isinstance(student, Linear):
        return _minimise(student, x, y, l2), None
    size = max(float(np.sqrt(np.mean(y**2))), np.abs(w0).max(), 1)
    # Outliers can make a network diverge on regression, at a rate that suits other data.
    for rate in lr * 0.3 ** np.arange(12):
        with np.errstate(all="ignore"):
            w_star, buffers = _train_from_start(student, x, y, w0, float(rate), l2)
        if np.abs(w_star - w0).max() < 100 * size:
            break
    return w_star, buffers


def _minimise(student: Linear, x: np.ndarray, y: np.ndarray, l2: float) -> np.ndarray:
    """The minimiser of the training loss plus l2/2·‖w‖², by L-BFGS.

    The search runs in whitened coordinates, so unscaled or collinear features do not slow it.
    """
    from scipy.optimize import minimize

    whiten = _shrinking(x, student.bias) if is_sparse(x) else _whitening(x, student.bias, l2)
    k = student.loss.outputs
    places = by_output(k, student.features, student.size)

    def weights(point: np.ndarray) -> np.ndarray:
        flat = np.empty((student.size, 1))
        flat[places, 0] = point.reshape(k, -1) @ whiten.T
        return flat

    inputs, labels = shared(x), shared(y)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        w = weights(point)
        forward = student.forward(w, inputs)
        value = student.loss.value(forward.outputs, labels).mean() + l2 / 2 * (w**2).sum()
        slope = forward.gradient(student.loss.predict(forward.outputs) - labels) / len(x) + l2 * w
        return value, (slope[places, 0] @ whiten).ravel()

    tight = {"gtol": 1e-10, "ftol": 1e-15, "maxiter": 2000}
    start = np.zeros(k * whiten.shape[1])
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options=tight).x
    return student.centred(weights(best))[:, 0]


def _shrinking(x: Any, bias: bool) -> Any:
    """Sparse inputs are too wide to whiten, so this only brings large columns down to size."""
    from scipy.sparse import diags_array

    sizes = np.sqrt(x.power(2).mean(0)).clip(1)
    return diags_array(1 / np.append(sizes, np.ones(int(bias))))


def _whitening(x: np.ndarray, bias: bool, l2: float) -> np.ndarray:
    """A basis (D + bias, rank) in which the inputs' second moment, plus l2, is the identity."""
    if len(x) <= x.shape[1]:  # w* lies in the span of the rows, which is far smaller
        design = np.column_stack([x, np.ones((len(x), int(bias)))])
        _, lengths, span = np.linalg.svd(design, full_matrices=False)
        kept = lengths > 1e-9 * lengths[0]
        return span[kept].T / np.sqrt(lengths[kept] ** 2 / len(x) + l2)
    moments = x.T @ x / len(x)
    if bias:
        mean = x.mean(0)[None]
        moments = np.block([[moments, mean.T], [mean, np.ones((1, 1))]])
    moments += l2 * np.eye(len(moments))
    size = np.sqrt(np.diag(moments)).clip(1e-150)
    values, vectors = np.linalg.eigh(moments / size / size[:, None])
    kept = values > 1e-12
    return vectors[:, kept] / np.sqrt(values[kept]) / size[:, None]


def _train_from_start(
    student: Student, x: np.ndarray, y: np.ndarray, w0: np.ndarray, lr: float, l2: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """Mini-batch SGD from the student's own w0: any other optimum may have its units permuted."""
    rng = np.random.default_rng(0)
    w = w0.astype(student.dtype)[:, None]
    carried = start(np.zeros(1, int)) if (start := properties(student).carried) else ()
    for update in range(NETWORK_UPDATES):
        rows = rng.integers(len(x), size=NETWORK_BATCH)
        forward = run(student, w, x[rows].T[:, :, None].astype(w.dtype), carried, training=True)
        carried = carry(forward, carried)
        residual = student.loss.predict(forward.outputs) - y[rows].T[:, :, None].astype(w.dtype)
        rate = 10 * lr * (1 - update / NETWORK_UPDATES)  # a batch bears a larger step than one row
        move = forward.gradient(residual)  # in place from here on: a network's weights are many
        move /= NETWORK_BATCH
        if l2:
            move += l2 * w
        move *= rate
        w = w - move
    return w[:, 0], carried[0][:, 0] if carried else None
