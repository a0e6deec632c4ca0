"""Teachers side by side on the same episodes, against the baselines, with confidence intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from imt_agents.catalog import hire
from imt_agents.course import Course
from imt_agents.curves import Curves
from imt_agents.entrants import Entrant, enter_all
from imt_agents.greedy import is_quick
from imt_agents.playing import episode_count, play
from imt_agents.result import Result
from imt_agents.runs.identity import Classes
from imt_agents.seeds import Purpose, first_seed
from imt_gym.arrays import Array, to_numpy

RESAMPLES = 1000


@dataclass(frozen=True)
class Comparison:
    title: str
    seed: int
    results: dict[str, Result]

    reference: str
    """The baseline that differences are taken from."""
    guessing: dict[str, float]
    """The test scores of ignoring the input."""

    def as_json(self) -> dict[str, Any]:
        """Each teacher's scores, with 95% bootstrap intervals over the episodes."""
        reference = self.results[self.reference]
        teachers = {}
        for name, result in self.results.items():
            gaps = result.mean_dists - reference.mean_dists
            teachers[name] = result.summary() | {
                "mean_dist_interval": interval(result.mean_dists),
                "final_sq_dist_interval": interval(result.sq_dist[:, -1], np.median),
                "mean_dist_gap": float(gaps.mean()),
                "mean_dist_gap_interval": interval(gaps),
            }
        about = {"env": self.title, "episodes": len(reference.returns), "seed": self.seed}
        return about | {
            "reference": self.reference,
            "guessing": self.guessing,
            "teachers": teachers,
        }


def interval(values: Array, statistic: Any = np.mean) -> list[float]:
    """The 95% percentile bootstrap interval of `statistic` over the first axis."""
    rng = np.random.default_rng(0)
    draws = [
        statistic(values[rng.integers(len(values), size=len(values))]) for _ in range(RESAMPLES)
    ]
    return [float(end) for end in np.quantile(draws, [0.025, 0.975])]


def compare(
    teachers: list[Any],
    env_id: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    *,
    agent: Classes = None,
    **settings: Any,
) -> Comparison:
    """Score `teachers`, each as `evaluate` takes it, and the baselines, on the same episodes.

    Without `env_id`, the environment is the first teacher's own. `agent` may list a class for
    each run folder that needs one.
    """
    return against_baselines(
        enter_all(teachers, env_id, env_kwargs, seed, agent, settings), episodes
    )


def against_baselines(entrants: list[Entrant], episodes: int | None) -> Comparison:
    course = entrants[0].course
    episodes = episode_count(course, episodes)
    baselines = [*references(course), best_constant(course)]
    kinds = {baseline.name: type(baseline.teacher) for baseline in baselines}
    results: dict[str, Result] = {}
    for name, teacher, own_course in entrants:
        # A baseline's name is kept for the baseline itself.
        taken = name in results or type(teacher) is not kinds.get(name, type(teacher))
        results[f"{name} ({len(results) + 1})" if taken else name] = play(
            teacher, own_course, episodes
        )
    for name, teacher, own_course in baselines:
        results[name] = results.get(name) or play(teacher, own_course, episodes)
    guessing = Curves(course.lesson).guessing()
    return Comparison(course.title, course.seed, results, baselines[-2].name, guessing)


def references(course: Course) -> list[Entrant]:
    """SGD and, where it is quick, the greedy teacher. That one always knows everything."""
    course = course.vary(features=())
    found = [Entrant("sgd", *hire("sgd", course)[:2])]
    if is_quick(course.lesson):
        config = course.config
        name = "greedy" if config.knowledge == "omniscient" else "greedy (omniscient)"
        told = course.vary(
            knowledge="omniscient", teacher_features="same", init=config.init, reward=config.reward
        )
        found.append(Entrant(name, *hire("greedy", told)[:2]))
    return found


def best_constant(course: Course) -> Entrant:
    """The constant action with the best return, chosen on episodes of its own."""
    course = course.vary(features=())
    space, lesson = course.spec.action_space, course.lesson
    floats = (
        lesson.student.size
        + lesson.capability.draws
        + len(lesson.task.x_val) * lesson.validates * lesson.loss.outputs
    )
    room = min(512, max(300_000 // floats, 3))
    actions = np.linspace(-1, 1, 3)
    if isinstance(space, spaces.Discrete):
        actions = np.linspace(0, space.n - 1, min(int(space.n), room)).round().astype(int)
    repeats = min(room // len(actions), 32)
    students = course.episodes(len(actions) * repeats)
    seeds = first_seed(Purpose.SELECTION, course.seed) + np.tile(np.arange(repeats), len(actions))
    students.reset(seeds)
    taken = np.multiply.outer(actions.repeat(repeats), np.ones(space.shape or (), int))
    returns = to_numpy(sum(students.step(taken) for _ in range(lesson.steps)))
    best = actions[returns.reshape(len(actions), repeats).mean(1).argmax()].item()
    return Entrant(f"constant {best:g}", *hire("constant", course, {"action": best})[:2])
