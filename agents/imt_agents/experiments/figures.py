"""The benchmark's figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from imt_agents.evaluation.colours import styles
from imt_agents.evaluation.plots import draw_curves, literal
from imt_agents.evaluation.result import Result
from imt_agents.experiments.suite import SUITE
from imt_agents.experiments.summary import BASELINE, REFERENCE, Outcomes

SHOWN = -0.15, 1.2
"""Of the scores between SGD and a reference. Others are given as numbers at the edge."""
COLUMNS = 4


def short_names(agents: list[str]) -> dict[str, str]:
    """Each agent's, and the reference's."""
    names = [agent.rpartition(":")[2] for agent in agents]
    reserved = {"sgd", "greedy", REFERENCE} - set(agents)
    return {
        agent: name if [*names, *reserved].count(name) == 1 else agent
        for name, agent in zip(names, agents, strict=True)
    } | {REFERENCE: REFERENCE}


def scores_figure(summary: dict[str, Any]) -> Figure:
    agents, names = summary["agents"], short_names(summary["agents"])
    figure, panels = _grid(len(summary["groups"]), 2.9, 1 + 0.24 * len(agents))
    style = styles(names.values())
    for axes, (group, found) in zip(panels, summary["groups"].items(), strict=True):
        scaled = REFERENCE in found
        for place, agent in enumerate(agents):
            if agent not in found:
                continue
            value, colour = found[agent]["iqm"], style[names[agent]]["color"]
            if scaled and not SHOWN[0] <= value <= SHOWN[1]:
                text, side = (
                    (f"{value:.1f} →", "right") if value > 0 else (f"← {value:.1f}", "left")
                )
                axes.text(np.clip(value, *SHOWN), place, text, color=colour, ha=side, va="center")
                continue
            axes.plot(
                [found[agent]["low"], found[agent]["high"]], [place] * 2, color=colour, lw=2.5
            )
            axes.plot(value, place, "o", color=colour, ms=5)
        for level in (0, 1)[: 1 + scaled]:
            axes.axvline(level, color="0.6", ls=":")
        unit = "SGD 0, reference 1" if scaled else "points over sgd_tuned"
        axes.set(title=summary["labels"][group], xlabel=unit, ylim=(len(agents) - 0.5, -0.5))
        axes.set_xlim(SHOWN if scaled else None)
        leftmost = panels.index(axes) % COLUMNS == 0
        axes.set_yticks(range(len(agents)), [literal(names[a]) * leftmost for a in agents])
    return figure


def curves_figure(outcomes: Outcomes, agents: list[str]) -> Figure:
    figure, panels = _grid(len(outcomes.scales), 3.9, 2.8)
    names, drawn = short_names(agents), dict[str, Result]()
    for axes, (problem, scale) in zip(panels, outcomes.scales.items(), strict=True):
        results = {
            name: Result.join([run.result for run in outcomes.runs[problem, agent]])
            for agent, name in (names | {BASELINE: SUITE[problem].baseline}).items()
            if (problem, agent) in outcomes.runs
        }
        draw_curves(axes, results, scale.curve, list(names.values()))
        axes.set_title(f"{problem}: {axes.get_title()}", fontsize=10)
        drawn |= results
    _legend(figure, list(drawn), list(names.values()))
    return figure


def training_figure(summary: dict[str, Any]) -> Figure:
    """Each learner's score against its training steps, with a line for each seed."""
    figure, panels = _grid(len(summary["problems"]), 3.2, 2.3)
    names, drawn = short_names(summary["agents"]), dict[str, None]()
    style = styles(names.values())
    for axes, (problem, found) in zip(panels, summary["problems"].items(), strict=True):
        for agent, details in found.items():
            for curve in details["learning_curves"]:
                axes.plot(curve["steps"], curve["scores"], lw=1.2, **style[names[agent]])
                drawn[names[agent]] = None
        axes.set(title=problem, xlabel="training steps", ylabel="score")
        axes.set_ylim(SHOWN if REFERENCE in found else None)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    _legend(figure, list(drawn), list(names.values()))
    return figure


def _grid(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, COLUMNS), -(-count // COLUMNS)
    figure = Figure((1 + width * columns, 0.5 + height * rows), dpi=110, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _legend(figure: Figure, drawn: list[str], others: list[str]) -> None:
    style = styles({*drawn, *others})
    lines = [Line2D([], [], label=literal(name), **style[name]) for name in drawn]
    columns = int(figure.get_figwidth() / 1.5)
    figure.legend(handles=lines, loc="outside lower center", ncols=columns, frameon=False)
