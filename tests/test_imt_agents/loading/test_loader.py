import copy
import io
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from support import make
from torch import nn
from torch.utils.data import IterableDataset, TensorDataset

from imt_agents import TeacherLoader, load
from imt_agents.loading.choosing import Choosing, make_plan
from imt_agents.loading.references import best_blend
from imt_agents.loading.stand_in import stand_in_options
from imt_gym import Task, TeachingError
from imt_gym.datasets.clusters import with_wrong_labels

X, Y = load_digits(return_X_y=True)
X, Y = torch.tensor(X / 16).float(), torch.tensor(Y)
NOISY = torch.tensor(with_wrong_labels(Y[:600].numpy(), 0.3, np.random.default_rng(0)))
DATA = TensorDataset(X[:600], NOISY)
CLEAN = TensorDataset(X[600:900], Y[600:900])


@pytest.fixture(scope="module")
def general():
    return load("ready:general")


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 10))


def trained(steps, data=DATA, **options):
    model = network()
    loader = TeacherLoader(model, data, steps, **options)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)  # faster, plain training overfits
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader))
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        schedule.step()
    return (model.eval()(X[1000:]).argmax(1) == Y[1000:]).float().mean(), loader


def test_it_beats_plain_training_and_its_untrained_self_and_finds_the_wrong_labels(general):
    accuracy, loader = trained(400, teacher=general)
    assert accuracy > 0.02 + max(trained(400, teacher=name)[0] for name in ("sgd", "es"))
    report, wrong = loader.report(), (Y[:600] != NOISY).numpy()
    assert roc_auc_score(wrong, report.suspicion) > 0.97
    assert (report.suggested == Y[:600].numpy())[wrong].mean() > 0.7
    assert report.times_taught.sum() == 400 * 32


def test_suspicion_is_about_the_chance_that_a_label_is_wrong(general):
    suspicion, wrong = trained(300, teacher=general)[1].report().suspicion, Y[:600] != NOISY
    assert suspicion.mean() == pytest.approx(0.3, abs=0.05)
    assert wrong[suspicion > 0.8].float().mean() > 0.8 > 0.2 > wrong[suspicion < 0.2].float().mean()


@pytest.mark.slow
def test_a_clean_validation_set_corrects_errors_that_the_pool_cannot_reveal(general):
    """Most 3s are called 8, so the pool's own majority is wrong."""
    misled = (Y[:600] == 3) & (torch.arange(600) % 4 > 0)
    data = TensorDataset(X[:600], torch.where(misled, 8, NOISY))
    alone, helped = (trained(400, data, teacher=general, validation=v) for v in (None, CLEAN))
    assert helped[0] > alone[0] + 0.02
    assert (helped[1].report().suggested[misled.numpy()] == 3).mean() > 0.5


def test_a_blend_recovers_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 3000, 5))
    y = np.eye(5)[(2 * first + rng.gumbel(size=first.shape)).argmax(1)]
    assert best_blend(y, first, second) == pytest.approx([2, 0], abs=0.12)


def test_a_tensor_dataset_gives_the_batches_that_its_rows_do(general):
    whole, by_row = (
        list(TeacherLoader(network(), data, 4, teacher=general, plain_steps=2))
        for data in (DATA, list(DATA))
    )
    torch.testing.assert_close(whole, by_row, rtol=0, atol=0)


def test_a_short_run_is_plain_training_in_shuffled_passes(general):
    rows = TensorDataset(X[:64], Y[:64], torch.arange(64))
    _, y, row = map(
        torch.cat, zip(*TeacherLoader(network(), rows, 4, teacher=general), strict=True)
    )
    assert torch.equal(y, F.one_hot(Y[row], 10).float())
    assert sorted(row[:64]) == sorted(row[64:]) == list(range(64)) != row[:64].tolist()


@pytest.mark.parametrize(("steps", "scored"), [(9, 0), (10, 5 * 32)])
def test_a_teacher_takes_over_only_for_as_many_steps_as_were_plain(steps, scored):
    loader = TeacherLoader(network(), DATA, steps, 8, teacher="es", plain_steps=5)
    assert len(list(loader)) == steps
    assert loader.report().suspicion.count() == scored


def test_its_order_is_not_that_of_the_users_own_generator_with_the_same_seed():
    rows = TensorDataset(X[:600], NOISY, Y[:600])
    for plain_steps in (0, 4):
        loader = TeacherLoader(network(), rows, 4, teacher="sgd", plain_steps=plain_steps)
        wrong = torch.cat([y.argmax(1) != true for _, y, true in loader])
        assert 0.15 < wrong.float().mean() < 0.45


@pytest.mark.parametrize("told", [False, True])
def test_given_the_same_candidates_and_noise_it_teaches_the_environments_batch(general, told):
    student = trained(60, teacher="sgd")[1].model
    target = {"target_model": copy.deepcopy(student)} if told else {"standardize": False}
    task = Task.from_arrays(
        X[:600], NOISY, x_val=X[600:620], y_val=Y[600:620], student=student, **target
    )
    knowledge = "omniscient" if told else "hidden_target"
    env = make("Curate", task=task, knowledge=knowledge, batch_size=8, horizon=30, lr=0.1)
    choosing = Choosing(make_plan(general, 8, 600), stand_in_options(10, 30, 8, told), 600, 0)
    labels = np.eye(10)[NOISY]
    choosing.meet(np.arange(600), labels)
    observation, spreads = env.reset(seed=0)[0], []
    for step in range(30):
        rows, moment = env.view.rows[0], env.view.core
        logits, noise = moment.forward.outputs[..., 0].T, moment.row_history.noise[:, 0]
        reference = task.target.outputs(task.x_train)[rows] if told else None
        places, taught = choosing.choose(step, rows, labels[rows], logits, noise, reference)
        observation = env.step(general.act(observation[None], env.view)[0])[0]
        x, y, weight = env.last_batch
        np.testing.assert_equal(x, task.x_train[rows[places]])
        np.testing.assert_allclose(taught, y * weight[:, None], atol=1e-5)
        spreads.append(weight.std())
    assert max(spreads) > 0.1  # the guards did not keep every batch plain


@pytest.mark.parametrize("validation", [None, CLEAN])
def test_the_models_modes_buffers_and_gradients_and_torchs_generator_are_untouched(
    general, validation
):
    model = network().append(nn.Dropout())
    model(X[:8]).sum().backward()
    model[4].eval()
    before, gradient = copy.deepcopy(model.state_dict()), model[0].weight.grad.clone()
    random = torch.get_rng_state()
    loader = TeacherLoader(model, DATA, 3, teacher=general, validation=validation, plain_steps=0)
    assert len(list(loader)) == 3
    assert [part.training for part in model] == [True] * 4 + [False]
    assert all(map(torch.equal, before.values(), model.state_dict().values(), strict=True))
    assert torch.equal(gradient, model[0].weight.grad)
    assert torch.equal(random, torch.get_rng_state())


@pytest.mark.slow
@pytest.mark.parametrize("given", [{}, {"validation": CLEAN}, {"reference": network()}], ids=len)
def test_it_resumes_exactly_from_a_saved_state_with_any_number_of_workers(general, given):
    def loader(**options):
        options |= given
        return TeacherLoader(network(), DATA, 12, teacher=general, plain_steps=2, **options)

    whole, first, second = list(loader()), loader(), loader(num_workers=1)
    begun = list(itertools.islice(first, 7))
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    torch.testing.assert_close([*begun, *second], whole, rtol=0, atol=0)
    assert len(list(second)) == 12


def test_dicts_keep_their_form_and_a_reference_may_be_a_model_or_its_logits(tmp_path):
    items = [{"x": X[i], "name": f"row {i}", "label": int(Y[i])} for i in range(200)]
    model, reference = network().eval(), nn.Linear(64, 10)
    options = {"teacher": "rho_loss", "plain_steps": 0, "log_dir": tmp_path / "log"}
    options["forward"] = lambda model, batch: model(batch["x"])
    by_model, by_logits = (
        list(TeacherLoader(model, items, 3, 50, reference=given, **options))
        for given in (reference, reference(X[:200]))
    )
    gain = F.cross_entropy(model(X[:200]), Y[:200], reduction="none")
    gain -= F.cross_entropy(reference(X[:200]), Y[:200], reduction="none")
    for batch in (*by_model, *by_logits):
        rows = [int(name[4:]) for name in batch["name"]]
        assert set(rows) == set(gain.topk(50).indices.tolist())
        assert torch.equal(batch["x"], X[rows]) and torch.equal(batch["label"].argmax(1), Y[rows])
    assert any((tmp_path / "log").iterdir())


class Softening:
    capabilities, features = ("Smoothing",), ()

    def __init__(self, spec):
        pass

    def act(self, observations, view):
        return view.encode(lam=0.5)


class Peeking(Softening):
    def act(self, observations, view):
        return view.weights


def test_a_users_teacher_acts_on_its_own_capability():
    rows = TensorDataset(X[:64], Y[:64], torch.arange(64))
    ((_, y, row),) = TeacherLoader(network(), rows, 1, teacher=Softening, plain_steps=0)
    torch.testing.assert_close(y, 0.5 * F.one_hot(Y[row], 10) + 0.05)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(DATA)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": network().append(nn.Softmax(1))}, "probabilities"),
        ({"model": nn.Linear(64, 1)}, "classification"),
        ({"forward": lambda model, batch: model(batch[0]).sum()}, r"shape \(\)"),
        ({"model": nn.Linear(64, 9)}, "label 9"),
        ({"dataset": TensorDataset(X * torch.nan, Y)}, "NaN"),
        ({"dataset": TensorDataset(X, Y + 0.5)}, "regression"),
        ({"dataset": Stream()}, "__getitem__"),
        ({"dataset": X}, "input, label"),
        ({"reference": nn.Linear(64, 11)}, "11 outputs"),
        ({"reference": np.zeros((5, 10))}, "600 rows"),
        ({"validation": Stream()}, "validation needs __len__"),
        ({"validation": TensorDataset(X[:3], Y[:3])}, "8 rows"),
        ({"validation": TensorDataset(X, Y + 1)}, "label 10"),
        ({"validation": CLEAN, "reference": X[:600, :10]}, "must be a model"),
        ({"batch_size": 601}, "600 rows"),
        ({"shuffle": True}, "shuffle"),
        ({"teacher": "rho_loss"}, "rho_loss"),
        ({"teacher": "ready:label"}, "one example at a time"),
        ({"teacher": Peeking}, "outputs alone"),
    ],
)
def test_bad_input_is_named(general, change, message):
    usual = {"model": network(), "dataset": DATA, "steps": 2, "teacher": general, "plain_steps": 0}
    with pytest.raises(TeachingError, match=message):
        list(TeacherLoader(**usual | change))


def one_process(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loader = TeacherLoader(model, DATA, 8, plain_steps=2)
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    taught = torch.tensor(loader.report().times_taught.to_numpy())
    torch.save((model.module[0].weight, taught), f"{folder}/{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_teach_their_own_rows_to_one_model(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.start_processes(one_process, (tmp_path,), 2, start_method="fork")
    (first, even), (second, odd) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert torch.equal(first, second) and not torch.equal(first, network()[0].weight)
    assert even[::2].sum() == odd[1::2].sum() == 8 * 32 and not (even * odd).any()
