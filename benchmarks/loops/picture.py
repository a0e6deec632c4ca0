"""Accuracy against seconds."""

from typing import Any

from matplotlib.figure import Figure

TITLES = {"noisy": "30% of labels wrong", "clean": "clean labels"}
STYLES: dict[str, dict[str, Any]] = {
    "ready:replay": {"color": "C3", "marker": "*", "ms": 14},
    "replay_rule": {"color": "C1", "marker": "D"},
    "plain": {"color": "black", "marker": "o"},
    "ELR": {"color": "C0", "marker": "s"},
    "InfoBatch": {"color": "C2", "marker": "^"},
    "weight averaging": {"color": "C4", "marker": "v"},
}
Points = dict[str, list[tuple[float, float]]]
"""For each method, the seconds and accuracy of whole runs, as means over seeds."""


def draw(problems: dict[str, Points]) -> Figure:
    figure = Figure(figsize=(9, 3.4), dpi=110, layout="constrained")
    for axes, (problem, points) in zip(figure.subplots(1, 2), problems.items(), strict=True):
        for method, runs in points.items():
            axes.plot(*zip(*runs, strict=True), label=method, **STYLES[method])
        title = f"Fashion-MNIST, {TITLES[problem]}"
        axes.set(title=title, xlabel="CPU seconds, with set-up", ylabel="test accuracy, %")
        axes.set_xlim(0)
        axes.grid(alpha=0.3)
    keys = figure.axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside lower center", ncols=6, frameon=False, fontsize=9)
    return figure
