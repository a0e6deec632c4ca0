"""THE step: N students, as arrays, each taught one example.

Everything here is pure and runs on NumPy or torch. Sampling, validation and resets belong to
`episodes.py`. Shapes are given in `arrays.py`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from imt_gym.arrays import Array, cast, dot, lazy, namespace, root, take, within
from imt_gym.batch import Batch
from imt_gym.students import Forward
from imt_gym.students.optimizers import Slots

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson


class State(NamedTuple):
    weights: Array
    step: Array
    """Examples taught so far, (N,)."""
    task: Array
    """Each student's index into the bank of tasks, (N,)."""
    slots: Slots = ()
    pending: Array | None = None
    """The gradients of an unfinished mini-batch, summed."""

    def map(self, change: Callable[..., Array], *others: "State") -> "State":
        """`change` applied to each array, and to the matching arrays of `others`."""
        weights, step, task, slots, pending = zip(self, *others, strict=True)
        return State(
            change(*weights),
            change(*step),
            change(*task),
            tuple(change(*slot) for slot in zip(*slots, strict=True)),
            None if self.pending is None else change(*pending),
        )


class Trial(NamedTuple):
    """Examples tried on the students without teaching them."""

    batch: Batch
    forward: Forward
    prediction: Array
    residual: Array
    """weight · (prediction − label)"""


class Aim(NamedTuple):
    """Teaching an example of loss gradient g leaves the student at displacement − rate·scale ⊙ g.

    For plain SGD that is δ − η·g. The displacement also holds what will happen whatever is taught:
    weight decay, an unfinished mini-batch and the tail of momentum.
    """

    displacement: Array
    rate: Array
    scale: Array | None = None


def step(lesson: "Lesson", state: State, rows: Array, actions: Array) -> State:
    """The students after one action each, given the pool rows drawn for them."""
    moment = Moment(lesson, state, rows)
    return moment.learn(moment.trial(moment.decode(actions)))[0]


class Moment:
    """The students just before a step, with the rows (C, N) drawn for it.

    Each quantity is computed when first read, and once: the observation and the step share
    their work, and nobody pays for what they do not read.
    """

    def __init__(self, lesson: "Lesson", state: State, rows: Array) -> None:
        self.lesson, self.state, self.rows = lesson, state, rows

    def followed_by(self, state: State, rows: Array) -> "Moment":
        """The same students' next moment. Their targets need not be looked up again."""
        after = Moment(self.lesson, state, rows)
        if "target" in self.__dict__:
            after.target = self.target
        return after

    # The examples drawn

    @lazy
    def x(self) -> Array:
        return self.lesson.inputs(self.rows, self.state.task)

    @lazy
    def y(self) -> Array:
        return self.lesson.labels(self.rows, self.state.task)

    @lazy
    def first(self) -> Batch:
        """The first example drawn, which is what plain SGD would be taught."""
        if len(self.rows) == 1:
            return Batch(self.x, self.y)
        return self.lesson.examples(self.rows[:1], self.state.task)

    @lazy
    def forward(self) -> Forward:
        return self.lesson.student.forward(self.state.weights, self.x)

    @lazy
    def prediction(self) -> Array:
        return self.lesson.loss.predict(self.forward.outputs)

    @lazy
    def drawn_gradient(self) -> Array:
        trial = self.trial(self.first)
        return trial.forward.gradient(trial.residual) + self.lesson.l2 * self.state.weights

    # Where the students stand

    @lazy
    def target(self) -> Array:
        return self.lesson.target(self.state.task)

    @lazy
    def target_outputs(self) -> Array:
        """What the target model says of the examples drawn."""
        return self.lesson.target_outputs(self.rows, self.state.task)

    @lazy
    def displacement(self) -> Array:
        """δ = w − w*."""
        return self.state.weights - self.target

    @lazy
    def sq_distance(self) -> Array:
        if not self.lesson.linear and self.lesson.device is None:
            # Building a network's δ is a third of its step. Far from w*, expanding loses little.
            weights, target = self.state.weights, self.target
            length = dot(weights, weights)
            expanded = length - 2 * dot(weights, target) + dot(target, target)
            if (expanded > 0.05 * length).all():
                return expanded
        return dot(self.displacement, self.displacement)

    @lazy
    def distance(self) -> Array:
        return root(self.sq_distance)

    @lazy
    def updates(self) -> Array:
        return self.state.step // self.lesson.batch_size

    @lazy
    def lr(self) -> Array:
        lesson = self.lesson
        lr = lesson.lr if lesson.lrs is None else take(lesson.lrs, self.state.task)
        return lr if lesson.schedule is None else lr * take(lesson.schedule, self.updates)

    @lazy
    def budget(self) -> Array:
        """The share of the episode that is left."""
        return 1 - cast(self.state.step, self.state.weights.dtype) / self.lesson.steps

    @lazy
    def validation(self) -> Trial:
        return self.trial(self.lesson.validation_split(self.state.task))

    @lazy
    def validation_loss(self) -> Array:
        trial = self.validation
        return self.lesson.loss.value(trial.forward.outputs, trial.batch.y).mean(0)

    @lazy
    def validation_gradient(self) -> Array:
        trial = self.validation
        return trial.forward.gradient(trial.residual) / trial.residual.shape[1]

    # What an example would do

    def decode(self, actions: Array) -> Batch:
        """What each student's action teaches; `actions` is (N,) or, for a Box, (N, size)."""
        per_example = actions[None] if actions.ndim == 1 else actions.T[:, None]
        return self.lesson.capability.decode(self, per_example)

    def trial(self, batch: Batch) -> Trial:
        if batch.x is self.__dict__.get("x"):
            forward, prediction = self.forward, self.prediction
        else:
            forward = self.lesson.forward(self.state.weights, batch.x)
            prediction = self.lesson.loss.predict(forward.outputs)
        residual = prediction - batch.y
        if batch.weight is not None:
            residual = residual * batch.weight
        return Trial(batch, forward, prediction, residual)

    @lazy
    def options(self) -> Trial:
        """What each discrete action would teach; for a continuous capability, its probes."""
        return self.trial(self.lesson.capability.options(self))

    def project(self, trial: Trial, direction: Array) -> Array:
        """⟨direction, g⟩ for each example, where g includes the L2 term."""
        along = dot(trial.residual, self._tangent(trial, direction))
        l2 = self.lesson.l2
        return along + l2 * dot(direction, self.state.weights) if l2 else along

    def usefulness(self, trial: Trial) -> Array:
        """⟨δ, g⟩, the term T₂ of eq. 2.3."""
        return self.project(trial, self.displacement)

    def difficulty(self, trial: Trial) -> Array:
        """‖g‖², the term T₁ of eq. 2.3."""
        squared = trial.forward.sq_norm(trial.residual)
        if not self.lesson.l2:
            return squared
        decay = self.lesson.l2 * self.state.weights
        return squared + 2 * self.project(trial, decay) - dot(decay, decay)

    @lazy
    def aim(self) -> Aim:
        return self.aim_from(self.displacement)

    def aim_from(self, displacement: Array) -> Aim:
        """The aim of a teacher who takes `displacement` for δ."""
        lesson, state = self.lesson, self.state
        if lesson.plain and not lesson.l2:
            return Aim(displacement, self.lr)
        tail, gain, scale = lesson.optimizer.coast(state.slots, self)
        settled = lesson.l2 * state.weights
        if state.pending is not None:
            settled = settled + state.pending / lesson.batch_size
        drift = tail + gain * (settled if scale is None else scale * settled)
        return Aim(displacement - self.lr * drift, self.lr * gain / lesson.batch_size, scale)

    def scores(self, trial: Trial, aim: Aim) -> Array:
        """G of eq. 2.4 for each example: how much it changes ‖aim.displacement‖²."""
        displacement, rate, scale = aim
        pull = displacement if scale is None else scale * displacement
        useful = dot(trial.residual, self._tangent(trial, pull))
        return rate * (rate * trial.forward.sq_norm(trial.residual, scale) - 2 * useful)

    # The step

    def learn(self, trial: Trial) -> tuple[State, Batch]:
        """Teach each student its example (eq. 1.2). Also returns the example as it was taken."""
        lesson, state, batch, residual = self.lesson, self.state, trial.batch, trial.residual
        for strategy in lesson.strategies:
            accepted = cast(strategy.accepts(batch.x, batch.y, trial.prediction), residual.dtype)
            weight = accepted if batch.weight is None else accepted * batch.weight
            batch, residual = batch._replace(weight=weight), residual * accepted

        if lesson.plain:  # scaling the residual is far cheaper than scaling the gradient
            lr = self.lr
            weights = trial.forward.gradient(residual * -lr)
            weights += state.weights * (1 - lr * lesson.l2) if lesson.l2 else state.weights
            return State(self._guarded(weights), state.step + 1, state.task), batch
        gradient = trial.forward.gradient(residual)
        if state.pending is None:
            weights, slots = self._update(gradient)
            return State(weights, state.step + 1, state.task, slots), batch

        where, total = namespace(gradient).where, state.pending + gradient
        due = (state.step + 1) % lesson.batch_size == 0
        # On a GPU, asking whether any is due would cost more than it saves.
        if lesson.device is None and not due.any():
            return state._replace(step=state.step + 1, pending=total), batch
        weights, slots = self._update(total / lesson.batch_size)
        weights = where(due, weights, state.weights)
        slots = tuple(where(due, *pair) for pair in zip(slots, state.slots, strict=True))
        return State(weights, state.step + 1, state.task, slots, where(due, 0.0, total)), batch

    def _tangent(self, trial: Trial, direction: Array) -> Array:
        """J·direction. For a linear student J·δ is its output less the target's, which is known."""
        known = self.__dict__
        drawn = trial.forward is known.get("forward")
        if drawn and direction is known.get("displacement") and self.lesson.linear:
            return trial.forward.outputs - self.target_outputs
        return trial.forward.tangent(direction)

    def _update(self, gradient: Array) -> tuple[Array, Slots]:
        lesson, weights = self.lesson, self.state.weights
        if lesson.l2:
            gradient = gradient + lesson.l2 * weights
        move, slots = lesson.optimizer.update(self.state.slots, gradient, self)
        return self._guarded(weights - move), slots

    def _guarded(self, weights: Array) -> Array:
        return within(weights, self.lesson.weight_limit) if self.lesson.may_diverge else weights
