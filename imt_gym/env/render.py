"""Pictures of an episode: the data, both boundaries, the example taught and the distance so far."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from imt_gym.arrays import to_numpy
from imt_gym.datasets.checks import flat
from imt_gym.datasets.task import Task
from imt_gym.env.episodes import Episodes

STUDENT, TARGET, TAUGHT = "#d62728", "#222222", "#ffd500"
MAX_POINTS, GRID = 600, 60
SIDEWAYS = (0.02, 0.14, 0.5, 0.77), (0.6, 0.14, 0.37, 0.77)
UPRIGHT = (0.1, 0.44, 0.84, 0.44), (0.1, 0.12, 0.84, 0.24)


class Plane:
    """The two directions in which a task's data is drawn, and a grid over them.

    Beyond two features they are the principal components. A linear target's own direction
    replaces the first, so that its boundary is a true one for the points shown.
    """

    def __init__(self, task: Task) -> None:
        rows = np.linspace(0, len(task.x_train) - 1, min(len(task.x_train), MAX_POINTS)).astype(int)
        x, self.y = flat(task.x_train[rows]).astype(np.float64), task.y_train[rows]
        if self.y.ndim == 2:  # soft labels
            self.y = self.y.argmax(1) if self.y.shape[1] > 1 else self.y[:, 0]
        features = x.shape[1]
        self.centre, self.axes = np.zeros(features), np.eye(features, 2)
        if features > 2 or not task.classes:
            self.centre = x.mean(0)
            directions = np.linalg.svd(x - self.centre, full_matrices=False)[2][:2]
            if task.student.kind in ("logistic", "least_squares"):
                directions = np.vstack([task.w_star[:features], directions[:1]])
            basis = np.linalg.qr(directions.T)[0]
            self.axes = np.pad(basis, ((0, 0), (0, 2 - basis.shape[1])))
        self.points = self.place(x)
        low, high = self.points.min(0), self.points.max(0)
        margin = 0.1 * (high - low) + 0.05
        self.grid = np.meshgrid(*np.linspace(low - margin, high + margin, GRID).T)

    def place(self, x: np.ndarray) -> np.ndarray:
        return (x[..., : len(self.centre)] - self.centre) @ self.axes

    def outputs(
        self, task: Task, weights: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """A model's outputs (K, *shape) at these coordinates."""
        x = self.centre + np.stack([first.ravel(), second.ravel()], axis=1) @ self.axes.T
        dtype = task.student.dtype
        forward = task.student.forward(
            weights.astype(dtype)[:, None], x.T[:, :, None].astype(dtype)
        )
        return forward.outputs.reshape(-1, *first.shape)


class Renderer:
    """Draws the data beside the distance or, for a named teacher, above it."""

    def __init__(self, teacher: str | None = None) -> None:
        self.figure = Figure(figsize=(3.2, 4.4) if teacher else (7.2, 3.2), dpi=100)
        if teacher:
            self.figure.suptitle(teacher, y=0.99, weight="bold", parse_math=False)
        boxes = UPRIGHT if teacher else SIDEWAYS
        self.data_axes, self.curve_axes = (self.figure.add_axes(box) for box in boxes)
        self.planes: dict[Task, Plane] = {}
        keys = [
            Line2D([], [], color=STUDENT, label="student"),
            Line2D([], [], color=TARGET, ls="--", label="target"),
            Line2D([], [], color=TAUGHT, mec="k", marker="*", ms=11, ls="", label="taught"),
        ]
        self.figure.legend(handles=keys, loc=(0.06, 0), ncols=3, frameon=False, fontsize=8)

    def frame(self, episodes: Episodes, student: int, trail: list[np.ndarray]) -> np.ndarray:
        """One student as an RGB array. `trail` holds the squared distances before each step."""
        episodes.lesson.require("Rendering", "dense")
        state = episodes.moment.state
        task, step = episodes.tasks[int(state.task[student])], int(state.step[student])
        taught = None
        if step:
            batch = episodes.last_batch()
            taught = batch.x[student, -1].ravel(), batch.y[student, -1]
        if task.x_train.ndim > 2 or task.input_dtype == "int64" or not episodes.measures_distance:
            self._draw_batch(episodes.last_batch().x[student] if step else None)
        else:
            self._draw_data(task, episodes.weights()[student], taught)

        earlier = [distances[student] for distances in trail[len(trail) - step :]]
        distances = np.sqrt([*earlier, to_numpy(episodes.sq_distance())[student]])
        axes = self.curve_axes
        axes.clear()
        if not episodes.measures_distance:
            axes.set_axis_off()
        axes.plot(distances, color=STUDENT, marker="o", markevery=[-1], ms=4)
        axes.set(
            xlim=(0, episodes.lesson.steps), ylim=(0, 1.05 * np.nan_to_num(distances).max() + 1e-9)
        )
        axes.set_title(
            f"step {step}" + f":  distance {distances[-1]:.3f}" * episodes.measures_distance,
            fontsize=10,
        )
        return pixels(self.figure).copy()

    def _draw_batch(self, x: np.ndarray | None) -> None:
        """Inputs that no plane would do justice to: the last ones taught, as a grey sheet."""
        axes = self.data_axes
        axes.clear()
        axes.set(xticks=[], yticks=[], title="" if x is None else "taught")
        if x is not None and x.ndim > 2:
            images = x[:32].reshape(min(len(x), 32), -1, *x.shape[-2:]).mean(1)
            images = np.pad(
                images, ((0, -len(images) % 8), (0, 0), (0, 0)), constant_values=x.min()
            )
            x = np.vstack([np.hstack(row) for row in images.reshape(-1, 8, *images.shape[1:])])
        if x is not None:
            axes.imshow(x, cmap="gray")

    def _draw_data(
        self, task: Task, weights: np.ndarray, taught: tuple[np.ndarray, np.ndarray] | None
    ) -> None:
        if task not in self.planes:
            self.planes[task] = Plane(task)
        plane, axes = self.planes[task], self.data_axes
        axes.clear()
        draw_data(axes, task, plane, weights)
        if taught is not None:
            x, y = taught
            place = plane.place(x)
            spot = place[0], place[1] if task.classes else y
            spot = np.clip(spot, *np.transpose([axes.get_xlim(), axes.get_ylim()]))
            axes.plot(*spot, color=TAUGHT, mec="k", marker="*", ms=15, clip_on=False)
            text = f"{y:.2f}" if y.ndim == 0 else f"class {y.argmax()} at {y.max():.2f}"
            axes.set_title(f"label taught: {text}", fontsize=10)


def draw_data(axes: Axes, task: Task, plane: Plane, weights: np.ndarray) -> PathCollection:
    """The data, whose dots are returned, with the student's boundary and the target's."""
    across, up = plane.grid
    heights = plane.points[:, 1] if task.classes else plane.y
    targets = [] if task.target.in_outputs else [(task.w_star, TARGET, "--")]
    palette = {0: "winter", 2: "coolwarm"}.get(len(task.classes), "tab10")
    dots = axes.scatter(plane.points[:, 0], heights, c=plane.y, cmap=palette, s=7, alpha=0.5, lw=0)
    for w, colour, style in [*targets, (weights, STUDENT, "-")]:
        if not task.classes:
            line = plane.outputs(task, w, across[0], 0 * across[0])[0]
            axes.plot(across[0], line, color=colour, ls=style)
            continue
        for lead in _leads(plane.outputs(task, w, across, up)):
            if lead.min() < 0 < lead.max():
                axes.contour(across, up, lead, [0], colors=colour, linestyles=style)
    bottom, top = (up.min(), up.max()) if task.classes else (heights.min(), heights.max())
    axes.set(xlim=(across.min(), across.max()), ylim=(bottom, top), xticks=[], yticks=[])
    return dots


def pixels(figure: Figure) -> np.ndarray:
    canvas: Any = (
        figure.canvas if isinstance(figure.canvas, FigureCanvasAgg) else FigureCanvasAgg(figure)
    )
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, :, :3]


def _leads(outputs: np.ndarray) -> list[np.ndarray]:
    """For each class, its lead over the others: zero on its boundary."""
    if len(outputs) == 1:
        return [outputs[0]]
    return [outputs[k] - np.delete(outputs, k, 0).max(0) for k in range(len(outputs))]
