"""How students learn from examples: a pure function from state to state (eq. 1.2)."""

import numpy as np

from imt_gym.arrays import Array, cast, namespace, take, to_numpy, within
from imt_gym.classroom.data import TaskData
from imt_gym.classroom.probe import Probe
from imt_gym.classroom.state import State
from imt_gym.config import Config
from imt_gym.students.optimizers import OPTIMIZERS, SCHEDULES
from imt_gym.students.strategies import Screening, Skipping


class UpdateRule:
    """The optimiser, its rates, and the examples that a student refuses."""

    def __init__(self, data: TaskData, config: Config, bounded: bool) -> None:
        self.horizon = int(config.horizon or data.task.horizon)
        self.batch_size = int(config.batch_size or data.task.batch_size)
        self.optimizer, self.l2 = OPTIMIZERS[config.optimizer](config.momentum), data.task.l2
        self.bare_sgd = not self.optimizer.slots and self.batch_size == 1

        lrs = [float(config.lr or task.lr) for task in data.tasks]
        self.lr, self.lrs = lrs[0], data.array(lrs) if len(set(lrs)) > 1 else None
        self.schedule = None
        if config.schedule != "constant":
            # Two spare entries: an ended student is still observed, and stepped once unseen.
            updates = np.arange(self.horizon + 2.0).clip(max=self.horizon - 1)
            self.schedule = data.array(SCHEDULES[config.schedule](updates, self.horizon))

        self.strategies: list[Skipping | Screening] = (
            [Skipping(*config.skip)] if config.skip else []
        )
        if config.screen:
            data.require("screen", "one_task")
            self.strategies.append(
                Screening(to_numpy(data.x), to_numpy(data.y), config.screen, data.move)
            )
        # Bounded labels and inputs bound a linear classifier's steps; it needs no guard.
        safe = bounded and data.provides >= {"linear", "classes"} and self.lr * self.l2 < 1
        self.weight_limit = None if safe else data.weight_limit

    def start(self, weights: Array, task: Array) -> State:
        """Students at step 0 with these weights (P, N), on these tasks (N,)."""
        zeros = namespace(weights).zeros_like
        slots = tuple(zeros(weights) for _ in range(self.optimizer.slots))
        pending = zeros(weights) if self.batch_size > 1 else None
        return State(weights, zeros(task), task, slots, pending)

    def updates(self, state: State) -> Array:
        """How many each student has made, (N,)."""
        return state.step // self.batch_size

    def rate(self, state: State) -> Array | float:
        """The learning rate: one for all, or (N,)."""
        lr = self.lr if self.lrs is None else take(self.lrs, state.task)
        return lr if self.schedule is None else lr * take(self.schedule, self.updates(state))


def update(rule: UpdateRule, state: State, probe: Probe) -> State:
    """The students once they have taken the examples that were probed."""
    batch, forward, prediction, residual = probe
    for strategy in rule.strategies:
        accepted = cast(strategy.accepts(batch.x, batch.y, prediction), residual.dtype)
        weight = accepted if batch.weight is None else accepted * batch.weight
        batch, residual = batch._replace(weight=weight), residual * accepted

    weights, step, task, slots, pending, _ = state
    lr, l2, step = rule.rate(state), rule.l2, step + 1
    if rule.bare_sgd:  # scaling the residual is far cheaper than scaling the gradient
        moved = forward.gradient(residual * -lr)
        moved += weights * (1 - lr * l2) if l2 else weights
        return State(within(moved, rule.weight_limit), step, task, (), None, batch)

    gradient, where = forward.gradient(residual), namespace(weights).where
    if pending is not None:
        due, pending = step % rule.batch_size == 0, pending + gradient
        # On a GPU, asking whether any is due would cost more than it saves.
        if isinstance(due, np.ndarray) and not due.any():
            return State(weights, step, task, slots, pending, batch)
        gradient = pending / rule.batch_size
    gradient = gradient + l2 * weights if l2 else gradient
    move, new_slots = rule.optimizer.update(slots, gradient, lr, rule.updates(state))
    moved = within(weights - move, rule.weight_limit)
    if pending is None:
        return State(moved, step, task, new_slots, None, batch)
    slots = tuple(where(due, *pair) for pair in zip(new_slots, slots, strict=True))
    return State(where(due, moved, weights), step, task, slots, where(due, 0.0, pending), batch)
