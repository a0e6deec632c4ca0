"""The benchmark: fixed budgets, frozen test episodes, scores from SGD (0) to a reference (1)."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imt_agents.env_setup import EnvSetup
from imt_agents.experiments import suite
from imt_agents.experiments.executors import OnJob, run_jobs
from imt_agents.experiments.jobs import Job, source_of
from imt_agents.experiments.report import FILES, JobOutcome, write_report
from imt_agents.seeds import Purpose
from imt_agents.teachers.building import make_teacher
from imt_agents.teachers.registry import teacher_class
from imt_gym import TeachingError
from imt_gym.errors import check_choice, check_count
from imt_gym.files import check_outputs

REFERENCES = ("planner", "greedy")
"""Both are told everything. On each problem the better one's return counts as 1."""


def benchmark(
    out: str | os.PathLike[str],
    agents: Sequence[str] = suite.AGENTS,
    quick: bool = False,
    seeds: int | None = None,
    problems: Sequence[str] = (),
    workers: int | None = None,
    ray: str | None = None,
    on_job: OnJob | None = None,
) -> dict[str, Any]:
    """Run the suite, write its tables and figures to `out`, and return its summary."""
    seeds = (suite.QUICK_SEEDS if quick else suite.FULL_SEEDS) if seeds is None else seeds
    check_count("seeds", seeds, 1, 1000)
    for agent in agents:
        if Path(agent).is_dir():
            raise TeachingError(
                f"The benchmark trains each agent afresh. Name {agent}'s class, not its folder."
            )
    for name in problems:
        check_choice("problem", name, suite.SUITE)
    names = problems or [
        name for name, problem in suite.SUITE.items() if problem.quick or not quick
    ]

    check_outputs(Path(out) / name for name in FILES)
    planned: list[tuple[str, str, Job]] = []
    refused: dict[str, dict[str, str]] = {}
    for name in names:
        problem = suite.SUITE[name]
        setup = EnvSetup(problem.env_id, problem.options)
        planned.append((name, "sgd", _job("sgd", problem, 0)))
        told = setup.omniscient_options()
        planned += [(name, "reference", _job(agent, problem, 0, told)) for agent in REFERENCES]
        for agent in dict.fromkeys(agents):
            learns = hasattr(teacher_class(agent), "learn")
            try:
                make_teacher(agent, setup)
            except TeachingError as error:
                refused.setdefault(agent, {})[name] = str(error)
                continue
            if agent != "sgd":  # it is there already
                runs = range(seeds if learns else 1)
                planned += [(name, agent, _job(agent, problem, seed)) for seed in runs]

    outcomes = run_jobs([job for *_, job in planned], Path(out), workers, ray, on_job)
    entries = [
        JobOutcome(name, role, job.seed, outcome)
        for (name, role, job), outcome in zip(planned, outcomes, strict=True)
    ]
    return write_report(Path(out), entries, list(dict.fromkeys(agents)), refused)


def _job(agent: str, problem: suite.Problem, seed: int, told: dict[str, Any] | None = None) -> Job:
    options = problem.options | (told or {})
    return Job(
        agent,
        problem.env_id,
        seed,
        options,
        steps=problem.steps,
        episodes=suite.EPISODES,
        test_options=problem.test_options,
        purpose=Purpose.BENCHMARK,
        found_at=agent,
        source=source_of(agent),
    )
