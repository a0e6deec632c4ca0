"""The benchmark's statistics (Agarwal et al. 2021), tables and figures."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import trim_mean

from imt_agents.plots import draw_curves, literal, save_figure
from imt_agents.result import Result
from imt_agents.runs.folder import write_json
from imt_agents.workbench import tables
from imt_agents.workbench.suite import SUITE, VERSION
from imt_gym import TeachingError
from imt_gym.arrays import Array

RESAMPLES = 2000


class Entry(NamedTuple):
    problem: str
    agent: str
    """An agent, "sgd" or "reference"."""
    seed: int
    outcome: Result | str


class Scale(NamedTuple):
    """What one problem's scores are measured against."""

    sgd: Result
    reference: Result
    curve: str

    def scores(self, result: Result) -> Array:
        """Each episode's gain over SGD on that same episode, as a share of the reference's mean."""
        return (result.returns - self.sgd.returns) / (
            self.reference.returns - self.sgd.returns
        ).mean()

    def steps_to_threshold(self, result: Result) -> Array:
        """When each episode first does as well as SGD does at its end; infinity if never."""
        values = getattr(result, self.curve)
        steps = np.arange(values.shape[1]) if self.curve == "sq_dist" else result.curve_steps
        reached = values <= getattr(self.sgd, self.curve)[:, -1:]
        return np.where(reached.any(1), steps[reached.argmax(1)], np.inf)


def interquartile_mean(scores: Array, seed: int = 0) -> dict[str, float]:
    """Over problems and runs, of `scores` (problems, runs, episodes), with its 95% interval.

    The bootstrap redraws the runs and the episodes within each problem.
    """
    rng, (problems, runs, episodes) = np.random.default_rng(seed), scores.shape
    counts = rng.multinomial(episodes, np.full(episodes, 1 / episodes), (RESAMPLES, problems))
    means = np.einsum("bpe,pre->bpr", counts / episodes, scores)
    redrawn = np.take_along_axis(means, rng.integers(runs, size=means.shape), 2)
    low, high = np.quantile(trim_mean(redrawn.reshape(RESAMPLES, -1), 0.25, 1), [0.025, 0.975])
    return {"iqm": float(trim_mean(scores.mean(2).ravel(), 0.25)), "low": low, "high": high}


def write_report(
    out: Path, entries: list[Entry], agents: list[str], refused: dict[str, dict[str, str]]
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

    write_json(out / "summary.json", summary)
    tables.write_csv(out / "episodes.csv", _episode_rows(entries, scales))
    titled = result_tables(summary)
    pages = (f"{title}\n\n{tables.markdown(rows)}" for title, rows in titled.items())
    tables.write_text(out / "results.md", "\n".join(pages))
    pages = (f"% {title}\n{tables.latex(rows)}" for title, rows in titled.items())
    tables.write_text(out / "results.tex", "\n".join(pages))
    figures = {"scores": _scores_figure(summary), "curves": _curves_figure(runs, scales, agents)}
    for name, figure in figures.items():
        save_figure(figure, out / f"{name}.png")
        save_figure(figure, out / f"{name}.pdf")
    return summary


def result_tables(summary: dict[str, Any]) -> dict[str, list[list[str]]]:
    """Each table's rows, by its title. The first row is the header."""
    agents, short = summary["agents"], _short_names(summary["agents"])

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


def _short_names(agents: list[str]) -> list[str]:
    names = [agent.rpartition(":")[2] for agent in agents]
    return [
        name if names.count(name) == 1 else agent for name, agent in zip(names, agents, strict=True)
    ]


def _episode_rows(entries: list[Entry], scales: dict[str, Scale]) -> list[dict[str, Any]]:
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


def _scores_figure(summary: dict[str, Any]) -> Figure:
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
    panels[0].set_yticks(range(len(agents)), [literal(name) for name in _short_names(agents)])
    return figure


def _curves_figure(
    runs: dict[tuple[str, str], list[Result]], scales: dict[str, Scale], agents: list[str]
) -> Figure:
    columns = min(len(scales), 3)
    rows = -(-len(scales) // columns)
    figure = Figure(figsize=(4 * columns, 2.8 * rows + 0.6), dpi=140, layout="constrained")
    names = dict(zip(agents, _short_names(agents), strict=True))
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
