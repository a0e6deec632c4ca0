"""Plain SGD on a small summary of the pool (thesis chapter 6)."""

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from imt_agents.teachers.baselines import Scripted
from imt_agents.teachers.common.shares import apportion, class_rows
from imt_gym import Spec, View
from imt_gym.classroom.history import gumbel
from imt_gym.datasets.sampling import generator
from imt_gym.errors import check_count
from imt_gym.students import Linear
from imt_gym.students.fit import fit_target

SAMPLE, SWEEPS = 20_000, 4


class Coreset(Scripted):
    """One example from each of each class's k-means clusters, drawn as often as its cluster."""

    needs = ("numpy", "whole_pool", "one_task", "dense")

    def __init__(self, spec: Spec, size: int | None = None) -> None:
        super().__init__(spec)
        lesson = spec.lesson
        size = min(32 * lesson.data.per_step, lesson.data.pool_size) if size is None else size
        classes = class_rows(lesson.data.y, lesson.loss.classes)
        check_count("size", size, max(len(classes), lesson.data.per_step), lesson.data.pool_size)
        clusters, shares = [], []
        for rows, count in zip(classes, apportion(classes, size), strict=True):
            sample = self.rng.permutation(rows)[: max(SAMPLE // len(classes), count)]
            points = np.hstack(
                [lesson.data.x[sample], lesson.data.y[sample] * lesson.data.gradient_scale * 4]
            )
            labels = MiniBatchKMeans(count, random_state=spec.seed, n_init=1).fit_predict(points)
            for label in np.unique(labels):
                clusters.append(sample[labels == label])
                shares.append(np.mean(labels == label) * len(rows) / lesson.data.pool_size)
        self.shares = np.array(shares)
        student = Linear(lesson.data.input_size, lesson.loss)
        self.rows = _representatives(student, lesson.data.x, lesson.data.y, clusters, self.shares)

    def act(self, observations: np.ndarray, view: View) -> np.ndarray:
        lesson, count = self.spec.lesson, view.num_students
        if "one_example" in lesson.provides:
            return self.rng.choice(self.rows, count, p=self.shares)
        # A batch holds a row only once, so the shares hold best if `size` is well above its own.
        scores = np.full((count, lesson.data.pool_size), -1, np.float32)
        noise = gumbel(self.rng.random((count, len(self.rows))))
        scores[:, self.rows] = np.tanh((np.log(self.shares) + noise) / 20)
        return scores


def _representatives(
    student: Linear, x: np.ndarray, y: np.ndarray, clusters: list[np.ndarray], shares: np.ndarray
) -> np.ndarray:
    """A row of each cluster, such that together they give a linear model the pool's gradient.

    The rows nearest the centres are too typical: they make a rare class look easy to tell apart.
    """
    some = generator().permutation(len(x))[:SAMPLE]
    fit = fit_target(
        student, x[some].astype(float), y[some].astype(float), student.start(), 0, 0.01
    )
    path = fit[0][:, None] * [0, 0.5, 1, 2]
    inputs = [np.column_stack([x[rows], np.ones(len(rows))]) for rows in clusters]
    residuals = []
    for rows, share in zip(clusters, shares, strict=True):
        outputs = student.outputs(path, x[rows].T[:, :, None].astype(float))
        residual = student.loss.predict(outputs) - y[rows].T[:, :, None]
        residuals.append(share * residual.swapaxes(0, 1).reshape(len(rows), -1))
    # Each cluster starts as its mean gradient, and is then replaced by its best single row.
    parts = [r.T @ z / len(z) for r, z in zip(residuals, inputs, strict=True)]
    error, chosen = 0 * parts[0], np.zeros(len(clusters), int)
    for _ in range(SWEEPS):
        for i, (r, z) in enumerate(zip(residuals, inputs, strict=True)):
            error -= parts[i]
            best = np.argmin(2 * (r @ error * z).sum(1) + (r * r).sum(1) * (z * z).sum(1))
            parts[i], chosen[i] = np.outer(r[best], z[best]), clusters[i][best]
            error += parts[i]
    return chosen
