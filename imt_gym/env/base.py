"""What the single, vector and SB3 environments have in common."""

from collections import deque
from typing import TYPE_CHECKING, Any

from imt_gym.arrays import Array, to_numpy
from imt_gym.batch import Batch
from imt_gym.capabilities import CAPABILITIES
from imt_gym.config import OPTIONS
from imt_gym.datasets.task import Task
from imt_gym.env.episodes import Episodes
from imt_gym.errors import check_choice, keywords
from imt_gym.observations import feature_names
from imt_gym.view import Spec, View

if TYPE_CHECKING:
    from imt_gym.env.render import Renderer

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}
MAX_RENDERED = 16


class BaseEnv:
    """The attributes that users read from `env.unwrapped`."""

    episodes: Episodes
    render_mode: str | None

    def _open(self, episodes: Episodes, render_mode: str | None) -> None:
        if render_mode is not None:
            check_choice("render_mode", render_mode, METADATA["render_modes"])
        self.episodes, self.render_mode = episodes, render_mode
        self._trail: deque[Array] = deque(maxlen=episodes.lesson.steps)
        self._renderer: Renderer | None = None

    @property
    def task(self) -> Task:
        """The task or, of several, the first student's."""
        tasks = self.episodes.tasks
        started = len(tasks) > 1 and self.episodes.episode.min() >= 0
        return tasks[int(self.episodes.moment.state.task[0])] if started else tasks[0]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return feature_names(self.episodes.lesson)

    @property
    def weights(self) -> Array:
        """A copy of each student's weights, in the order of `task.w_star`."""
        return self.episodes.weights()

    @property
    def buffers(self) -> dict[str, Array]:
        """A copy of the buffers that training changes in a module, such as BatchNorm's, by name."""
        return self.episodes.buffers()

    @property
    def last_batch(self) -> Batch:
        """The last `batch_size` examples taught. One that the student refused has weight 0."""
        return self.episodes.last_batch()

    @property
    def view(self) -> View:
        """What `Teacher.act` gets beside the observations."""
        return self.episodes.view()

    @property
    def teacher_spec(self) -> Spec:
        """What a teacher's constructor gets."""
        return Spec(self.episodes.lesson)

    def _step(self, actions: Any) -> Array:
        """Step, keeping the first students' distances if they may be drawn."""
        if not self.render_mode:
            return self.episodes.step(actions)
        before = to_numpy(self.episodes.sq_distance()[:MAX_RENDERED]).copy()
        rewards = self.episodes.step(actions)
        self._trail.append(before)
        return rewards

    def _frames(self) -> list[Array]:
        from imt_gym.env.render import Renderer

        self._renderer = self._renderer or Renderer()
        students = range(min(self.episodes.students, MAX_RENDERED))
        return [self._renderer.frame(self.episodes, i, list(self._trail)) for i in students]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_renderer": None}


def _frozen_option(name: str) -> property:
    def read(env: BaseEnv) -> Any:
        return env.episodes.lesson.option(name)

    def refuse(env: BaseEnv, value: Any) -> None:
        raise AttributeError(f"Options are frozen. Make a new environment with {name}={value!r}.")

    return property(read, refuse)


# Being there to read, they are also found by `set_wrapper_attr`, which would otherwise add them.
for _name in {
    *OPTIONS,
    "capability",
    *(name for capability in CAPABILITIES.values() for name in keywords(capability)),
}:
    setattr(BaseEnv, _name, _frozen_option(_name))
