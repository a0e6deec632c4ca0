"""Whatever happens between the draw and the loss, nothing is credited to the wrong row.

Each row's logits here are its own, and never change, so the report says exactly what was credited.
"""

import itertools
import random
import warnings

import accelerate
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from imt_agents import TeacherLoader
from imt_gym import TeachingError

LOGITS = torch.randn(330, 3, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(330) % 3
ITEMS = [(torch.full((2 + row * 7 % 11,), row), LABELS[row]) for row in range(330)]


def teach(loader, rows, y):
    return loader.loss(LOGITS[rows], y)


def assert_credited(loader, at_least=330):
    report, p = loader.report(), LOGITS.softmax(1)
    rival = (p * (1 - F.one_hot(LABELS))).amax(1)
    seen = (report.times_taught > 0).to_numpy(copy=True)
    expected = rival / (rival + p[range(330), LABELS])
    np.testing.assert_allclose(report.suspicion[seen], expected[seen], atol=1e-4)
    assert seen.sum() >= at_least


def padded(items):
    words, labels = zip(*items, strict=True)
    return pad_sequence(words), torch.stack(labels)  # (time, batch)


def longest_first(items):
    return padded(sorted(items, key=lambda item: -len(item[0])))


def readable(items):
    return padded([item for item in items if item and item[0][0] % 50])


def shuffled(items):
    return padded(random.sample(items, len(items)))


@pytest.mark.parametrize("collate", [padded, longest_first, readable, shuffled])
@pytest.mark.parametrize("size", [2, 32])
def test_a_collate_fn_may_pad_sort_shuffle_or_skip(collate, size):
    items = [None if collate is readable and row == 7 else item for row, item in enumerate(ITEMS)]
    loader = TeacherLoader(items, size, collate_fn=collate)
    for words, y in itertools.chain(loader, loader):
        teach(loader, words[0], y)
    assert_credited(loader, 322 if collate is readable else 330)


@pytest.mark.slow
def test_workers_report_the_order_that_they_made():
    options = {"num_workers": 2, "multiprocessing_context": "fork", "collate_fn": longest_first}
    loader = TeacherLoader(ITEMS, **options)
    with warnings.catch_warnings(action="ignore"):  # about forking beside threads
        for words, y in itertools.chain(loader, loader):
            teach(loader, words[0], y)
    assert_credited(loader)


def test_labels_may_be_named_text_that_the_collate_fn_encodes_and_puts_first():
    def encoded(items):
        return [["cat", "dog", "owl"].index(i["kind"]) for i in items], [i["text"] for i in items]

    items = [{"text": f"row {row}", "kind": ["cat", "dog", "owl"][row % 3]} for row in range(330)]
    loader = TeacherLoader(items, collate_fn=encoded)
    for y, texts in loader:
        teach(loader, [int(text[4:]) for text in texts], torch.tensor(y))
    assert_credited(loader)


def mixed(items):
    words, labels = padded(items)
    return words, F.one_hot(labels, 3).float().lerp(F.one_hot(labels, 3).roll(1, 0).float(), 0.3)


def by_label(items):
    return padded(sorted(items, key=lambda item: item[1]))


@pytest.mark.parametrize(
    ("collate", "change"),
    [(mixed, lambda y: y), (by_label, lambda y: y), (padded, lambda y: y.roll(1))],
)
def test_a_batch_that_cannot_be_matched_is_refused(collate, change):
    loader = TeacherLoader(ITEMS, collate_fn=collate)
    words, y = next(iter(loader))
    with pytest.raises(TeachingError, match="collate_fn"):
        teach(loader, words[0], change(y))
    with torch.no_grad():
        assert teach(loader, words[0], change(y)) == F.cross_entropy(LOGITS[words[0]], change(y))


ROWS = [(row, LABELS[row]) for row in range(330)]


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 2, 16])
@pytest.mark.parametrize("seed", range(3))
def test_a_loop_may_peek_skip_and_run_ahead(size, seed):
    rng, loader = random.Random(seed), TeacherLoader(ROWS, size, epochs=2)
    next(iter(loader))
    for ahead in itertools.batched(itertools.chain(loader, loader), 1 + 3 * seed, strict=False):
        for rows, y in (batch for batch in ahead if rng.random() < 0.8):
            teach(loader, rows, y)
    assert_credited(loader, 250 if size == 16 else 5)


def test_a_second_loss_of_a_batch_has_the_same_weights_and_is_no_second_visit():
    loader = TeacherLoader(ROWS, teacher=lambda examples, _: np.tanh(examples[..., 2:4]))
    for rows, y in loader:
        assert teach(loader, rows, y) == teach(loader, rows, y) != F.cross_entropy(LOGITS[rows], y)
    assert set(loader.report().times_taught) == {1}


def test_a_loader_that_accelerate_has_rebuilt_teaches_the_same():
    def run(prepare):
        loader = TeacherLoader(ROWS, epochs=3, collate_fn=default_collate)
        batches = prepare(loader)
        return [teach(loader, *batch).item() for batch in itertools.chain(*[batches] * 3)]

    assert run(accelerate.Accelerator(cpu=True).prepare) == run(lambda loader: loader)


def test_a_library_that_skips_batches_without_the_loaders_state_is_told():
    for rebuild in (
        lambda loader: accelerate.skip_first_batches(loader, 3),
        lambda loader: accelerate.data_loader.prepare_data_loader(loader, None, 2, 0),
    ):
        loader = TeacherLoader(ROWS)
        with pytest.raises(TeachingError, match="To resume, call load_state_dict"):
            [teach(loader, *batch) for batch in rebuild(loader)]


def test_the_data_sets_attributes_are_read_and_set_through_the_loader():
    loader = TeacherLoader(dataset := torch.utils.data.Subset(ROWS, range(50)))
    loader.dataset.indices = range(50, 100)
    assert dataset.indices == loader.dataset.indices == range(50, 100)
    assert loader.dataset[0] == ROWS[50] and next(iter(loader))[0].min() >= 50
