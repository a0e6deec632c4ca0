import copy

import numpy as np
import pytest
import torch
from support import LINEAR, cases, flat, make, make_vec, small_task, torch_twin

from imt_gym import AS_DRAWN, Task, TeachingError


def taught_by_each_action(env):
    env.reset(seed=2)
    x, y, _ = (part[0] for part in env.view.examples)
    batches = []
    for action in range(env.action_space.n):
        branch = copy.deepcopy(env)
        branch.step(action)
        batches.append(branch.last_batch)
    return x, y, *(np.concatenate(part) for part in zip(*batches, strict=True))


def test_label_grids():
    assert taught_by_each_action(make("Label"))[3].tolist() == [0, 0.5, 1]
    simplex = taught_by_each_action(make("Label", "softmax"))[3]
    assert sorted(map(tuple, 2 * simplex)) == sorted(
        (a, b, 2 - a - b) for a in range(3) for b in range(3 - a)
    )
    _, y, _, offsets, _ = taught_by_each_action(make("Label", "least_squares"))
    np.testing.assert_allclose(offsets - y, [-1, 0, 1])


def test_a_huge_simplex_grid_is_refused():
    with pytest.raises(TeachingError, match="Lower levels"):
        make("Label", task="Digits", levels=30)


def test_smoothing_distillation_and_mixup_follow_their_formulas():
    lam = np.array([0, 0.5, 1])[:, None]
    _, y, _, labels, _ = taught_by_each_action(make("Smoothing", "softmax"))
    np.testing.assert_allclose(labels, lam * y + (1 - lam) / 3)

    env = make("Distill", "softmax", temperature=2.0)
    x, y, _, labels, _ = taught_by_each_action(env)
    soft = (torch_twin(env.task, env.task.w_star)(torch.tensor(x)) / 2).softmax(1).detach().numpy()
    np.testing.assert_allclose(labels, lam * y + (1 - lam) * soft)

    x, y, inputs, labels, _ = taught_by_each_action(make("Mixup", "softmax"))
    np.testing.assert_allclose(inputs, lam * x[0] + (1 - lam) * x[1])
    np.testing.assert_allclose(labels, lam * y[0] + (1 - lam) * y[1])


def test_select_teaches_the_candidate_or_the_pool_row():
    x, y, inputs, labels, _ = taught_by_each_action(make("Select"))
    np.testing.assert_equal((inputs, labels), (x, y))
    env = make("Select", candidates="all")
    np.testing.assert_equal(taught_by_each_action(env)[2:4], (env.task.x_train, env.task.y_train))


def test_filter_and_reweight_set_the_weight():
    assert taught_by_each_action(make("Filter"))[4].tolist() == [0, 1]
    assert taught_by_each_action(make("Reweight"))[4].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("kind", "capability", "options"),
    [c for c in cases(LINEAR) if "Synthesis" in c[1] and c[2].get("constraint") != "none"],
)
def test_no_action_breaks_its_constraint(kind, capability, options):
    envs = make_vec(capability, 500, kind, init="random", **options)
    envs.reset(seed=0)
    task, (drawn_x, drawn_y, _) = envs.task, envs.view.examples
    predicted = envs.view.core.prediction[:, 0].T
    # Stretched, so that many actions lie on faces and corners.
    envs.step(np.random.default_rng(0).uniform(-2, 2, envs.action_space.shape).clip(-1, 1))
    x, y = envs.last_batch.x[:, 0], envs.last_batch.y.reshape(500, -1)
    drawn_y, constraint = drawn_y.reshape(500, -1), options.get("constraint")

    def within(values, radius):
        return np.linalg.norm(values, axis=1).max() <= radius + 1e-12

    if capability == "LabelSynthesis":
        np.testing.assert_equal(x, drawn_x[:, 0])
    elif constraint == "ball":
        assert within(x, 1.5)
    else:
        np.testing.assert_allclose([x.min(0), x.max(0)], [task.x_train.min(0), task.x_train.max(0)])

    if capability == "InputSynthesis":
        np.testing.assert_equal(y, drawn_y)
    elif constraint in ("label_ball", "prediction_ball"):
        assert within(y - (drawn_y if constraint == "label_ball" else predicted), 0.7)
    elif constraint == "ball":
        assert within(y - (1 / len(task.classes) if task.classes else 0), 0.8)
    elif task.classes:
        assert y.min() >= 0 and y.max() <= 1
        assert kind == "logistic" or np.allclose(y.sum(1), 1)
        assert constraint != "onehot" or set(y.ravel()) == {0, 1}
    else:
        assert task.y_train.min() <= y.min() and y.max() <= task.y_train.max()


@pytest.mark.parametrize("capability", ["Label", "Select", "LabelSynthesis", "JointSynthesis"])
@pytest.mark.parametrize("kind", LINEAR)
def test_encoding_the_drawn_example_teaches_it(capability, kind):
    envs = make_vec(capability, 20, kind)
    envs.reset(seed=0)
    x, y, _ = envs.view.examples
    envs.step(envs.view.encode(x=x[:, 0], y=y[:, 0]))
    np.testing.assert_allclose(envs.last_batch.x, x[:, :1], atol=1e-6)
    np.testing.assert_allclose(envs.last_batch.y, y[:, :1], atol=1e-6)


def test_encoding_lambda():
    discrete, continuous = make_vec("Mixup", 3), make_vec("Mixup", 3, continuous=True)
    discrete.reset(), continuous.reset()
    assert discrete.view.encode(lam=[0.1, 0.6, 1]).tolist() == [0, 1, 2]
    assert continuous.view.encode(lam=0.75).tolist() == [[0.5]] * 3


def test_perturb_shifts_the_last_layers_inputs():
    env = make("Perturb", task=small_task("mlp", l2=0.0), radius=0.5)
    env.reset(seed=0)
    model = torch_twin(env.task, env.weights)
    env.step(np.ones(64, np.float32))
    x, y, _ = (torch.tensor(part).double() for part in env.last_batch)
    assert x[0, 3:].norm() == pytest.approx(0.5)
    torch.nn.functional.cross_entropy(model[2](model[:2](x[:, :3]) + x[:, 3:]), y).backward()
    torch.optim.SGD(model.parameters(), lr=env.task.lr).step()
    np.testing.assert_allclose(env.weights, flat(model.parameters()), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("capability", ["Label", "Mixup", "Reweight", "JointSynthesis"])
def test_least_squares_on_wild_data_stays_finite_at_the_default_rate(capability):
    rng = np.random.default_rng(0)
    x = rng.standard_cauchy((300, 20))
    envs = make_vec(capability, 16, task=Task.from_arrays(x, x[:, 0], horizon=50), horizon=2000)
    for teaches in (True, False):
        envs.reset(seed=0)
        for _ in range(2000):
            actions = envs.action_space.sample()
            actions = np.sign(actions) if actions.ndim == 2 else actions
            rewards = envs.step(actions if teaches else AS_DRAWN)[1]
        assert rewards.min() > (-np.inf if teaches else -20)


@pytest.mark.parametrize("kind", [*LINEAR, "mlp"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_extreme_legal_actions_leave_every_value_finite(kind, optimizer):
    envs = make_vec("JointSynthesis", 8, kind, constraint="none", optimizer=optimizer, horizon=200)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(200):
        actions = rng.choice([-3e38, -1, 0, 1e-38, 3e38], envs.action_space.shape).astype(
            np.float32
        )
        observations, rewards, *_ = envs.step(actions)
        assert np.isfinite(observations).all() and np.isfinite(rewards).all()
