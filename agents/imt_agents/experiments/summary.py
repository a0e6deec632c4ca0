"""From the benchmark's jobs to its numbers."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from imt_agents.evaluation.result import Result
from imt_agents.experiments.statistics import Scale, Scores, interquartile_mean, mean_score
from imt_agents.experiments.suite import SUITE, VERSION
from imt_agents.experiments.tracking import Training
from imt_gym import TeachingError

BASELINE, REFERENCE = "baseline", "reference"


class Run(NamedTuple):
    seed: int
    result: Result
    training: Training


class Outcomes:
    """Every job's outcome, by problem and by agent, `BASELINE` or `REFERENCE`."""

    def __init__(self, jobs: list[tuple[str, str, Run | str]]) -> None:
        self.runs: dict[tuple[str, str], list[Run]] = {}
        self.failed: dict[str, dict[str, str]] = {}
        for problem, agent, outcome in jobs:
            if not isinstance(outcome, str):
                self.runs.setdefault((problem, agent), []).append(outcome)
            elif agent in (BASELINE, REFERENCE):
                raise TeachingError(f"A baseline failed on {problem}: {outcome}")
            else:
                self.failed.setdefault(agent, {})[problem] = outcome
        for agent, reasons in self.failed.items():  # the seeds that survived would flatter it
            for problem in reasons:
                self.runs.pop((problem, agent), None)
        self.scales = {problem: self._scale(problem) for problem, *_ in jobs}

    def scores(self, problem: str, agent: str) -> Scores:
        scale, runs = self.scales[problem], self.runs[problem, agent]
        return scale.scores(np.array([scale.outcomes(run.result) for run in runs]))

    def summary(self, agents: list[str]) -> dict[str, Any]:
        found: dict[str, Any] = {"suite_version": VERSION, "agents": agents}
        found |= {key: {} for key in ("labels", "groups", "differences", "problems")}
        shown = [*agents, REFERENCE]
        for group in dict.fromkeys(SUITE[problem].group for problem in self.scales):
            whole = [name for name, problem in SUITE.items() if problem.group == group]
            members = [name for name in whole if name in self.scales]
            part = f" ({len(members)} of {len(whole)})" * (members != whole)
            means = {
                agent: interquartile_mean([self.scores(problem, agent) for problem in members])
                for agent in shown
                if all((problem, agent) in self.runs for problem in members)
            }
            found["labels"][group] = group + part
            found["groups"][group] = {a: {"iqm": m.value} | m.interval() for a, m in means.items()}
            differences = found["differences"].setdefault(group, {})
            for first, second in itertools.combinations(means, 2):
                gap = means[second].minus(means[first])
                differences.setdefault(second, {})[first] = {"gap": gap.value} | gap.interval()
        for problem in self.scales:
            ran = [agent for agent in shown if (problem, agent) in self.runs]
            found["problems"][problem] = {agent: self._details(problem, agent) for agent in ran}
        return found | {"failed": self.failed}

    def _scale(self, problem: str) -> Scale:
        baseline = self.runs[problem, BASELINE][0].result
        if (problem, REFERENCE) not in self.runs:
            return Scale(baseline, None, "test_accuracy")
        best = max(self.runs[problem, REFERENCE], key=lambda run: run.result.returns.mean())
        self.runs[problem, REFERENCE] = [best]
        hidden = SUITE[problem].options.get("knowledge") in ("hidden_target", "hidden_both")
        return Scale(baseline, best.result, "test_loss" if hidden else "sq_dist")

    def _details(self, problem: str, agent: str) -> dict[str, Any]:
        scale, runs = self.scales[problem], self.runs[problem, agent]
        score = mean_score(self.scores(problem, agent))
        updates = np.concatenate([scale.steps_to_threshold(run.result) for run in runs])
        median = np.quantile(updates, 0.5, method="higher")
        accuracy = np.mean([run.result.test_accuracy[:, -1] for run in runs])
        curves = [_learning_curve(scale, run.training) for run in runs if len(run.training.steps)]
        return {
            "score": score.value,
            **score.interval(),
            "last_checkpoint": np.mean([curve["scores"][-1] for curve in curves])
            if curves
            else None,
            "test_accuracy": None if np.isnan(accuracy) else accuracy,
            "training_steps": max((curve["steps"][-1] for curve in curves), default=0),
            "queries": np.mean([run.result.queries for run in runs]),
            "seconds": np.mean([run.training.seconds for run in runs]),
            "steps_to_threshold": None if np.isinf(median) else median,
            "never_reached": np.isinf(updates).mean(),
            "learning_curves": curves,
        }


def _learning_curve(scale: Scale, training: Training) -> dict[str, list[float]]:
    outcomes = training.returns if scale.reference else 100 * training.test_accuracy
    return {"steps": training.steps.tolist(), "scores": scale.scores(outcomes).means.tolist()}
