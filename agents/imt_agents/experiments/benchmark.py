"""The benchmark: fixed budgets, frozen test episodes, scores from SGD (0) to a reference (1)."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from imt_agents.env_setup import EnvSetup
from imt_agents.experiments import suite
from imt_agents.experiments.executors import OnJob, run_jobs
from imt_agents.experiments.jobs import Job, source_of
from imt_agents.experiments.report import FILES, write_report
from imt_agents.experiments.summary import BASELINE, REFERENCE, Outcomes, Run
from imt_agents.experiments.tracking import Training
from imt_agents.seeds import Purpose
from imt_agents.teachers.building import make_teacher
from imt_agents.teachers.registry import teacher_class
from imt_gym import TeachingError
from imt_gym.errors import check_choice, check_count
from imt_gym.files import check_outputs


def benchmark(
    out: str | os.PathLike[str],
    agents: Sequence[str] = suite.AGENTS,
    quick: bool = False,
    seeds: int | None = None,
    problems: Sequence[str] = (),
    workers: int | None = None,
    ray: str | None = None,
    on_job: OnJob | None = None,
    settings: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Run the suite, write its tables and figures to `out`, and return its summary.

    Each of `settings` goes to the agents that take it or, as "ppo.gamma", to one.
    """
    agents = list(dict.fromkeys(agents))
    seeds = (suite.QUICK_SEEDS if quick else suite.FULL_SEEDS) if seeds is None else seeds
    check_count("seeds", seeds, 1, 1000)
    for agent in agents:
        if Path(agent).is_dir():
            raise TeachingError(
                f"The benchmark trains each agent afresh. Name {agent}'s class, not its folder."
            )
    for name in problems:
        check_choice("problem", name, [*suite.SUITE, *suite.TIERS])
    names = [
        name
        for name, problem in suite.SUITE.items()
        if ({name, problem.tier} & set(problems) if problems else problem.quick or not quick)
    ]
    check_outputs(Path(out) / name for name in FILES)
    plan = Plan(settings or {})
    for name in names:
        plan.add(name, agents, seeds)
    for name in plan.settings.keys() - plan.used:
        raise TeachingError(f"No agent that runs here has the setting {name!r}.")

    results = run_jobs([job for *_, job in plan.jobs], Path(out), workers, ray, on_job)
    finished: list[tuple[str, str, Run | str]] = []
    for (name, role, job), result in zip(plan.jobs, results, strict=True):
        if isinstance(result, str):
            finished.append((name, role, result))
        else:
            finished.append(
                (name, role, Run(job.seed, result, Training.read(job.folder(Path(out)))))
            )
    outcomes = Outcomes(finished)
    summary = outcomes.summary(agents) | {"settings": plan.settings, "refused": plan.refused}
    write_report(Path(out), outcomes, summary)
    return summary


class Plan:
    """The jobs to run, each with its problem and its role, and the reasons for those left out."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.used = settings, set[str]()
        self.jobs: list[tuple[str, str, Job]] = []
        self.refused: dict[str, dict[str, str]] = {}

    def add(self, name: str, agents: list[str], seeds: int) -> None:
        problem = suite.SUITE[name]
        setup = EnvSetup(problem.env_id, problem.options)
        self.jobs.append((name, BASELINE, _job(problem.baseline, problem)))
        told = problem.options | setup.omniscient_options()
        told = {key: value for key, value in told.items() if value is not None}
        for agent in problem.references:
            self.jobs.append((name, REFERENCE, replace(_job(agent, problem), options=told)))
        for agent in agents:
            runs = range(seeds if hasattr(teacher_class(agent), "learn") else 1)
            try:
                own = self._share(agent, make_teacher(agent, setup).settings)
            except TeachingError as error:
                self.refused.setdefault(agent, {})[name] = str(error)
                continue
            if own:
                make_teacher(agent, setup, own)  # a bad value stops everything at once
            job = _job(agent, problem)
            self.jobs += [(name, agent, replace(job, seed=seed, settings=own)) for seed in runs]

    def _share(self, agent: str, known: Collection[str]) -> dict[str, Any]:
        own = {}
        for key in sorted(self.settings, key=lambda key: "." in key):
            owner, _, name = key.rpartition(".")
            if owner in (agent, agent.rpartition(":")[2]) or (not owner and name in known):
                own[name] = self.settings[key]
                self.used.add(key)
        return own


def _job(agent: str, problem: suite.Problem) -> Job:
    return Job(
        agent,
        problem.env_id,
        options=problem.options,
        steps=problem.steps,
        episodes=suite.EPISODES,
        test_options=problem.test_options,
        purpose=Purpose.BENCHMARK,
        found_at=agent,
        source=source_of(agent),
    )
