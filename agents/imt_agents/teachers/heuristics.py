"""The data-wise training aids of thesis chapter 6, as teachers. None of them looks at δ."""

import numpy as np
from gymnasium import spaces

from imt_agents.teachers.baselines import Scripted
from imt_gym import Spec, View
from imt_gym.arrays import Array, Scalars
from imt_gym.classroom import scoring
from imt_gym.errors import check_number


class Heuristic(Scripted):
    needs: tuple[str, ...] = ("numpy",)

    def turn_dial(self, view: View, lam: Scalars) -> Array:
        """On a grid, λ is rounded up or down at random, so that it is right on average."""
        space = self.spec.action_space
        if isinstance(space, spaces.Discrete):
            lam = lam + self.rng.uniform(-0.5, 0.5, view.num_students) / (space.n - 1)
        return view.encode(lam=lam)


class FixedSmoothing(Heuristic):
    """Szegedy et al. 2016."""

    capabilities = ("Smoothing",)

    def __init__(self, spec: Spec, lam: float = 0.9) -> None:
        super().__init__(spec)
        check_number("lam", lam, 0, 1)
        self.lam = lam

    def act(self, observations: Array, view: View) -> Array:
        return self.turn_dial(view, self.lam)


class Distillation(FixedSmoothing):
    """Hinton et al. 2015."""

    capabilities = ("Distill",)

    def __init__(self, spec: Spec, lam: float = 0.5) -> None:
        super().__init__(spec, lam)


class BetaMixup(Heuristic):
    """Zhang et al. 2017."""

    capabilities = ("Mixup",)

    def __init__(self, spec: Spec, alpha: float = 0.4) -> None:
        super().__init__(spec)
        check_number("alpha", alpha, 1e-6, 1e6)
        self.alpha = alpha

    def act(self, observations: Array, view: View) -> Array:
        return self.turn_dial(view, self.rng.beta(self.alpha, self.alpha, view.num_students))


class DisturbLabel(Heuristic):
    """Xie et al. 2016: a `share` of the labels are replaced by a uniformly random class."""

    capabilities = ("Label", "LabelSynthesis")
    needs: tuple[str, ...] = ("numpy", "classes")

    def __init__(self, spec: Spec, share: float = 0.1) -> None:
        super().__init__(spec)
        check_number("share", share, 0, 1)
        self.share = share

    def classes(self, view: View) -> Array:
        return self.rng.integers(self.spec.lesson.loss.classes, size=view.num_students)

    def act(self, observations: Array, view: View) -> Array:
        replaced = self.rng.random((view.num_students, 1)) < self.share
        true = view.examples.y.reshape(view.num_students, -1)
        return view.encode(
            y=np.where(replaced, self.spec.lesson.data.task.labels(self.classes(view)), true)
        )


class SelfTraining(DisturbLabel):
    """Xie et al. 2020: a `share` of the labels are replaced by the student's own guess."""

    needs = ("numpy", "classes", "weights")

    def __init__(self, spec: Spec, share: float = 0.3) -> None:
        super().__init__(spec, share)

    def classes(self, view: View) -> Array:
        outputs = view.core.forward.outputs[:, 0]
        return outputs[0] > 0 if len(outputs) == 1 else outputs.argmax(0)


class Curriculum(Heuristic):
    """Bengio et al. 2009: the rank in difficulty ‖g‖² rises evenly over the episode."""

    capabilities = ("Select",)
    needs = ("numpy", "weights")

    def act(self, observations: Array, view: View) -> Array:
        ranked = scoring.sq_gradient(view.core, view.core.options).argsort(0)
        return ranked[view.step * len(ranked) // self.spec.steps, np.arange(view.num_students)]


class SemiHard(Heuristic):
    """After Schroff et al. 2015: the smallest positive margin or, failing that, the largest."""

    capabilities = ("Select",)
    needs = ("numpy", "weights", "classes")

    def act(self, observations: Array, view: View) -> Array:
        probe = view.core.options
        margin = self.spec.lesson.loss.margin(probe.forward.outputs, probe.batch.y)
        semi_hard = np.where(margin > 0, margin, np.inf).argmin(0)
        return np.where(margin.max(0) > 0, semi_hard, margin.argmax(0))


class Uncertainty(SemiHard):
    """Settles 2009: the least confident prediction. The label plays no part."""

    def act(self, observations: Array, view: View) -> Array:
        p = view.core.options.prediction
        return (abs(p[0] - 0.5) if len(p) == 1 else p.max(0)).argmin(0)


class Jitter(Heuristic):
    """Data augmentation. `noise` is relative to the size of a feature."""

    capabilities = ("InputSynthesis", "JointSynthesis")

    def __init__(self, spec: Spec, noise: float = 0.1) -> None:
        super().__init__(spec)
        check_number("noise", noise, 0, 1e6)
        self.std = noise * spec.lesson.data.input_scale

    def act(self, observations: Array, view: View) -> Array:
        return view.encode(x=self.rng.normal(view.examples.x[:, 0], self.std))
