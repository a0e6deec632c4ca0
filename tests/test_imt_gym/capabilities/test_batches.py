"""Whole batches, against the same examples taught one by one, and Curate against its recipe."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from support import LINEAR, cases, data, make, make_vec, small_task, torch_twin

from imt_gym import AS_DRAWN, Task, TeachingError, make_sb3_env

PER_EXAMPLE = [
    c for c in cases([*LINEAR, "mlp"]) if c[1] not in ("Select", "InputSynthesis", "JointSynthesis")
]


@pytest.mark.parametrize(("kind", "capability", "options"), PER_EXAMPLE)
@pytest.mark.parametrize("shared", [False, True])
def test_a_whole_batch_equals_its_examples_one_by_one(kind, capability, options, shared):
    features = ("inner_products", "difficulty", "loss", "budget")
    options = options | {
        "batch_size": 3,
        "optimizer": "adam",
        "init": "random",
        "features": features,
    }
    whole = make_vec(capability, 2, kind, whole_batch=True, shared_action=shared, **options)
    single = make_vec(capability, 2, kind, **options)
    (batch, _), (one, _) = whole.reset(seed=1), single.reset(seed=1)
    whole.action_space.seed(0)
    tolerance = {"atol": 1e-4 if kind == "mlp" else 1e-9, "rtol": 0}
    for _ in range(3):
        actions = whole.action_space.sample()
        each = (
            np.repeat(actions[:, None], 3, 1)
            if shared
            else actions.reshape(2, 3, *single.single_action_space.shape)
        )
        for member in range(3):
            columns = whole.teacher_spec.layout.examples[member]
            np.testing.assert_allclose(batch[:, columns], one[:, :-1], rtol=1e-3, atol=1e-4)
            one, reward, *_ = single.step(each[:, member])
        batch, whole_reward, *_ = whole.step(actions)
        np.testing.assert_allclose(whole.weights, single.weights, **tolerance)
        np.testing.assert_allclose(whole_reward, reward, **tolerance)
        for ours, theirs in zip(whole.last_batch, single.last_batch, strict=True):
            np.testing.assert_allclose(ours, theirs, **tolerance)


@pytest.mark.parametrize("candidates", [7, "all"])
def test_select_teaches_the_highest_scores(candidates):
    env = make("Select", whole_batch=True, batch_size=3, candidates=candidates)
    env.reset(seed=0)
    offered = (env.view.pool if candidates == "all" else env.view.examples).x[0]
    env.step(scores := env.action_space.sample())
    np.testing.assert_equal(env.last_batch.x, offered[np.argsort(-scores)[:3]])


@pytest.mark.parametrize("whole_batch", [False, True])
@pytest.mark.parametrize("capability", ["Label", "Mixup", "Select"])
def test_the_layout_places_every_column_once(capability, whole_batch):
    spec = make(capability, "softmax", whole_batch=whole_batch, batch_size=2).teacher_spec
    shared, examples, actions, *_ = spec.layout
    own = examples if whole_batch else actions
    assert sorted([*shared, *own.ravel()]) == list(range(spec.observation_space.shape[0]))
    groups = np.char.partition(spec.feature_names, "[")[:, 0]
    assert (groups[own] == groups[own[0]]).all() and "budget" in groups[shared]
    assert (
        actions.shape[:-1] == {"Label": (2, 6), "Mixup": (2, 3), "Select": (8, 1)}[capability]
        if whole_batch
        else len(actions) == spec.action_space.n
    )


@pytest.mark.parametrize("kind", ["logistic", "softmax"])
def test_curate_follows_its_recipe(kind):
    env = make("Curate", kind, batch_size=2, candidates=3, knowledge="hidden_target")
    observation, _ = env.reset(seed=0, options={"w0": env.task.w_star / 2})
    env.action_space.seed(0)
    task, seen, taught, checked = env.task, {}, {}, 0
    pool_y = np.delete(task.y_train, task.held_out)
    disputes, scatters, predictions, trusts = [], [], [], []
    for _ in range(12):
        rows, x = env.view.rows[0].tolist(), env.view.examples.x[0]
        z = torch_twin(task, env.weights)(torch.tensor(np.array(x))).detach().numpy()
        z = np.c_[0 * z, z] if kind == "logistic" else z
        classes, y = z.shape[1], np.eye(z.shape[1])[pool_y[rows]]
        past = [seen.get(row, (0, 0)) for row in rows]
        average = np.array(
            [mean + (new - mean) * 2 / (k + 2) for new, (mean, k) in zip(z, past, strict=True)]
        )
        p, q, times = (
            softmax(z, 1),
            softmax(average, 1),
            np.array([taught.get(row, 0) for row in rows]),
        )
        loss, other = -np.log((p * y).sum(1)), -np.log((q * y).sum(1))
        fading = 0.9 ** np.arange(len(disputes))[::-1]
        disputed = np.average(disputes, weights=fading) if disputes else 1
        scattered = np.average(scatters, weights=fading) if scatters else 1
        wrong = np.clip(disputed, 0.005, 0.5)
        likelihood = (1 - wrong) * y + wrong / classes
        lean = (times / (2 * times + 2))[:, None]
        posterior = p ** (1 - lean) * q**lean * likelihood ** (256 / (256 + times**2))[:, None]
        posterior /= posterior.sum(1, keepdims=True)
        share = y @ np.bincount(pool_y) / len(pool_y)
        expected = [
            *np.log1p([loss, other, (q * np.log(q / p)).sum(1)]),
            np.linalg.norm(p - q, axis=1),
            *np.exp([-loss, -other]),
            *(2 * (1 - (a**2).sum(1)) for a in (p, q)),
            ((p - y) * (p - q)).sum(1),
            *np.tanh([loss - loss.mean(), (loss - other) / 2]),
            np.log1p(times),
            -0.5 * np.log(classes * share),
            2 * (posterior * y).sum(1) - 1,
            1 + np.log(loss.clip(1e-3, 1)) / 2,
            1 + np.log(((p - posterior) ** 2).sum(1) + 1e-6) / 4,
            [1 / (1 + k) for _, k in past],
        ]
        np.testing.assert_allclose(
            observation[env.teacher_spec.layout.examples].T + 0.3, expected, atol=1e-5
        )

        action = env.action_space.sample()
        a, noise = action.reshape(3, 6).astype(float), env.view.core.row_history.noise[:, 0]
        class_means = [a[pool_y[rows] == label, 0].mean() for label in pool_y[rows]]
        score = a[:, 0] - min(4 * share.mean(), 1) * np.array(class_means)
        trust = np.interp(disputed / (1 - 1 / classes), (0.65, 0.9), (1, 0))
        trust *= np.interp(disputed - scattered, (0.1, 0.22), (1, 0))
        fresh = np.interp(times.mean(), (1, 3), (1, 0))
        trust *= max(fresh, np.interp(scattered, (0.02, 0.08), (0, 1)))
        trusts.append(trust)
        best = np.argsort(-(trust * (6 * score + noise) - times), kind="stable")[:2]
        sources = [y, posterior, softmax(2 * np.log(posterior), 1), posterior]
        label = np.einsum("cs,sck->ck", softmax(6 * a[:, 1:5], 1), sources)[best]
        given = 1 - trust
        if predictions:
            ratio = y @ np.average(predictions, 0, fading) / share
            given = 1 - trust * np.interp(ratio, (0.5, 0.8), (0, 1))[best, None]
        predictions.append(p.mean(0))
        label = given * y[best] + (1 - given) * label
        sureness = np.maximum(q.max(1) - q.max(1).mean(), 0) + 1e-6
        disputes.append(np.average(q.argmax(1) != pool_y[rows], weights=sureness))
        last_of_three = (q.argmin(1) == pool_y[rows]) * (classes == 3)
        scatters.append(2 * np.average(last_of_three, weights=sureness))
        weight = np.exp(1.5 * trust * a[best, 5])
        observation = env.step(action)[0]
        wanted = x[best], label[:, 1] if kind == "logistic" else label, weight / weight.mean()
        for ours, theirs in zip(env.last_batch, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
        checked += sum(k > 0 for _, k in past)
        seen |= {row: (mean, k + 1) for row, mean, (_, k) in zip(rows, average, past, strict=True)}
        taught |= {rows[i]: times[i] + 1 for i in best}
    assert checked > 5
    assert min(trusts) == 0 < max(trusts)


@pytest.mark.parametrize("capability", ["Curate", "Label"])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_students_together_equal_students_alone_over_several_episodes(capability, device):
    options = {"task": small_task("softmax"), "whole_batch": True, "batch_size": 3, "horizon": 5}
    options |= {"knowledge": "hidden_target", "validate_every": 2}
    ours = gym.make_vec(f"IMT/{capability}-v0", 3, device=device, **options)
    theirs = gym.make_vec(f"IMT/{capability}-v0", 3, vectorization_mode="sync", **options)
    np.testing.assert_allclose(ours.reset(seed=0)[0], theirs.reset(seed=0)[0], atol=1e-5)
    for step in range(14):
        if step == 3:
            for envs in (ours, theirs):
                envs.reset(options={"reset_mask": np.array([False, True, False])})
        actions = ours.action_space.sample()
        for a, b in zip(ours.step(actions)[:3], theirs.step(actions)[:3], strict=True):
            np.testing.assert_allclose(a, b, atol=1e-4)
    venv = make_sb3_env(f"IMT/{capability}-v0", 3, **options)
    assert venv.reset().shape == venv.step(actions)[0].shape


@pytest.mark.parametrize(
    ("options", "changes"),
    [({"whole_batch": True, "validate_every": 2}, [2, 4, 5]), ({}, [3, 6, 9, 12, 15])],
)
def test_validation_is_measured_every_so_often_and_at_the_end(options, changes, monkeypatch):
    env = make("Filter", knowledge="hidden_target", batch_size=3, horizon=5, features=(), **options)
    exact = make(
        "Filter",
        knowledge="hidden_target",
        batch_size=3,
        horizon=5,
        **options | {"validate_every": 1},
    )
    data, calls = env.episodes.lesson.data, []
    split = data.validation_split
    monkeypatch.setattr(data, "validation_split", lambda task: calls.append(1) or split(task))
    env.reset(seed=0), exact.reset(seed=0)
    held = np.log(2)
    for step in range(1, changes[-1] + 1):
        fresh = exact.step(AS_DRAWN)[1]
        held = -fresh if step in changes else held
        assert env.step(AS_DRAWN)[1] == pytest.approx(-held)
    assert len(calls) == 1 + len(changes)


@pytest.mark.parametrize("class_weight", [(1.0, 5.0, 0.5), "balanced"])
def test_class_weights_and_soft_targets_are_torchs(class_weight):
    x, soft = data("softmax")[0], np.random.default_rng(0).dirichlet([1, 2, 3], 60)
    task = Task.from_arrays(x, soft, lr=0.1, l2=0.0, batch_size=4)
    env = make("Filter", task=task, whole_batch=True, class_weight=class_weight, init="random")
    env.reset(seed=0)
    model, (x, y, _) = torch_twin(task, env.weights), copy.deepcopy(env.view.examples)
    weight = 1 / (3 * soft.mean(0)) if class_weight == "balanced" else np.array(class_weight)
    F.cross_entropy(model(torch.tensor(x[0])), torch.tensor(y[0]), torch.tensor(weight)).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    env.step(AS_DRAWN)
    np.testing.assert_allclose(
        env.weights, torch.cat([p.detach().ravel() for p in model.parameters()])
    )


@pytest.mark.parametrize(
    ("capability", "options", "cause"),
    [
        ("InputSynthesis", {"whole_batch": True}, "one example"),
        ("Label", {"shared_action": True}, "needs whole_batch"),
        ("Select", {"whole_batch": True, "shared_action": True}, "no shared_action"),
        ("Select", {"whole_batch": True, "batch_size": 8, "candidates": 4}, "from 8"),
        ("Curate", {"whole_batch": False}, "whole_batch=True"),
        ("Label", {"class_weight": [1, 2, 3]}, "needs 2 numbers"),
    ],
)
def test_options_that_do_not_fit_are_refused(capability, options, cause):
    with pytest.raises(TeachingError, match=cause):
        make(capability, **options)
