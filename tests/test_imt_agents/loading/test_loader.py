"""`TeacherLoader`, against the environment, `DataLoader` and PyTorch's own losses."""

import copy
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import f1_score
from support import make
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler

from imt_agents import TeacherLoader, load, train
from imt_gym import Task, TeachingError

GENERATOR = torch.Generator().manual_seed(0)
TRUTH = torch.randint(8, (2600,), generator=GENERATOR)
X = torch.randn(8, 24, generator=GENERATOR)[TRUTH] + 1.3 * torch.randn(
    2600, 24, generator=GENERATOR
)
WRONG = torch.rand(600, generator=GENERATOR) < 0.3
SCATTERED = (TRUTH[:600] + WRONG * torch.randint(1, 8, (600,), generator=GENERATOR)) % 8
PLAUSIBLE = (TRUTH[:600] + WRONG) % 8
DATA = TensorDataset(X[:600], SCATTERED, torch.arange(600))


def network(outputs=8):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(24, 64), nn.ReLU(), nn.Linear(64, outputs))


def fit(loader, epochs, model=None, **options):
    model = model or network()
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    for _ in range(epochs):
        for x, y, *_ in loader:
            optimizer.zero_grad()
            loader.loss(model(x), y, **options).backward()
            optimizer.step()
    return model


def accuracy(model):
    return (model(X[600:]).argmax(1) == TRUTH[600:]).float().mean().item()


@pytest.mark.slow
@pytest.mark.parametrize("labels", [SCATTERED, PLAUSIBLE])
def test_it_beats_plain_training_and_finds_the_wrong_labels(labels):
    data = TensorDataset(X[:600], labels)
    loaders = [
        TeacherLoader(data, epochs=20, teacher=t) for t in ("ready:replay", "replay_rule", None)
    ]
    taught, by_rule, plain = (accuracy(fit(loader, 20)) for loader in loaders)
    assert min(taught, by_rule) > plain + 0.03
    report = loaders[0].report()
    flagged = (report.suspicion > 0.5).to_numpy()
    assert f1_score(WRONG, flagged) > 0.7 and report.times_taught.sum() == 20 * 600
    assert (report.suggested.to_numpy(int) == TRUTH[:600].numpy())[
        flagged & WRONG.numpy()
    ].mean() > 0.85
    assert f"suspects {flagged.sum()} of the 600" in str(report).splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ready:replay", "reinforce", "ppo"])
def test_it_gives_the_environments_rows_and_weights(agent):
    task = Task.from_arrays(
        X[:600],
        SCATTERED,
        x_val=X[600:700],
        y_val=TRUTH[600:700],
        student=network(),
        standardize=False,
    )
    options = {"task": task, "knowledge": "hidden_target", "batch_size": 32, "horizon": 7 * 18}
    if agent == "ready:replay":
        teacher = load(agent)
    else:
        small = options | {"horizon": 10}
        teacher = train(agent, "IMT/Replay-v0", env_kwargs=small, steps=160, students=8, episodes=0)
    env = make("Replay", lr=0.3, **options)
    observation, _ = env.reset(seed=5)
    loader = TeacherLoader(DATA, epochs=7, teacher=teacher, seed=5, drop_last=True)
    for _, y, rows in itertools.chain(*[loader] * 7):
        assert rows.tolist() == env.view.rows[0].tolist()
        logits = torch.tensor(env.view.core.outputs[..., 0].T)
        weights = loader.loss(logits, y, reduction="none") / F.cross_entropy(
            logits, y, reduction="none"
        )
        observation, *_ = env.step(teacher.act(observation[None], env.view)[0])
        np.testing.assert_allclose(weights, env.last_batch.weight, rtol=1e-4)
    assert weights.std() > 1e-3 and loader.report().times_taught.nunique() > 1


def first_batch(**options):
    loader = TeacherLoader(
        DATA, teacher=lambda examples, _: np.sin(np.arange(64)).reshape(1, 32, 2) / 4, **options
    )
    return (
        loader,
        next(iter(loader))[1],
        torch.randn(32, 8, generator=torch.Generator().manual_seed(1)),
    )


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": torch.arange(8.0)},
        {"label_smoothing": 0.2, "weight": torch.arange(8.0), "ignore_index": 3},
    ],
)
def test_the_loss_is_pytorchs_with_a_weight_for_each_example(reduction, options):
    loader, y, logits = first_batch()
    plain = F.cross_entropy(logits, y, reduction=reduction, **options)
    assert torch.equal(
        TeacherLoader(DATA, teacher=None).loss(logits, y, reduction=reduction, **options), plain
    )
    even = TeacherLoader(DATA, teacher=lambda examples, _: 0 * examples[..., :2])
    next(iter(even))
    torch.testing.assert_close(even.loss(logits, y, reduction=reduction, **options), plain)
    if not options:
        each = torch.arange(64.0).sin()[::2].exp()
        weighted = F.cross_entropy(logits, y, reduction="none") * each / each.mean()
        torch.testing.assert_close(
            loader.loss(logits, y, reduction=reduction),
            getattr(weighted, reduction.replace("none", "clone"))(),
        )


@pytest.mark.parametrize("shape", [(32,), (32, 1)])
@pytest.mark.parametrize("teacher", [None, lambda examples, _: 0 * examples[..., :2]])
def test_one_logit_gives_the_binary_loss(shape, teacher):
    labels = (SCATTERED % 2).float().reshape(-1, *shape[1:])
    loader = TeacherLoader(TensorDataset(X[:600], labels), teacher=teacher)
    for options, (_, y) in zip(
        ({}, {"pos_weight": torch.tensor(3.0)}, {"reduction": "none"}), loader, strict=False
    ):
        z = 3 * torch.randn(shape)
        torch.testing.assert_close(
            loader.loss(z, y, **options), F.binary_cross_entropy_with_logits(z, y, **options)
        )
    assert loader.report().times_taught.sum() == 96


def test_masked_classes_change_nothing():
    class Masked(nn.Module):
        def forward(self, logits):
            return F.pad(logits, (0, 5), value=-torch.inf)

    plain, masked = (
        fit(TeacherLoader(DATA, epochs=6), 6, model)
        for model in (network(), network().append(Masked()))
    )
    torch.testing.assert_close(masked(X)[:, :8], plain(X), atol=1e-2, rtol=0)


def test_ignored_labels_and_overflowing_logits_are_left_out():
    loader = TeacherLoader(
        TensorDataset(X[:600], SCATTERED.where(torch.arange(600) >= 50, -100)), epochs=2
    )
    assert fit(loader, 1)(X).isfinite().all()
    loader.loss(torch.full((32, 8), torch.nan), next(iter(loader))[1])
    assert loader.report().times_taught.tolist() == [0] * 50 + [1] * 550


def test_it_is_a_dataloader_whose_first_epoch_is_a_plain_shuffle():
    state = torch.get_rng_state()
    for data in (DATA, list(DATA)):
        loader = TeacherLoader(data, 64, epochs=3, generator=torch.Generator())
        batches = list(loader)
        assert isinstance(loader, DataLoader) and len(batches) == len(loader) == len(
            DataLoader(data, 64)
        )
        x, y, rows = map(torch.cat, zip(*batches, strict=True))
        assert sorted(rows.tolist()) == list(range(600)) != rows.tolist()
        torch.testing.assert_close((x, y), (X[rows], SCATTERED[rows]))
    assert torch.equal(state, torch.get_rng_state())
    assert rows[:200].tolist() != np.random.default_rng(0).permutation(600)[:200].tolist()


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"shuffle": False, "batch_size": 50},
        lambda: {"batch_sampler": [[5, 1, 9], [2, 3], [8, 8, 7, 6]]},
        lambda: {
            "sampler": WeightedRandomSampler(
                WRONG + 0.1, 900, generator=torch.Generator().manual_seed(0)
            ),
            "batch_size": 32,
            "drop_last": True,
        },
    ],
)
def test_your_own_sampler_chooses_the_rows(options):
    loader, plain, counts = (
        TeacherLoader(DATA, **options()),
        DataLoader(DATA, **options()),
        np.zeros(600),
    )
    for _ in range(2):
        for (_, y, rows), theirs in zip(loader, plain, strict=True):
            assert torch.equal(rows, theirs[2])
            loader.loss(torch.randn(len(y), 8), y)
            counts[rows.unique()] += 1
    np.testing.assert_equal(loader.report().times_taught.to_numpy(), counts)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [{}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.parametrize("stop", [19, 47])
def test_it_resumes_exactly_with_any_number_of_workers(workers, stop):
    def run(loader, model, steps):
        for x, y, _ in itertools.islice(itertools.chain(*[loader] * 9), steps):
            loader.loss(model(x), y).backward()
            torch.optim.SGD(model.parameters(), 0.2).step()
            model.zero_grad()
        return model.state_dict()

    whole, model = run(TeacherLoader(DATA, epochs=5), network(), 95), network()
    run(first := TeacherLoader(DATA, epochs=5, **workers), model, stop)
    torch.save(first.state_dict(), "state.pt")
    second = TeacherLoader(DATA, epochs=5, **workers)
    second.load_state_dict(torch.load("state.pt"))
    torch.testing.assert_close(run(second, model, 95 - stop), whole, rtol=0, atol=0)


def join(rank):
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("fake", rank=rank, world_size=2, store=store)


def test_ranks_get_their_own_rows_and_refuse_each_others_state():
    rows, states = [], []
    for rank in (0, 1):
        loader = TeacherLoader(TensorDataset(*DATA[:129]), epochs=2)  # before the process group
        join(rank)
        try:
            rows.append(torch.cat([batch[2] for batch in loader]).tolist())
            assert len(loader) == 3
            for state in states:
                with pytest.raises(TeachingError, match="rank = 0, and here that is 1"):
                    loader.load_state_dict(state)
            states.append(loader.state_dict())
        finally:
            torch.distributed.destroy_process_group()
    assert [len(own) for own in rows] == [65, 65] and {*rows[0]} ^ {*rows[1]} == {*range(129)}


@pytest.mark.slow
def test_mixed_precision_and_compile_teach_as_usual():
    loaders = [TeacherLoader(DATA, epochs=4) for _ in range(3)]
    usual, model = fit(loaders[0], 4), network()
    with torch.autocast("cpu", cache_enabled=False):
        assert accuracy(fit(loaders[1], 4)) == pytest.approx(accuracy(usual), abs=0.03)
    loaders[2].loss = torch.compile(
        lambda z, y: TeacherLoader.loss(loaders[2], z, y), backend="eager"
    )
    torch.testing.assert_close(fit(loaders[2], 4, model)(X), usual(X))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_data_and_logits_may_be_on_a_gpu():
    loader = TeacherLoader(TensorDataset(*(part.cuda() for part in DATA.tensors)), epochs=4)
    assert accuracy(fit(loader, 4, network().cuda()).cpu()) > 0.8


def test_tensorboard_shows_how_much_is_taught():
    fit(TeacherLoader(DATA, epochs=9, log_dir="logs"), 9)
    events = EventAccumulator("logs").Reload()
    last = {
        tag: events.Scalars(f"teacher/{tag}")[-1].value
        for tag in ("weight_moved", "draws_moved", "random_labels")
    }
    assert all(0 < value < 0.6 for value in last.values())


def test_a_loop_that_never_calls_loss_is_told():
    with pytest.raises(TeachingError, match=r"has not called loader\.loss"):
        list(TeacherLoader(DATA))
    list(loader := TeacherLoader(DATA, epochs=5))
    for forgetful in (loader.report, lambda: list(loader)):
        with pytest.raises(TeachingError, match=r"has not called loader\.loss"):
            forgetful()


def test_a_state_from_another_seed_is_refused():
    with pytest.raises(TeachingError, match="seed = 7, and here that is 0"):
        TeacherLoader(DATA).load_state_dict(copy.copy(TeacherLoader(DATA, seed=7).state_dict()))


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((network(), DATA), {}, "takes no model"),
        ((iter(DATA),), {}, "__len__"),
        ((DATA,), {"num_worker": 1}, "Did you mean 'num_workers'"),
        ((DATA,), {"teacher": "ready:general"}, "needs one from a Replay environment"),
        ((DATA,), {"teacher": "random"}, "by_example"),
        ((DATA,), {"epochs": 0}, "epochs must be"),
        ((DATA,), {"teacher": lambda examples, summary: examples}, r"\(1, batch, 2\)"),
    ],
)
def test_bad_input_is_named(arguments, options, cause):
    with pytest.raises(TeachingError, match=cause):
        fit(TeacherLoader(*arguments, **options), 1)


def test_a_few_rows_for_each_class_are_taught_plainly():
    few = TensorDataset(*DATA[:200])
    taught, plain = (fit(TeacherLoader(few, teacher=t), 25) for t in ("ready:replay", None))
    torch.testing.assert_close(taught(X), plain(X), atol=1e-3, rtol=0)
