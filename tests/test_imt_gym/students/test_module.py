"""Real networks, against the same module trained by torch.optim."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.utils import compute_class_weight
from support import flat, make, make_vec
from torch import nn
from torch.nn.utils import prune

from imt_agents import evaluate, train
from imt_gym import AS_DRAWN, Task, TeachingError

RNG = np.random.default_rng(0)
IMAGES, TOKENS, Y = RNG.normal(size=(40, 1, 4, 4)), RNG.integers(7, size=(40, 4)), np.arange(40) % 3


class Last(nn.Module):
    def forward(self, sequence):
        return sequence[0][:, -1]


def tied():
    first, second, frozen = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 16)
    second.weight = first.weight
    layers = nn.ReLU(inplace=True), first, nn.Tanh(), first, second, frozen.requires_grad_(False)
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(16, 3))


MODULES = {
    "batch norm": lambda: nn.Sequential(
        nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3)
    ),
    "lstm": lambda: nn.Sequential(
        nn.Embedding(7, 4), nn.LSTM(4, 5, batch_first=True), Last(), nn.Linear(5, 3)
    ),
    "transformer": lambda: nn.Sequential(
        nn.Embedding(7, 4),
        nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True),
        nn.Flatten(),
        nn.Linear(16, 3),
    ),
    "tied": tied,
    "dropout": lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(8), nn.Dropout(), nn.Linear(8, 3)),
}


def problem(name, module=None, **choices):
    torch.manual_seed(0)
    module = (module or MODULES[name]()).double()
    x = TOKENS if name in ("lstm", "transformer") else IMAGES
    choices = {"lr": 0.02, "horizon": 6, "batch_size": 5, "l2": 0.1} | choices
    return module, Task.from_arrays(x[:30], Y[:30], x[30:], Y[30:], student=module, **choices)


def other_model():
    torch.manual_seed(1)
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 3)).double()


def trainable(module):
    return [p for p in module.parameters() if p.requires_grad]


@pytest.mark.parametrize("name", ["batch norm", "lstm", "transformer", "tied"])
@pytest.mark.parametrize("capability", ["Smoothing", "Reweight", "Select", "Curate"])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_replaying_last_batch_gives_the_same_weights_and_buffers(name, capability, device):
    module, task = problem(name)
    options = {"optimizer": "adamw", "warmup": 0.34, "schedule": "linear", "device": device}
    env = make(capability, task=task, whole_batch=True, knowledge="hidden_target", **options)
    optimizer = torch.optim.AdamW(trainable(module), task.lr, weight_decay=task.l2)
    factors = [0.5, 1, 1, 0.75, 0.5, 0.25, 0]
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factors.__getitem__)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(6):
        terminated = env.step(env.action_space.sample())[2]
        x, y, weight = map(torch.tensor, env.last_batch)
        optimizer.zero_grad()
        (weight * F.cross_entropy(module(x), y, reduction="none")).mean().backward()
        optimizer.step()
        schedule.step()
    assert terminated and task.target.known is None
    np.testing.assert_allclose(env.weights, flat(trainable(module)), rtol=0, atol=1e-9)
    assert len(env.buffers) == 3 * (name == "batch norm")
    for key, buffer in env.buffers.items():
        np.testing.assert_allclose(buffer, module.get_buffer(key), rtol=0, atol=1e-9)


@pytest.mark.parametrize("whole_batch", [False, True])
def test_with_dropout_one_seed_gives_one_result_in_any_company(whole_batch):
    task, before = problem("dropout", target_model=other_model())[1], torch.get_rng_state()

    def weights(seeds, task=task):
        envs = make_vec("Filter", len(seeds), task=task, whole_batch=whole_batch)
        envs.reset(seed=seeds)
        for _ in range(5):
            envs.step(AS_DRAWN)
        return envs.weights

    alone = weights([7])[0]
    np.testing.assert_equal(weights([1, 2, 7, 3])[2], alone)
    assert torch.equal(torch.get_rng_state(), before)
    without = problem("dropout", MODULES["dropout"]().eval(), target_model=other_model())[1]
    assert not np.allclose(weights([7], dataclasses.replace(without, w0=task.w0))[0], alone)


def test_what_cannot_be_right_under_batch_norm_is_refused_with_the_way_out():
    module, task = problem("batch norm")
    with pytest.raises(TeachingError, match=r"whole_batch=True, or call .eval\(\)"):
        make(task=task)
    with pytest.raises(TeachingError, match="own gradient"):
        make(task=task, whole_batch=True, features="difficulty")
    with pytest.raises(TeachingError, match="whole-number ids"):
        make("Mixup", task=problem("lstm")[1], whole_batch=True)
    assert module.training and make(task=problem("batch norm", module.eval())[1]).reset()


def test_a_target_model_gives_the_state_and_reward_in_outputs():
    target = other_model()
    module, task = problem("tied", target_model=target)
    env = make(
        "Smoothing",
        task=task,
        whole_batch=True,
        features=("output_displacement", "output_inner_products"),
    )
    env.reset(seed=0)
    observation, reward, *_ = env.step(np.ones(5, int))
    nn.utils.vector_to_parameters(torch.tensor(env.weights), trainable(module))
    x, y, _ = (np.array(part[0]) for part in env.view.examples)
    p, q = (model(torch.tensor(x)).softmax(1).detach().numpy() for model in (module, target))
    assert reward == pytest.approx(-np.sqrt(((p - q) ** 2).sum(1).mean()))
    inner = [((p - lam * y - (1 - lam) / 3) * (p - q)).sum(1) for lam in (0, 0.5, 1)]
    layout = env.teacher_spec.layout
    np.testing.assert_allclose(
        observation[layout.examples], np.c_[p - q, np.transpose(inner)], atol=1e-6
    )
    assert task.target.known is None


@pytest.mark.parametrize("kind", ["model", "fitted", "unread"])
def test_a_saved_task_keeps_its_target(kind):
    module, task = problem(
        "batch norm", **{"target_model": other_model()} if kind == "model" else {}
    )
    if kind == "fitted":
        task.target.known = task.w0 + 0.1, np.arange(1.0, 6)
    task.save("task.npz")
    loaded = Task.load("task.npz", student=module)
    assert (loaded.target.known is None) == (kind != "fitted")
    if kind != "unread":
        first, second = (make(task=t, whole_batch=True).reset(seed=0)[0] for t in (task, loaded))
        np.testing.assert_equal(first, second)


@pytest.mark.slow
def test_a_fitted_target_has_its_own_running_statistics():
    module = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(16), nn.Linear(16, 3)).double()
    task = Task.from_arrays(3 + IMAGES, Y, student=module)
    env = make("Distill", task=task, whole_batch=True, batch_size=30)
    env.reset(seed=0)
    w_star, buffers = map(torch.tensor, task.target.weights())
    np.testing.assert_allclose(buffers[:16], 3 + IMAGES.mean(0).ravel(), atol=0.15)
    nn.utils.vector_to_parameters(w_star, module.parameters())
    module[1].running_mean, module[1].running_var = buffers[:16], buffers[16:32]
    expected = module.eval()(torch.tensor(env.view.examples.x[0])).detach()
    np.testing.assert_allclose(env.view.target_outputs[0], expected)


def test_a_dataset_gives_the_task_that_its_arrays_give():
    module, task = problem("lstm")
    train, test = (
        torch.utils.data.TensorDataset(torch.tensor(TOKENS[rows]), torch.tensor(Y[rows]))
        for rows in (slice(30), slice(30, 40))
    )
    made = Task.from_arrays(train, x_test=test, student=module)
    np.testing.assert_equal((made.x_train, made.y_test), (TOKENS[:30], Y[30:]))
    assert made.x_train.dtype == task.x_train.dtype == np.int64


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("capability", ["Smoothing", "Curate"])
def test_a_copy_made_in_mid_episode_continues_identically(clone, capability):
    env = make(
        capability, task=problem("batch norm")[1], whole_batch=True, knowledge="hidden_target"
    )
    env.reset(seed=0)
    env.step(action := env.action_space.sample())
    twin = clone(env)
    np.testing.assert_equal(*([e.step(action) for _ in range(5)] for e in (env, twin)))


@pytest.mark.parametrize("name", ["lstm", "transformer", "dropout"])
def test_any_module_can_be_taught_one_example_at_a_time_too(name):
    module, task = problem(name, batch_size=1, l2=0.0, horizon=40, lr=0.05)
    target = copy.deepcopy(module)
    list(target.parameters())[-1].data += torch.tensor([2.0, 0, -2])
    task = problem(name, module, target_model=target, batch_size=1, l2=0.0, horizon=40, lr=0.05)[1]
    greedy, sgd = (
        evaluate(a, "IMT/Label-v0", 2, env_kwargs={"task": task}) for a in ("greedy", "sgd")
    )
    assert greedy.mean_dist < sgd.mean_dist


class Pixels(nn.Module):
    def __init__(self, prepare, features):
        super().__init__()
        self.prepare, self.layer = prepare, nn.Linear(features, 3)

    def forward(self, x):
        return self.layer(self.prepare(x))


def test_the_default_rate_follows_what_the_first_layer_sees():
    ids, pixels = RNG.integers(1000, size=(40, 10)), RNG.integers(256, size=(40, 10), dtype="u1")
    bag = nn.Sequential(nn.EmbeddingBag(1000, 4), nn.Linear(4, 3))
    task = Task.from_arrays(pd.DataFrame(ids).rename(columns={0: "user_id"}), Y, student=bag)
    assert task.lr == 0.01 and np.abs(task.w_star - task.w0).max() > 0.1
    np.testing.assert_equal(task.x_train, ids)
    task = Task.from_arrays(pixels, Y, student=Pixels(lambda x: x.float() / 255, 10))
    assert task.lr == 0.01 and make("Mixup", task=task, knowledge="hidden_target").reset()
    np.testing.assert_equal(task.x_train, pixels)
    one_hot = Pixels(lambda x: F.one_hot(x.long(), 7).flatten(1).float(), 28)
    assert Task.from_arrays(TOKENS, Y, student=one_hot).x_train.dtype == np.int64


def test_a_module_trained_on_the_raw_inputs_keeps_them():
    x, trained = 50 + 5 * RNG.normal(size=(40, 3)), nn.Linear(3, 3).double()
    untrained = Task.from_arrays(x, x.argmax(1), student=trained)
    np.testing.assert_allclose(untrained.x_train.std(0), 1)
    nn.init.eye_(trained.weight)
    np.testing.assert_equal(Task.from_arrays(x, x.argmax(1), student=trained).x_train, x)
    with pytest.raises(TeachingError, match="standardize"):
        Task.from_arrays(x, Y, target_model=trained, standardize=True)
    names = np.array(["ant", "Cat", "Zebra"])[Y]
    assert Task.from_arrays(x, names, target_model=trained).classes == tuple(np.unique(names))


def test_balancing_leaves_a_class_with_no_rows_at_weight_one():
    task = Task.from_arrays(IMAGES[:, 0, 0], Y + 1, student=nn.Linear(4, 4))
    weights = make(task=task, class_weight="balanced").teacher_spec.lesson.rule.class_weight
    present = compute_class_weight("balanced", classes=np.arange(3), y=Y)
    np.testing.assert_allclose(weights.ravel(), [1, *present], rtol=1e-6)


def test_a_saved_task_keeps_frozen_layers_and_statistics():
    def built():
        norm = nn.BatchNorm1d(16).eval()
        norm.running_mean.normal_()
        return nn.Sequential(tied()[:-1], norm, nn.Linear(16, 3)).double()

    task = problem("tied", built())[1]
    task.save("task.npz")
    first, second = (
        make(task=t, whole_batch=True, knowledge="hidden_target").reset(seed=0)[0]
        for t in (task, Task.load("task.npz", student=built()))
    )
    np.testing.assert_equal(first, second)


@pytest.mark.slow
def test_a_run_resumes_on_its_own_task_with_a_module_built_again():
    def options(y):
        module = nn.Sequential(nn.Flatten(), nn.Linear(16, 3))
        return {"task": Task.from_arrays(IMAGES, y, student=module, horizon=3, lr=0.01)}

    first = options(Y)
    hidden = first | {"knowledge": "hidden_target"}
    train("reinforce", "IMT/Smoothing-v0", "run", env_kwargs=hidden, updates=1, students=8)
    with pytest.raises(TeachingError, match="another task"):
        train(out="run", resume=True, steps=100, env_kwargs=options(np.roll(Y, 1)))
    teacher = train(out="run", resume=True, steps=100, env_kwargs=options(Y))
    np.testing.assert_equal(teacher.spec.lesson.data.task.w0, first["task"].w0)


@pytest.mark.parametrize("pruned", [False, True])
def test_lazy_batch_norm_and_pruning_replay_too(pruned):
    module = nn.Sequential(nn.Flatten(), nn.Linear(16, 4), nn.LazyBatchNorm1d(), nn.Linear(4, 3))
    if pruned:
        prune.l1_unstructured(module[1].double(), "weight", 0.5)
    module, task = problem("tied", module, l2=0.0)
    env = make("Smoothing", task=task, whole_batch=True, knowledge="hidden_target")
    env.reset(seed=0)
    env.step(AS_DRAWN)
    x, y, _ = map(torch.tensor, env.last_batch)
    F.cross_entropy(module(x), y).backward()
    torch.optim.SGD(module.parameters(), task.lr).step()
    np.testing.assert_allclose(env.weights, flat(trainable(module)), rtol=0, atol=1e-9)
    with pytest.raises(TeachingError, match="batch_size above 1"):
        make(task=task, whole_batch=True, batch_size=1, knowledge="hidden_target").reset()


def test_statistics_are_kept_for_a_layer_that_the_trial_pass_skips():
    module = Pixels(lambda x: x.flatten(1), 16)
    module.skipped = nn.BatchNorm1d(16)
    assert "skipped.running_mean" in problem("tied", module)[1].student.behaviour.buffers
    with pytest.raises(TeachingError, match="max_norm"):
        problem("lstm", nn.Sequential(nn.EmbeddingBag(7, 3, max_norm=1.0)))
