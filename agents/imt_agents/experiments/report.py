"""The benchmark's summary, as JSON, CSV, Markdown and LaTeX."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imt_agents.evaluation.plots import save_figure
from imt_agents.evaluation.result import Result
from imt_agents.experiments import tables
from imt_agents.experiments.figures import curves_figure, scores_figure, short_names
from imt_agents.experiments.statistics import Scale, interquartile_mean
from imt_agents.experiments.suite import SUITE, VERSION
from imt_agents.runs.folder import json_text
from imt_gym import TeachingError

FILES = (
    *("summary.json", "episodes.csv", "results.md", "results.tex"),
    *("scores.png", "scores.pdf", "curves.png", "curves.pdf"),
)


class JobOutcome(NamedTuple):
    problem: str
    agent: str
    """An agent, "sgd" or "reference"."""
    seed: int
    outcome: Result | str


def write_report(
    out: Path, entries: list[JobOutcome], agents: list[str], refused: dict[str, dict[str, str]]
) -> dict[str, Any]:
    problems = list(dict.fromkeys(entry.problem for entry in entries))
    runs: dict[tuple[str, str], list[Result]] = {}
    failed: dict[str, dict[str, str]] = {}
    for problem, agent, _, outcome in entries:
        if not isinstance(outcome, str):
            runs.setdefault((problem, agent), []).append(outcome)
        elif agent in ("sgd", "reference"):
            raise TeachingError(f"A baseline failed on {problem}: {outcome}")
        else:
            failed.setdefault(agent, {})[problem] = outcome
    for agent, reasons in failed.items():  # the seeds that survived would flatter it
        for problem in reasons:
            runs.pop((problem, agent), None)
    scales = {
        problem: Scale(
            runs[problem, "sgd"][0],
            max(runs[problem, "reference"], key=lambda result: result.returns.mean()),
            "test_loss" if SUITE[problem].group == "hidden target" else "sq_dist",
        )
        for problem in problems
    }

    summary: dict[str, Any] = {"suite_version": VERSION, "groups": {}, "problems": {}}
    scores = {}
    for (problem, agent), results in runs.items():
        if agent in agents:
            scale = scales[problem]
            scores[problem, agent] = np.array([scale.scores(result) for result in results])
            steps = np.concatenate([scale.steps_to_threshold(result) for result in results])
            median = np.quantile(steps, 0.5, method="higher")
            summary["problems"].setdefault(problem, {})[agent] = {
                "score": scores[problem, agent].mean(),
                "steps_to_threshold": None if np.isinf(median) else median,
                "never_reached": np.isinf(steps).mean(),
            }
    for group in dict.fromkeys(SUITE[problem].group for problem in problems):
        members = [problem for problem in problems if SUITE[problem].group == group]
        summary["groups"][group] = {
            agent: interquartile_mean(np.array([scores[problem, agent] for problem in members]))
            for agent in agents
            if all((problem, agent) in scores for problem in members)
        }
    summary |= {"agents": agents, "refused": refused, "failed": failed}

    tables.write_text(out / "summary.json", json_text(summary))
    tables.write_csv(out / "episodes.csv", _episode_rows(entries, scales))
    titled = result_tables(summary)
    pages = (f"{title}\n\n{tables.markdown(rows)}" for title, rows in titled.items())
    tables.write_text(out / "results.md", "\n".join(pages))
    pages = (f"% {title}\n{tables.latex(rows)}" for title, rows in titled.items())
    tables.write_text(out / "results.tex", "\n".join(pages))
    figures = {"scores": scores_figure(summary), "curves": curves_figure(runs, scales, agents)}
    for name, figure in figures.items():
        save_figure(figure, out / f"{name}.png")
        save_figure(figure, out / f"{name}.pdf")
    return summary


def result_tables(summary: dict[str, Any]) -> dict[str, list[list[str]]]:
    """Each table's rows, by its title. The first row is the header."""
    agents, short = summary["agents"], short_names(summary["agents"])

    def by_problem(cell: Any) -> list[list[str]]:
        def text(problem: str, agent: str) -> str:
            found = summary["problems"][problem].get(agent)
            return (
                cell(found) if found else "failed" * (problem in summary["failed"].get(agent, {}))
            )

        return [["problem", *short]] + [
            [p, *(text(p, a) for a in agents)] for p in summary["problems"]
        ]

    def steps(found: dict[str, Any]) -> str:
        median = (
            "never" if found["steps_to_threshold"] is None else f"{found['steps_to_threshold']:.0f}"
        )
        return f"{median} ({found['never_reached']:.0%})"

    groups, form = summary["groups"], "{iqm:.2f} [{low:.2f}, {high:.2f}]"
    overall = [
        [
            name,
            *(form.format(**group[agent]) if agent in group else "" for group in groups.values()),
        ]
        for agent, name in zip(agents, short, strict=True)
    ]
    return {
        "Interquartile mean [95% interval]; SGD is 0, the better of planner and greedy 1": [
            ["agent", *groups],
            *overall,
        ],
        "Mean score on each problem": by_problem(lambda found: f"{found['score']:.2f}"),
        "Median updates to SGD's final level (episodes that never reach it)": by_problem(steps),
    }


def _episode_rows(entries: list[JobOutcome], scales: dict[str, Scale]) -> list[dict[str, Any]]:
    rows = []
    for problem, agent, seed, result in entries:
        scale = scales[problem]
        if isinstance(result, str) or (agent == "reference" and result is not scale.reference):
            continue
        columns = {
            "return": result.returns,
            "score": scale.scores(result),
            "mean_dist": result.mean_dists,
            "final_sq_dist": result.sq_dist[:, -1],
            "test_loss": result.test_loss[:, -1],
            "steps_to_threshold": scale.steps_to_threshold(result),
        }
        for episode, values in enumerate(zip(*columns.values(), strict=True)):
            about = {"problem": problem, "agent": agent, "seed": seed, "episode": episode}
            rows.append(about | dict(zip(columns, map(float, values), strict=True)))
    return rows
