"""The benchmark's figures."""

from typing import Any

from matplotlib.figure import Figure

from imt_agents.evaluation.plots import draw_curves, literal
from imt_agents.evaluation.result import Result
from imt_agents.experiments.statistics import Scale


def short_names(agents: list[str]) -> list[str]:
    names = [agent.rpartition(":")[2] for agent in agents]
    reserved = {"sgd", "greedy", "reference"} - set(agents)
    return [
        name if [*names, *reserved].count(name) == 1 else agent
        for name, agent in zip(names, agents, strict=True)
    ]


def scores_figure(summary: dict[str, Any]) -> Figure:
    agents, groups = summary["agents"], summary["groups"]
    figure = Figure(
        figsize=(1.2 + 2.6 * len(groups), 1.2 + 0.35 * len(agents)), dpi=140, layout="constrained"
    )
    panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, (group, found) in zip(panels, groups.items(), strict=True):
        for place, agent in enumerate(agents):
            if agent in found:
                axes.plot(
                    [found[agent]["low"], found[agent]["high"]], [place] * 2, f"C{place}", lw=3
                )
                axes.plot(found[agent]["iqm"], place, "o", color=f"C{place}")
        for level in (0, 1):
            axes.axvline(level, color="0.6", ls=":")
        axes.set(title=group, xlabel="score (SGD 0, planner 1)", ylim=(len(agents) - 0.5, -0.5))
    panels[0].set_yticks(range(len(agents)), [literal(name) for name in short_names(agents)])
    return figure


def curves_figure(
    runs: dict[tuple[str, str], list[Result]], scales: dict[str, Scale], agents: list[str]
) -> Figure:
    columns = min(len(scales), 3)
    rows = -(-len(scales) // columns)
    figure = Figure(figsize=(4 * columns, 2.8 * rows + 0.6), dpi=140, layout="constrained")
    names = dict(zip(agents, short_names(agents), strict=True))
    keys: dict[str, Any] = {}
    colours = {names[agent]: f"C{place}" for place, agent in enumerate(agents)}
    for place, (problem, scale) in enumerate(scales.items()):
        results = {names[a]: Result.join(runs[problem, a]) for a in agents if (problem, a) in runs}
        results |= {"sgd": scale.sgd, "reference": scale.reference}
        axes = figure.add_subplot(rows, columns, place + 1)
        draw_curves(axes, results, scale.curve, colours)
        axes.set_title(f"{problem}: {axes.get_title()}", fontsize=10)
        keys |= dict(zip(map(literal, results), axes.get_lines(), strict=True))
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=8, frameon=False)
    return figure
