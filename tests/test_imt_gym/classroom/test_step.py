"""The step, against torch.optim and autograd."""

import copy

import numpy as np
import pytest
import torch
from support import (
    LINEAR,
    THESIS_STATE,
    cases,
    flat,
    make,
    make_vec,
    small_task,
    torch_gradient,
    torch_loss,
    torch_twin,
)

from imt_gym import AS_DRAWN
from imt_gym.classroom import Moment, step
from imt_gym.observations import observe


def replay(env, make_optimizer, tolerance=1e-9, make_schedule=None):
    env.reset(seed=3)
    env.action_space.seed(3)
    task, size = env.task, env.teacher_spec.batch_size
    model = torch_twin(task, env.weights)
    optimizer = make_optimizer(model.parameters(), lr=task.lr, weight_decay=task.l2)
    schedule = make_schedule and make_schedule(optimizer)
    for number in range(1, task.horizon * size + 1):
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        if number % size == 0:
            optimizer.zero_grad()
            torch_loss(task, model, *env.last_batch).backward()
            optimizer.step()
            if schedule:
                schedule.step()
        expected = flat(model.parameters())
        np.testing.assert_allclose(env.weights, expected, rtol=0, atol=tolerance)
        assert reward == pytest.approx(-np.linalg.norm(expected - task.w_star), abs=20 * tolerance)
        assert (terminated, truncated) == (number == task.horizon * size, False)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "capability", "options"), cases([*LINEAR, "module"]))
def test_replaying_last_batch_through_torch_gives_the_same_weights(kind, capability, options):
    replay(make(capability, kind, init="random", **options), torch.optim.SGD)


@pytest.mark.parametrize("kind", LINEAR)
def test_students_without_bias(kind):
    replay(make("Mixup", task=small_task(kind, bias=False)), torch.optim.SGD)


def test_the_built_in_network_matches_a_plain_loop():
    replay(make("Mixup", "mlp"), torch.optim.SGD, tolerance=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*LINEAR, "module"])
@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
def test_optimizers_batches_and_schedules_match_torch(kind, batch_size, optimizer):
    oracle = {
        "sgd": torch.optim.SGD,
        "momentum": lambda *a, **k: torch.optim.SGD(*a, momentum=0.9, **k),
        "adam": torch.optim.Adam,
    }[optimizer]
    env = make("Label", kind, optimizer=optimizer, batch_size=batch_size, schedule="cosine")
    replay(env, oracle, make_schedule=lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 12))


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [("inverse_sqrt", lambda t: (t + 1) ** -0.5), ("linear", lambda t: 1 - t / 12)],
)
def test_schedules_match_torch(schedule, factor):
    env = make("Label", schedule=schedule, batch_size=2)
    replay(
        env, torch.optim.SGD, make_schedule=lambda o: torch.optim.lr_scheduler.LambdaLR(o, factor)
    )


@pytest.mark.parametrize("kind", ["softmax", "least_squares"])
@pytest.mark.parametrize("validate_on", ["held_out", "all"])
def test_validation_rewards_and_alignment_agree_with_autograd(kind, validate_on):
    options = {"reward": "validation_progress", "validate_on": validate_on, "init": "random"}
    env = make("Label", kind, features=("alignment", "unit_displacement"), **options)
    env.reset(seed=2)
    observation, task, w = env.step(0)[0], env.task, env.weights
    rows = task.held_out if validate_on == "held_out" else slice(None)
    x, y = task.x_train[rows], task.labels(task.y_train[rows]).squeeze()
    slope, aligned = torch_gradient(task, w, x, y) - task.l2 * w, []
    for action in range(env.action_space.n):
        branch = copy.deepcopy(env)
        reward = branch.step(action)[1]
        before, after = (torch_loss(task, torch_twin(task, v), x, y) for v in (w, branch.weights))
        assert reward == pytest.approx((task.horizon - 1) * (before - after).item())
        aligned.append(torch_gradient(task, w, *branch.last_batch) @ slope / np.linalg.norm(slope))
    unit = w / np.linalg.norm(w) - task.w_star / np.linalg.norm(task.w_star)
    expected = [*np.multiply(aligned, 4 / np.sqrt(np.mean(task.x_train**2))), *unit]
    np.testing.assert_allclose(observation, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", [*LINEAR, "module", "mlp"])
@pytest.mark.parametrize("capability", ["Label", "Mixup", "Select", "Reweight"])
def test_features_and_scores_agree_with_autograd_on_each_action(kind, capability):
    env = make(capability, kind, features=(*THESIS_STATE, "difficulty"), init="random")
    observation, _ = env.reset(seed=1)
    task, w, count = env.task, env.weights.astype(float), env.action_space.n
    delta, gradients, changes = w - task.w_star, [], []
    for action in range(count):
        branch = copy.deepcopy(env)
        branch.step(action)
        gradients.append(torch_gradient(task, w, *branch.last_batch))
        changes.append(np.sum((branch.weights - task.w_star) ** 2) - delta @ delta)
    gradients, scale = np.array(gradients), env.episodes.lesson.data.gradient_scale
    expected = np.concatenate([delta, gradients @ delta, (gradients**2).sum(1) / scale**2])
    np.testing.assert_allclose(observation, expected, rtol=1e-4, atol=1e-5)
    tolerance = 1e-4 if kind == "mlp" else 1e-11
    np.testing.assert_allclose(env.view.scores[0], changes, atol=tolerance)
    direction = np.cos(np.arange(len(w)))
    np.testing.assert_allclose(
        env.view.project(direction)[0], gradients @ direction, atol=tolerance
    )


@pytest.mark.parametrize("kind", [*LINEAR, "module", "mlp"])
def test_scaled_gradient_norms_agree_with_autograd(kind):
    env = make(
        "Label", task=small_task(kind, l2=0.0 if kind != "logistic" else 1e-12), init="random"
    )
    env.reset(seed=0)
    moment, scale = env.view.core, 1 + np.sin(np.arange(env.task.student.size))
    probe = moment.probe(moment.first)
    measured = probe.forward.sq_norm(probe.residual, moment.data.array(scale[:, None]))
    x, y, _ = (part[0] for part in env.view.examples)
    expected = np.sum((scale * torch_gradient(env.task, env.weights, x, y)) ** 2)
    assert measured.item() == pytest.approx(expected, rel=1e-4)


def test_a_momentum_score_is_where_the_weights_come_to_rest():
    env = make(
        "Reweight", task=small_task("least_squares", l2=0.0), optimizer="momentum", horizon=400
    )
    env.reset(seed=0)
    for _ in range(5):
        env.step(1)
    before, score = np.sum((env.weights - env.task.w_star) ** 2), env.view.scores[0, 2]
    for action in [2] + [0] * 350:
        env.step(action)
    assert np.sum((env.weights - env.task.w_star) ** 2) - before == pytest.approx(score)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "capability", "options"), cases(LINEAR))
def test_the_torch_core_matches_the_numpy_core(kind, capability, options):
    options = options | {"init": "random", "optimizer": "adam", "batch_size": 2, "horizon": 3}
    ours, theirs = (make_vec(capability, 3, kind, device=d, **options) for d in (None, "cpu"))
    np.testing.assert_allclose(ours.reset(seed=5)[0], theirs.reset(seed=5)[0], atol=1e-4, rtol=1e-4)
    ours.action_space.seed(0)
    for _ in range(15):
        actions = ours.action_space.sample()
        expected, found = ours.step(actions), theirs.step(torch.as_tensor(actions))
        assert all(isinstance(part, torch.Tensor) for part in found[:4])
        for a, b in zip(expected[:4], found[:4], strict=True):
            np.testing.assert_allclose(a, b, atol=1e-4, rtol=1e-4)
        np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-8)


@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("capability", ["Mixup", "JointSynthesis"])
def test_the_pure_step_is_differentiable(kind, capability):
    options = {"continuous": True} if capability == "Mixup" else {"constraint": "none"}
    envs = make_vec(capability, 2, kind, device="cpu", init="random", **options)
    envs.reset(seed=0)
    moment = envs.view.core
    actions = torch.full(envs.action_space.shape, 0.3, dtype=torch.float64, requires_grad=True)

    def two_steps(weights, actions):
        state = moment.state._replace(weights=weights)
        for _ in range(2):
            state = step(moment.lesson, state, moment.rows, actions)
        return Moment(moment.lesson, state, moment.rows).distance

    assert torch.autograd.gradcheck(two_steps, (moment.state.weights.requires_grad_(), actions))


def test_values_and_gradients_are_finite_at_the_target():
    envs = make_vec(device="cpu")
    envs.reset(seed=0, options={"w0": envs.task.w_star})
    moment = envs.view.core
    weights = moment.state.weights.requires_grad_()
    total = observe(Moment(moment.lesson, moment.state, moment.rows)).sum()
    assert total.isfinite()
    assert torch.autograd.grad(total, weights)[0].isfinite().all()


def test_the_pure_step_changes_nothing():
    envs = make_vec(optimizer="momentum", batch_size=2)
    envs.reset(seed=0)
    envs.step(AS_DRAWN)
    moment = envs.view.core
    before = copy.deepcopy(moment.state)
    first, second = (step(moment.lesson, moment.state, moment.rows, np.arange(4) % 3) for _ in "12")
    np.testing.assert_equal(first, second)
    np.testing.assert_equal(moment.state, before)
    assert not np.array_equal(first.weights, before.weights)
