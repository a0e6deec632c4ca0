"""The state around the pure step: seeds, starts, draws and episode ends, for N students.

The single, vector and SB3 environments are all thin layers over this class.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imt_gym.arrays import Array, dot, namespace, to_numpy
from imt_gym.batch import Batch, student_first
from imt_gym.classroom import AS_DRAWN, Lesson, Moment, State, step, streams
from imt_gym.classroom.moment import NO_HISTORY
from imt_gym.datasets import load_tasks
from imt_gym.datasets.checks import as_weights
from imt_gym.datasets.task import Task
from imt_gym.env.actions import ActionChecker
from imt_gym.env.asking import Asking
from imt_gym.env.remembering import Remembering
from imt_gym.env.replay_stream import ReplayStream
from imt_gym.errors import TeachingError, check_choice, check_count, check_memory
from imt_gym.lessons import make_config, make_lesson
from imt_gym.observations import in_output_space, observe
from imt_gym.rewards import REWARDS
from imt_gym.students import properties
from imt_gym.view import View

MAX_SEED = 2**63 - 1

Seeds = int | Sequence[int | None] | NDArray[np.integer] | None


class Episodes:
    def __init__(
        self, tasks: tuple[Task, ...], lesson: Lesson, students: int, max_steps: int | None = None
    ) -> None:
        check_count("num_envs", students, 1, MAX_SEED)
        check_memory("The number of students", students, lesson.floats_per_student, "numbers")
        if max_steps is not None:
            check_count("max_episode_steps", max_steps, 1, MAX_SEED)
        self.tasks, self.lesson, self.students, self.max_steps = tasks, lesson, students, max_steps
        self.check_actions = ActionChecker(lesson, students)
        self.reward = REWARDS[lesson.config.reward].compute
        self.replay = ReplayStream(students, lesson) if "replay" in lesson.provides else None
        self.stream = self.replay or streams.ExampleStream(students, lesson)
        self.seeds = np.random.default_rng().integers(MAX_SEED, size=students)
        self.episode = np.full(students, -1)
        self.queries = np.zeros(students, np.int64)
        self.taught: deque[Batch] = deque(maxlen=lesson.rule.period)
        self.memory = Remembering(lesson, students) if Remembering.is_needed(lesson) else None
        self.asking = Asking(lesson, self.queries) if Asking.is_needed(lesson) else None
        self.on_step: Callable[[int], None] | None = None
        """Called with the number of students, before each step."""
        # Ends are kept as times on one clock, so that an ordinary step compares just two integers.
        self.clock = self.next_end = 0
        self.began, self.ends = np.zeros((2, students), np.int64)

    @staticmethod
    def from_options(
        students: int, max_steps: int | None, capability: str, task: Any = None, **options: Any
    ) -> Episodes:
        config = make_config(capability, **options)
        tasks = load_tasks(task)
        return Episodes(tasks, make_lesson(tasks, config), students, max_steps)

    @cached_property
    def moment(self) -> Moment:
        """The students now. `reset` and `step` set it."""
        raise TeachingError("Call reset() first, for every student.")

    def reset(
        self, seeds: Seeds = None, mask: Array | None = None, options: dict[str, Any] | None = None
    ) -> None:
        """Start the masked students' next episodes or, where a seed is given, that seed's first."""
        everyone = mask is None or mask.all()
        old = None if everyone else self.moment.state
        chosen = np.arange(self.students) if mask is None else np.flatnonzero(mask)
        given = self._given_seeds(seeds)[chosen]
        w0 = self._given_starts(options or {})

        self.seeds[chosen] = np.where(given < 0, self.seeds[chosen], given)
        self.episode[chosen] = np.where(given < 0, self.episode[chosen] + 1, 0)
        keys = streams.episode_keys(self.seeds[chosen], self.episode[chosen])
        task = streams.task_indices(keys, len(self.tasks))
        weights = self._starts(keys, task) if w0 is None else w0[:, chosen]
        order = properties(self.lesson.student).order
        weights = self.lesson.data.array(np.asarray(weights, order=order))
        state = self.lesson.rule.start(weights, self.lesson.data.move(task), keys)
        if old is not None:
            state = old.map(partial(_replaced, self.lesson.data.move(chosen)), state)

        self.stream.restart(chosen, keys)
        self.queries[chosen] = 0
        self.began[chosen] = self.clock
        if self.memory:
            self.memory.restart(chosen, keys)
        if self.asking:
            self.asking.restart(chosen, state, self.stream.rows, self.clock - self.began)
        self._arrive(state, self.stream.rows)
        self.end_after(min(self.lesson.steps, self.max_steps or MAX_SEED), chosen)

    def end_after(self, steps: Array | int, chosen: Array) -> None:
        """Cut the chosen students' current episodes off after this many more steps."""
        self.ends[chosen] = self.clock + steps
        self.next_end = int(self.ends.min())

    def step(self, actions: Any) -> Array:
        """Teach every student one step, and return the rewards."""
        before = self.moment
        self.advance(actions)
        return self.reward(before, self.moment)

    def advance(self, actions: Any) -> Any:
        """`step`, without the cost of the rewards. It returns the actions, as checked."""
        before = self.moment
        checked = actions if actions is AS_DRAWN else self.check_actions(actions)
        if self.on_step:
            self.on_step(self.students)
        state = step(self.lesson, before.state, before.rows, checked, before)
        if self.memory:
            self.memory.record(before, checked)
        if self.replay:
            self.replay.record(before, checked)
        self.taught.append(state.taught)  # type: ignore[arg-type]
        self.clock += 1
        rows = self.stream.advance()
        if self.asking:
            self.asking.follow(before, checked, state, rows, self.clock - self.began)
        self._arrive(state, rows)
        return checked

    def observe(self) -> Array:
        return observe(self.moment)

    @property
    def any_ended(self) -> bool:
        return self.clock >= self.next_end

    def endings(self) -> tuple[Array, Array]:
        """Which students have used up the teaching budget, and which were cut off."""
        ended, age = self.clock >= self.ends, self.clock - self.began
        terminated = ended & (age >= self.lesson.steps)
        return terminated, ended & (~terminated | (age == self.max_steps))

    def final_info(self) -> dict[str, Array]:
        """What the end of an episode reports, for every student."""
        if "target" not in self.lesson.provides:
            return {}
        return {"sq_dist": to_numpy(self.moment.sq_distance).astype(np.float64)}

    def view(self) -> View:
        return View(self.moment, self.queries)

    # For the experimenter, whatever `knowledge` hides from the teacher

    def displacement(self, moment: Moment) -> Array:
        if "target" in self.lesson.provides:
            return moment.displacement
        return moment.state.weights - self.lesson.data.by_task(self._targets, moment.state.task)

    def sq_distance(self, moment: Moment | None = None) -> Array:
        moment = moment or self.moment
        if "target" in self.lesson.provides:
            return moment.sq_distance
        if not self.measures_distance:
            return self.lesson.data.array(np.full(self.students, np.nan))
        displacement = self.displacement(moment)
        return dot(displacement, displacement)

    @property
    def seconds_validating(self) -> float:
        return self.memory.seconds_validating if self.memory else 0.0

    @cached_property
    def measures_distance(self) -> bool:
        """A hidden target is not worth training a real network for, or running a model for."""
        has = self.lesson.provides
        cheap = not self.tasks[0].target.in_outputs and bool(has & {"linear", "one_example"})
        return "target" in has or cheap

    @cached_property
    def measures_gradients(self) -> bool:
        """Whether an example's difficulty and usefulness can be had in weight space."""
        return self.measures_distance and not in_output_space(self.lesson)

    def weights(self) -> Array:
        """A NumPy copy, (N, P)."""
        return to_numpy(self.moment.state.weights).T.copy()

    def last_batch(self) -> Batch:
        """The last `batch_size` examples taught, as NumPy copies with the student first."""
        if not self.taught:
            raise TeachingError("Nothing has been taught yet. Call step() first.")
        parts = zip(*(student_first(batch, self.students) for batch in self.taught), strict=True)
        x, y, weight = (np.concatenate([to_numpy(a) for a in part], axis=1) for part in parts)
        return Batch(self.lesson.data.shaped(x), y, weight)

    def buffers(self) -> dict[str, Array]:
        named, carried = (
            getattr(self.lesson.student, "named_buffers", None),
            self.moment.state.carried,
        )
        return named(to_numpy(carried[0]).T) if named else {}

    def _arrive(self, state: State, rows: Array) -> None:
        history = NO_HISTORY
        if self.memory:
            history = self.memory.history(state, rows, self.clock - self.began)
        if self.asking:
            history = history._replace(answers=self.asking.latest)
        if self.replay:
            history = history._replace(replay=self.replay.memory.recall(rows))
        self.moment = Moment(self.lesson, state, rows, history)

    @cached_property
    def _targets(self) -> Array:
        return self.lesson.data.array(np.stack([task.w_star for task in self.tasks], axis=-1))

    @cached_property
    def _w0(self) -> Array:
        return np.stack([task.w0 for task in self.tasks], axis=-1)

    def _starts(self, keys: Array, task: Array) -> Array:
        config, student = self.lesson.config, self.lesson.student
        if config.init == "fixed":
            return self._w0[:, task]
        std = config.init_std or np.array([member.init_std for member in self.tasks])[task]
        noise = std * streams.normals(keys, student.size)
        return properties(student).random_start(self._w0[:, task], noise)

    def _given_seeds(self, seeds: Seeds) -> Array:
        """One seed for each student, or −1 where none is given."""
        if seeds is None:
            return np.full(self.students, -1)
        if not isinstance(seeds, list | tuple | np.ndarray):
            check_count("seed", seeds, 0, 2**128)
            return (int(seeds) % 2**63 + np.arange(self.students)) & MAX_SEED  # type: ignore[arg-type]
        if len(seeds) != self.students:
            raise TeachingError(f"Give one seed or {self.students}, not {len(seeds)}.")
        for seed in seeds:
            if seed is not None:
                check_count("seed", seed, 0, 2**128)
        return np.array([-1 if seed is None else int(seed) % 2**63 for seed in seeds])

    def _given_starts(self, options: dict[str, Any]) -> Array | None:
        """`options["w0"]`, one start or one per student, as (P, N)."""
        for name in options:
            check_choice("reset option", name, ["w0"])
        if options.get("w0") is None:
            return None
        size, w0 = self.lesson.student.size, to_numpy(options["w0"])
        if w0.shape == (self.students, size):
            return as_weights("w0", w0.ravel(), w0.size).reshape(w0.shape).T
        return np.repeat(as_weights("w0", w0, size)[:, None], self.students, axis=1)


def _replaced(chosen: Array, kept: Array, fresh: Array) -> Array:
    merged = namespace(kept).asarray(kept, copy=True)
    merged[..., chosen] = fresh
    return merged
