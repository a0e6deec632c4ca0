"""The `report` that a learner calls: it logs, evaluates and saves checkpoints."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.comparison import references
from imt_agents.evaluation.curves import Curves
from imt_agents.evaluation.result import Result
from imt_agents.evaluation.rollouts import MAX_RECORDED, default_episodes, run_episodes
from imt_agents.protocol import Saveable, Teacher
from imt_agents.runs.folder import Progress, RunFolder
from imt_agents.seeds import Purpose
from imt_agents.training.baselines import draw_baselines
from imt_agents.training.logger import TensorBoardLogger, forgiving

EVALUATIONS, LOG_POINTS, PICTURES = 12, 200, 3
SAVE_SECONDS = 30.0

OnProgress = Callable[[int, int, dict[str, float], Path], None]
"""Called with the steps done, the steps in all, the latest scores and the run folder."""
OnCheckpoint = Callable[[int, Any], None]


class Hooks(NamedTuple):
    on_progress: OnProgress | None
    on_checkpoint: OnCheckpoint | None


class BudgetSpent(Exception):
    """It stops a learner whose budget is enforced."""


class Monitor:
    """Evaluations fall at fixed step counts, so the clock never decides which is best."""

    def __init__(
        self,
        teacher: Teacher,
        setup: EnvSetup,
        run: RunFolder,
        logger: TensorBoardLogger,
        total: int,
        hooks: Hooks,
        enforced: bool,
    ) -> None:
        self.teacher, self.setup, self.run, self.logger = teacher, setup, run, logger
        self.total, self.enforced, (self.on_progress, self.on_checkpoint) = total, enforced, hooks
        self.progress = run.progress()
        self.offset = self.step = self.logged_step = self.progress.last if self.progress else 0
        self.evaluated_step = self.taken = self.reported = self.step
        self.saved_at = self.logged_at = time.monotonic()
        self.scores: dict[str, float] = {}
        self.references = {r.name: self._score(r.teacher, r.setup) for r in references(setup)}
        self.guessing = Curves(setup.lesson).guessing()
        with forgiving("The baselines"):
            draw_baselines(run.path, setup, self.references, total)

    def count(self, steps: int) -> None:
        """Called before each step of an environment that the learner has made."""
        if self.enforced and self.taken + steps > self.total:
            raise BudgetSpent
        self.taken += steps

    def __call__(self, steps: int, **scalars: float) -> None:
        self.reported = self.offset + int(steps)
        if self.overspent:
            raise BudgetSpent
        before, self.step = self.step, max(self.reported, self.step)
        if self._crossed(before, LOG_POINTS):
            now = time.monotonic()
            speed = (self.step - self.logged_step) / max(now - self.logged_at, 1e-9)
            tags = {tag if "/" in tag else f"train/{tag}": value for tag, value in scalars.items()}
            self.logger.scalars(self.step, tags | {"time/steps_per_second": speed})
            self.logged_step, self.logged_at = self.step, now
        overdue = time.monotonic() > self.saved_at + SAVE_SECONDS
        if self._crossed(before, EVALUATIONS):
            self.evaluate(picture=self._crossed(before, PICTURES))
        elif overdue and self.progress and self.step > before:
            self._save(self.progress._replace(last=self.step))
        if self.on_progress:
            self.on_progress(self.step, self.total, self.scores, self.run.path)

    @property
    def overspent(self) -> bool:
        """Whether a learner that simulates its own students has gone too far for this to count."""
        return self.enforced and self.reported > self.total

    def evaluate(self, picture: bool = False) -> None:
        """Score the teacher on the selection episodes, and save it."""
        started = time.monotonic()
        result = self._score(self.teacher, self.setup)
        self.scores, self.evaluated_step = result.summary(), self.step
        self.logger.evaluation(self.step, result, self.references, self.guessing)
        if picture:
            self.logger.teaching_curve(self.step, {"teacher": result} | self.references)
            if hasattr(self.teacher, "pictures"):
                self.logger.images(self.step, self.teacher.pictures)
        score = self.scores["return"]
        latest = getattr(self.teacher, "keeps_last", False)
        if self.progress is None or latest or score > self.progress.best_return:
            self._save(Progress(self.step, self.step, score))
        else:
            self._save(self.progress._replace(last=self.step))
        if self.on_checkpoint:
            self.on_checkpoint(max(self.taken, self.reported), self.teacher)
        self.logged_at += time.monotonic() - started

    def finish(self) -> None:
        """Count whatever the learner did after its last report."""
        if self.evaluated_step < self.total and not self.overspent:
            self.step = max(self.step + (self.step == self.evaluated_step), self.total)
            self.evaluate()

    def _crossed(self, before: int, parts: int) -> bool:
        return self.step * parts // self.total > before * parts // self.total

    def _score(self, teacher: Teacher, setup: EnvSetup) -> Result:
        # Every seed has the same episodes, so that the curves of several runs can be compared.
        setup = setup.vary(0, reward=setup.lesson.objective)
        episodes = min(default_episodes(setup) // 4, MAX_RECORDED // setup.lesson.rule.horizon)
        return run_episodes(teacher, setup, episodes, Purpose.SELECTION, 10, self.setup.seed)

    def _save(self, progress: Progress) -> None:
        if isinstance(self.teacher, Saveable):
            self.run.checkpoint(self.teacher, progress)
        self.progress, self.saved_at = progress, time.monotonic()
