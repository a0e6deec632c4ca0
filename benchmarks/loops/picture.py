"""Accuracy against updates and against seconds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

TITLES = {"noisy": "30% of labels wrong", "clean": "clean labels"}
STYLES: dict[str, dict[str, Any]] = {
    "teacher": {"color": "C3", "lw": 2.5, "ms": 7, "zorder": 4},
    "plain": {"color": "black", "lw": 2, "zorder": 3},
    "label smoothing": {"color": "C0"},
    "mixup": {"color": "C1"},
    "distillation": {"color": "C2"},
    "RHO-LOSS": {"color": "C4"},
    "selective backprop": {"color": "C5"},
    "InfoBatch": {"color": "C8"},
    "cleanlab": {"color": "C9"},
}


class Curve(NamedTuple):
    """Each point is a whole run with its own decayed schedule, as a mean over seeds."""

    updates: Sequence[int]
    accuracy: Sequence[float]
    cost: Sequence[float]
    """CPU seconds with set-up, over those of plain training's 2,000 updates."""
    auc: Sequence[float]
    deviation: Sequence[float]


def draw(problems: dict[str, dict[str, Curve]]) -> Figure:
    """The methods that are given nothing but the pool."""
    figure = Figure(figsize=(11, 3.6), dpi=110, layout="constrained")
    grid = figure.add_gridspec(1, len(problems))
    for place, (problem, curves) in enumerate(problems.items()):
        part = figure.add_subfigure(grid[place])
        part.suptitle(f"Fashion-MNIST, {TITLES[problem]}")
        by_updates, by_seconds = part.subplots(1, 2, sharey=True)
        for method in (name for name in STYLES if name in curves):
            curve, style = curves[method], {"lw": 1, "ms": 4} | STYLES[method]
            by_updates.plot(curve.updates, curve.accuracy, "o-", label=method, **style)
            by_seconds.plot(curve.cost, curve.accuracy, "o-", **style)
        by_updates.set(xlabel="updates", ylabel="test accuracy, %", xscale="log")
        by_seconds.set(xlabel="CPU seconds ÷ plain's at 2,000", xscale="log")
        for axes, ticks in ((by_updates, (500, 2000, 8000)), (by_seconds, (0.25, 1, 4))):
            axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.minorticks_off()
            axes.grid(alpha=0.3)
    keys = figure.axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return figure
