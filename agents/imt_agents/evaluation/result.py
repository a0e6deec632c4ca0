"""The scores of one teacher on a set of episodes."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from imt_agents.taught.recording import Recording
from imt_gym.errors import TeachingError, check_count

if TYPE_CHECKING:
    from pandas import DataFrame

    from imt_agents.taught.student import TaughtStudent

TEST_SCORES = ("test_loss", "test_accuracy", "test_balanced_accuracy", "test_r2")
CURVES = ("train_loss", *TEST_SCORES)


class Deferred(NamedTuple):
    """A curve of which only the end has been measured. The rest can cost more than its episode."""

    last: np.ndarray
    whole: Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class Result:
    """Every array has one row for each episode."""

    sq_dist: np.ndarray = field(repr=False)
    """‖w − w*‖² after each update, from 0: (episodes, horizon + 1).

    From a target model it is the distance in outputs; NaN if a real network's target is hidden.
    """
    returns: np.ndarray = field(repr=False)
    """The sum of the environment's rewards."""
    queries: np.ndarray = field(repr=False)
    actions: np.ndarray = field(repr=False)
    """The action taken just before each of `curve_steps[1:]`; for a Box, its first entry."""
    train_loss: np.ndarray = field(repr=False)
    """This and the arrays below have a column for each of `curve_steps`."""
    test_loss: np.ndarray = field(repr=False)
    test_accuracy: np.ndarray = field(repr=False)
    """NaN for regression. Without a test split, every test score is NaN."""
    test_balanced_accuracy: np.ndarray = field(repr=False)
    """The mean over the classes of the share of each that is classified rightly."""
    test_r2: np.ndarray = field(repr=False)
    """The share of the targets' variance that is explained; NaN for classes."""
    difficulty: np.ndarray = field(repr=False)
    """‖g‖² of the example last taught (appendix A); NaN at step 0."""
    usefulness: np.ndarray = field(repr=False)
    """⟨δ, g⟩ of that example."""
    seconds: np.ndarray = field(repr=False)
    """For a real network, what one student and its teacher have taken so far; otherwise NaN."""
    curve_steps: np.ndarray = field(repr=False)
    recordings: tuple[Recording, ...] = field(default=(), repr=False)

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if isinstance(value, Deferred):
            value = vars(self)[name] = value.whole()
        return value

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | self.arrays()

    def arrays(self) -> dict[str, Any]:
        """Every array, by its name."""
        return {item.name: getattr(self, item.name) for item in fields(self)[:-1]}

    def last(self, curve: str) -> np.ndarray:
        """Each episode's last value of a curve, such as "test_accuracy"."""
        value = vars(self)[curve]
        return value.last if isinstance(value, Deferred) else value[:, -1]

    def student(self, episode: int = 0) -> TaughtStudent:
        """The student as this episode left it. It needs `record=True`."""
        from imt_agents.taught.student import TaughtStudent

        recording, place = self._recorded(episode)
        task = recording.lesson.data.tasks[int(recording.end.task[place])]
        return TaughtStudent.of(task, recording.end, place)

    def curriculum(self, episode: int = 0) -> DataFrame:
        """A line for each example taught in this episode, in order. It needs `record=True`."""
        from imt_agents.taught.curriculum import curriculum

        return curriculum(*self._recorded(episode))

    def _recorded(self, episode: int) -> tuple[Recording, int]:
        if not self.recordings:
            raise TeachingError("Nothing was recorded. Score it with evaluate(..., record=True).")
        check_count("episode", episode, -len(self.returns), len(self.returns) - 1)
        index, place = divmod(episode % len(self.returns), self.recordings[0].students)
        return self.recordings[index], place

    @property
    def final_sq_dist(self) -> float:
        """The median over episodes, at the last step."""
        return float(np.median(self.sq_dist[:, -1]))

    @property
    def mean_dists(self) -> np.ndarray:
        """Each episode's distance, averaged over updates 1 to the horizon."""
        return np.sqrt(self.sq_dist[:, 1:]).mean(1)

    @property
    def mean_dist(self) -> float:
        """The mean of `mean_dists`: the usual score, where lower is better."""
        return float(self.mean_dists.mean())

    @property
    def headline(self) -> str:
        """The score that tables and plots lead with: a real network's test score, if it has one."""
        scores = self.summary()
        order = (
            ("test_accuracy", "test_r2", "mean_dist", "train_loss")
            if "seconds" in scores
            else ("mean_dist",)
        )
        return next((name for name in order if name in scores), "train_loss")

    def summary(self) -> dict[str, float]:
        """The headline scores, without those that this task does not have."""
        scores = {
            "mean_dist": self.mean_dist,
            "final_sq_dist": self.final_sq_dist,
            "return": self.returns.mean(),
            **{name: self.last(name).mean() for name in CURVES},
            "difficulty": self.difficulty[:, 1:].mean(),
            "usefulness": self.usefulness[:, 1:].mean(),
            "seconds": self.seconds[:, -1].mean(),
            "queries": self.queries.mean() or np.nan,
        }
        return {name: float(score) for name, score in scores.items() if not np.isnan(score)}

    def __repr__(self) -> str:
        scores = self.summary()
        shown = dict.fromkeys(
            name for name in (self.headline, "mean_dist", "final_sq_dist") if name in scores
        )
        listed = ", ".join(f"{name}={scores[name]:.4g}" for name in shown)
        return f"Result(episodes={len(self.returns)}, {listed})"

    @staticmethod
    def join(parts: list[Result]) -> Result:
        def whole(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {
            name: Deferred(np.concatenate([p.last(name) for p in parts]), partial(whole, name))
            if name in CURVES
            else whole(name)
            for name in (item.name for item in fields(Result)[:-2])
        }
        recordings = tuple(recording for part in parts for recording in part.recordings)
        return Result(**joined, curve_steps=parts[0].curve_steps, recordings=recordings)
