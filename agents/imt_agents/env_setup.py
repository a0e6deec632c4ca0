"""An environment id with its options: what a teacher is trained or scored on."""

from functools import cached_property
from pathlib import Path
from typing import Any

from imt_agents.seeds import MAX_RUN_SEED
from imt_gym import Spec
from imt_gym.classroom import Lesson
from imt_gym.datasets import load_tasks
from imt_gym.env.episodes import Episodes
from imt_gym.errors import check_count
from imt_gym.lessons import make_config, make_lesson
from imt_gym.registry import options_of


class EnvSetup:
    def __init__(self, env_id: str, options: dict[str, Any] | None = None, seed: int = 0) -> None:
        self.env_id, self.seed = env_id, seed
        check_count("seed", seed, 0, MAX_RUN_SEED)
        self.options = options_of(env_id) | (options or {})
        self.task = self.options.pop("task", None)
        """As the user named it; `tasks` holds it loaded."""
        self.config = make_config(**self.options)
        self.tasks = load_tasks(self.task)
        self.loaded_options: dict[str, Any] = self.options | {"task": self.tasks}

    @property
    def title(self) -> str:
        """The id, unless the user has replaced its task."""
        own = options_of(self.env_id).get("task")
        if isinstance(self.task, str) and self.task == own:
            return self.env_id
        name = Path(self.task).name if isinstance(self.task, str | Path) else "your task"
        return f"IMT/{self.config.capability}-v0 on {name}"

    def vary(self, seed: int | None = None, /, **options: Any) -> EnvSetup:
        seed = self.seed if seed is None else seed
        varied = EnvSetup(self.env_id, self.loaded_options | options, seed)
        varied.task = options.get("task", self.task)
        return varied

    def reading(self, features: tuple[str, ...] | None) -> EnvSetup:
        """This setup for a teacher that reads these features, unless the user has chosen some."""
        if features is None or self.config.features is not None:
            return self
        return self.vary(features=features)

    def omniscient_options(self) -> dict[str, Any]:
        """What to change for a teacher to be told everything, on the same episodes and reward."""
        same = {"init": self.config.init, "reward": self.config.reward}
        unset = dict.fromkeys(("queries", "assumed_lr", "assumed_optimizer", "answers"))
        return same | unset | {"knowledge": "omniscient", "teacher_features": "same"}

    @cached_property
    def lesson(self) -> Lesson:
        return make_lesson(self.tasks, self.config)

    @cached_property
    def spec(self) -> Spec:
        return Spec(self.lesson, self.seed)

    def episodes(self, students: int) -> Episodes:
        return Episodes(self.tasks, self.lesson, students)

    def interface(self) -> dict[str, Any]:
        """What must be the same for a teacher trained here to act somewhere else."""
        return {
            "capability": self.config.capability,
            "action space": str(self.spec.action_space),
            "student size": self.spec.lesson.student.size,
            "features": list(self.lesson.features),
            "observation size": self.lesson.columns,
            "columns of an example": self.spec.layout.examples.shape[1],
        }
