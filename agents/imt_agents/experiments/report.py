"""The benchmark's results, as JSON, CSV, Markdown and LaTeX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from imt_agents.evaluation.plots import save_figure
from imt_agents.experiments import figures, tables
from imt_agents.experiments.suite import SUITE
from imt_agents.experiments.summary import BASELINE, Outcomes
from imt_agents.runs.folder import json_text

FIGURES = ("scores", "curves", "training")
FILES = (
    *("summary.json", "episodes.csv", "results.md", "results.tex"),
    *(f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")),
)
Rows = list[list[str]]
"""The first is the header."""


def write_report(out: Path, outcomes: Outcomes, summary: dict[str, Any]) -> None:
    tables.write_text(out / "summary.json", json_text(summary))
    tables.write_csv(out / "episodes.csv", _episode_rows(outcomes))
    titled = main_tables(summary) | further_tables(summary)
    pages = (f"{title}\n\n{tables.markdown(rows)}" for title, rows in titled.items())
    tables.write_text(out / "results.md", "\n".join(pages))
    pages = (f"% {title}\n{tables.latex(rows)}" for title, rows in titled.items())
    tables.write_text(out / "results.tex", "\n".join(pages))
    drawn = (
        figures.scores_figure(summary),
        figures.curves_figure(outcomes, summary["agents"]),
        figures.training_figure(summary),
    )
    for name, figure in zip(FIGURES, drawn, strict=True):
        save_figure(figure, out / f"{name}.png")
        save_figure(figure, out / f"{name}.pdf")


def main_tables(summary: dict[str, Any]) -> dict[str, Rows]:
    """Each table, by its title."""
    names, groups = figures.short_names(summary["agents"]), summary["groups"]
    overall = [["agent", *summary["labels"].values()]]
    for agent, name in names.items():
        overall.append([name, *(_interval(group.get(agent), "iqm") for group in groups.values())])
    scale = "SGD is 0 and the reference 1"
    scale += "; networks are in points of test accuracy over sgd_tuned" * ("network" in groups)
    titled = {f"Interquartile mean [95% interval]. {scale}": _filled(overall)}
    return titled | _by_tier(summary, "mean score", {"": _score, ", last": _last})


def further_tables(summary: dict[str, Any]) -> dict[str, Rows]:
    names, differences = figures.short_names(summary["agents"]), summary["differences"].values()
    pairs = [["agents", *summary["labels"].values()]]
    for agent, name in names.items():
        for other in summary["agents"]:
            gaps = (_interval(group.get(agent, {}).get(other), "gap") for group in differences)
            pairs.append([f"{name} - {names[other]}", *gaps])
    each = [["problem", "agent", "score", "last checkpoint", "test accuracy"]]
    each[0] += ["training steps", "queries", "seconds", "never at the baseline's level"]
    for problem, agents in summary["problems"].items():
        for agent, found in agents.items():
            accuracy = "" if found["test_accuracy"] is None else f"{found['test_accuracy']:.3f}"
            costs = (f"{found[key]:,.0f}" for key in ("training_steps", "queries", "seconds"))
            each.append([problem, names[agent], _interval(found, "score"), _last(found), accuracy])
            each[-1] += [*costs, f"{found['never_reached']:.0%}"]
    speed = "median updates to the baseline's final level"
    titled = {"Paired differences of the interquartile means": _filled(pairs)}
    return titled | _by_tier(summary, speed, {"": _updates}) | {"Each agent on each problem": each}


def _by_tier(
    summary: dict[str, Any], what: str, cells: dict[str, Callable[[Any], str]]
) -> dict[str, Rows]:
    """Each agent has a column for each of `cells`, whose key follows its name."""
    names, titled = figures.short_names(summary["agents"]), dict[str, Rows]()
    header = ["problem", *(names[agent] + key for agent in summary["agents"] for key in cells)]
    for problem, found in summary["problems"].items():
        row = [problem]
        for agent in summary["agents"]:
            failed = "failed" * (problem in summary["failed"].get(agent, ()))
            row += [cell(found[agent]) if agent in found else failed for cell in cells.values()]
        titled.setdefault(f"The {SUITE[problem].tier} tier: {what}", [header]).append(row)
    return {title: _filled(rows) for title, rows in titled.items()}


def _filled(rows: Rows) -> Rows:
    """Without the rows and columns that hold only a name."""
    rows = [rows[0], *(row for row in rows[1:] if any(row[1:]))]
    columns = [
        column
        for place, column in enumerate(zip(*rows, strict=True))
        if not place or any(column[1:])
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _interval(found: dict[str, float] | None, key: str) -> str:
    return f"{found[key]:z.2f} [{found['low']:z.2f}, {found['high']:z.2f}]" if found else ""


def _score(found: dict[str, Any]) -> str:
    return f"{found['score']:z.2f}"


def _last(found: dict[str, Any]) -> str:
    return "" if found["last_checkpoint"] is None else f"{found['last_checkpoint']:z.2f}"


def _updates(found: dict[str, Any]) -> str:
    median = found["steps_to_threshold"]
    return "never" if median is None else f"{median:.0f}"


def _episode_rows(outcomes: Outcomes) -> list[dict[str, Any]]:
    rows = []
    for (problem, agent), runs in outcomes.runs.items():
        scale, name = (
            outcomes.scales[problem],
            SUITE[problem].baseline if agent == BASELINE else agent,
        )
        if agent != BASELINE and name == SUITE[problem].baseline:
            continue
        for seed, result, _ in runs:
            columns = {
                "return": result.returns,
                "score": scale.by_episode(result),
                "mean_dist": result.mean_dists,
                "final_sq_dist": result.sq_dist[:, -1],
                "test_loss": result.test_loss[:, -1],
                "steps_to_threshold": scale.steps_to_threshold(result),
                "test_accuracy": result.test_accuracy[:, -1],
                "queries": result.queries,
            }
            for episode, values in enumerate(zip(*columns.values(), strict=True)):
                about = {"problem": problem, "agent": name, "seed": seed, "episode": episode}
                rows.append(about | dict(zip(columns, map(float, values), strict=True)))
    return rows
