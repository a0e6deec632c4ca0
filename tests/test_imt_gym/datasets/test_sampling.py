import numpy as np
import pandas as pd
import pytest

from imt_gym import Task
from imt_gym.datasets import load_tasks


def splits(y):
    table = pd.DataFrame({"x": np.sin(np.arange(len(y))), "y": y})
    task = Task.from_table(table, "y", labels="classes")
    trained = task.source.train_rows
    return np.delete(trained, task.held_out), trained[task.held_out], task.source.test_rows


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_no_split_follows_the_rows_that_a_user_drew(seed):
    y = np.arange(2000) % 2
    held_out = Task.from_arrays(np.sin(np.arange(2000))[:, None], y).held_out
    for generator in (np.random.default_rng, np.random.RandomState):
        wrong = generator(seed).permutation(2000)[:600]
        for rows in (held_out, *splits(y)):
            assert np.isin(rows, wrong).mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("seed", range(5))
def test_every_split_has_every_class_of_three_rows_or_more(seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(6), [300, 3, 4, *rng.integers(3, 20, 3)]))
    pool, validation, test = splits(y)
    assert sorted([*pool, *validation, *test]) == list(range(len(y)))
    assert set(y[pool]) == set(y[validation]) == set(y[test]) == set(range(6))


def test_tasks_of_one_size_can_share_a_list_whatever_their_classes_shares():
    x = np.random.default_rng(0).normal(size=(100, 2))
    tasks = [Task.from_arrays(x, np.arange(100) < rare) for rare in (2, 13, 50)]
    assert [len(task.held_out) for task in load_tasks(tasks)] == [20, 20, 20]


def test_a_built_in_task_keeps_its_released_validation_rows():
    (digits,) = load_tasks("Digits")
    assert (digits.held_out[:5].tolist(), digits.held_out.sum()) == ([2, 12, 20, 26, 36], 221115)
    np.testing.assert_equal(digits.x_val, digits.x_train[digits.held_out])
