"""Teaching curves."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from imt_agents.evaluation.colours import styles
from imt_agents.evaluation.result import Result
from imt_gym import TeachingError
from imt_gym.errors import check_choice
from imt_gym.files import check_outputs, write_output

TITLES = {
    "sq_dist": "squared distance to w*",
    "train_loss": "training loss",
    "test_loss": "test loss",
    "test_accuracy": "test accuracy",
    "test_balanced_accuracy": "balanced test accuracy",
    "test_r2": "test R²",
    "seconds": "the same, against time",
    "difficulty": "difficulty ‖g‖² of the example taught",
    "usefulness": "usefulness ⟨w − w*, g⟩ of the example taught",
}
FLOOR = 1e-16


def curves_figure(
    results: dict[str, Result], title: str = "", panels: Sequence[str] | None = None
) -> Figure:
    """Each teacher's median over the episodes, in a band between the quartiles."""
    first = next(iter(results.values()))
    if panels is None:
        tested = [name for name in ("test_accuracy", "test_loss") if name in first.summary()]
        panels = ("sq_dist", "train_loss", *tested[:1])
        if first.headline != "mean_dist":
            panels = (first.headline, "seconds", "test_loss" if tested else "train_loss")
    figure = Figure(figsize=(0.6 + 4 * len(panels), 4), dpi=110, layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        draw_curves(axes, results, panel)
    lines = figure.axes[0].get_lines()
    names, columns = [literal(name) for name in results], min(2 * len(panels), 5)
    figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
    if title:
        figure.suptitle(literal(title))
    return figure


def draw_curves(
    axes: Axes, results: dict[str, Result], panel: str, others: Sequence[str] = ()
) -> None:
    """`others` are the names in the rest of the figure."""
    lowest, highest, style = np.inf, 0.0, styles({*results, *others})
    for name, result in results.items():
        values, steps = getattr(result, panel), result.curve_steps
        if panel == "seconds":
            score = "train_loss" if result.headline == "mean_dist" else result.headline
            values, steps = getattr(result, score), values.mean(0)
        if panel == "sq_dist":
            steps = np.unique(np.linspace(0, values.shape[1] - 1, 1001).round().astype(int))
            values = values[:, steps].clip(FLOOR)
        low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        (line,) = axes.plot(steps, middle, **style[name])
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, lw=0)
        lowest, highest = np.nanmin([lowest, *middle]), np.nanmax([highest, *middle])
    if panel != "usefulness" and lowest > 0 and highest > 100 * lowest:
        axes.set_yscale("log")
    unit = "seconds for one student" if panel == "seconds" else "student updates"
    axes.set(title=TITLES[panel], xlabel=f"{unit} (median and quartiles)")
    axes.title.set_fontsize(11)
    axes.spines[["top", "right"]].set_visible(False)


def literal(text: str) -> str:
    """A user's text, safe from being read as Matplotlib's maths."""
    return text.replace("$", r"\$")


def check_plot(path: Path, panels: Sequence[str] = ()) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise TeachingError(f"Cannot save a plot as {path}. End the name in .png, .pdf or .svg.")
    for panel in panels:
        check_choice("panel", panel, TITLES)
    check_outputs([path])


def save_figure(figure: Figure, path: Path) -> None:
    check_plot(path)
    with write_output(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
