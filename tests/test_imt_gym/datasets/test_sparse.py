"""Sparse inputs, against the same numbers in an ordinary array."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from support import data, network

from imt_agents import evaluate, load_student, train
from imt_gym import Task, TeachingError

FEATURES = ("displacement", "inner_products", "loss", "margin", "prediction")


def twins(kind):
    x, y = data(kind, features=7)
    x = x * (abs(x) > 0.8)
    choices = {"standardize": False, "lr": 0.1, "l2": 0.02, "horizon": 6, "init_std": 1.0}
    forms = x, sparse.coo_matrix(x).tocsc()
    return [Task.from_arrays(x[:45], y[:45], x[45:], y[45:], **choices) for x in forms]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["logistic", "softmax", "least_squares"])
@pytest.mark.parametrize(
    ("capability", "options"),
    [
        ("Label", {}),
        ("Distill", {"optimizer": "adam", "batch_size": 2}),
        ("Mixup", {}),
        ("Mixup", {"continuous": True}),
        ("Mixup", {"whole_batch": True, "batch_size": 3}),
        ("Select", {"optimizer": "adam"}),
        ("Select", {"candidates": "all", "reward": "validation_loss"}),
        ("Select", {"whole_batch": True, "batch_size": 3}),
        ("LabelSynthesis", {}),
    ],
)
def test_greedy_teaches_as_it_does_on_a_dense_array(kind, capability, options):
    env_id, tasks = f"IMT/{capability}-v0", twins(kind)
    np.testing.assert_allclose(tasks[0].w_star, tasks[1].w_star, atol=1e-6)
    options = options | {"init": "random"}
    for episodes in (1, 3):
        ours, theirs = (
            evaluate("greedy", env_id, episodes, env_kwargs=options | {"task": t}, curve_points=3)
            for t in tasks
        )
        for name, values in ours.arrays().items():
            np.testing.assert_allclose(values, getattr(theirs, name), atol=1e-4, err_msg=name)
    envs = [gym.make_vec(env_id, 3, task=t, features=FEATURES, **options) for t in tasks]
    np.testing.assert_allclose(*(env.reset(seed=0)[0] for env in envs), atol=1e-4)
    actions = envs[0].action_space.sample()
    np.testing.assert_allclose(*(env.step(actions)[0] for env in envs), atol=1e-4)
    np.testing.assert_allclose(*(env.last_batch.x for env in envs))


def documents(rows, words, length=20):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    chosen = (
        rng.zipf(1.3, (rows, length)) * 2 + (y[:, None] ^ (rng.random((rows, length)) < 0.3))
    ) % words
    values = np.full(chosen.size, length**-0.5)
    return sparse.csr_array(
        (values, (np.arange(rows).repeat(length), chosen.ravel())), (rows, words)
    ), y


def test_wide_data_is_never_made_dense_and_its_student_comes_home():
    x, y = documents(5000, 50_000)
    tracemalloc.start()
    Task.from_arrays(x[:4000], y[:4000], x[4000:], y[4000:], horizon=40).save("task.npz")
    options = {"task": "task.npz"}
    result = evaluate("greedy", "IMT/Select-v0", 2, env_kwargs=options, record=True)
    result.student(0).save("student.npz")
    student = load_student("student.npz")
    labels = student.predict(x[4000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # the test split alone would take 400 MB
    assert np.mean(labels == y[4000:]) == result.test_accuracy[0, -1] > 0.7
    np.testing.assert_equal(student.to_sklearn().predict(x[4000:]), labels)
    np.testing.assert_equal(student.to_torch()(x[4000:])[:, 0].detach().numpy() > 0, labels)
    lines = result.curriculum(1)
    assert lines.label.tolist() == y[lines.row].tolist()


@pytest.mark.slow
def test_a_teacher_learns_on_sparse_inputs():
    options = {"task": Task.from_arrays(*documents(500, 2000), horizon=40)}
    before, after = (
        train("reinforce", "IMT/Select-v0", env_kwargs=options, steps=steps, episodes=2)
        for steps in (0, None)
    )
    assert evaluate(after.run_folder).mean_dist < 0.97 * evaluate(before).mean_dist


def test_what_needs_dense_inputs_says_so():
    x, y = documents(50, 30)
    for choices in ({"student": "mlp"}, {"student": network()}):
        with pytest.raises(TeachingError, match="Sparse inputs need a linear student"):
            Task.from_arrays(x, y, **choices)
    with pytest.raises(TeachingError, match="both be sparse"):
        Task.from_arrays(x, y, x.toarray(), y)
    with pytest.raises(TeachingError, match="NaN"):
        Task.from_arrays(x * np.nan, y)
    for capability, options in (("InputSynthesis", {}), ("Label", {"device": "cpu"})):
        with pytest.raises(TeachingError, match="this task's are sparse"):
            gym.make(f"IMT/{capability}-v0", task=Task.from_arrays(x, y), **options)


def test_multi_output_regression_is_refused_in_its_own_words():
    x, y = data("least_squares")
    shares = np.c_[abs(y), np.ones(len(y))] / (1 + abs(y))[:, None]
    for make in (
        lambda: Task.from_arrays(x, np.c_[y, y]),
        lambda: Task.from_arrays(x, shares, labels="numbers"),
        lambda: Task.from_table("data.csv", ["height", "weight"]),
    ):
        with pytest.raises(TeachingError, match="Multi-output regression is not supported"):
            make()


@pytest.mark.parametrize("column", [(45, 15), (2000, 10), (0, 1e5)])
@pytest.mark.parametrize("standardize", [None, False])
def test_a_large_column_leaves_the_target_as_good_as_scikit_learns(column, standardize):
    rng = np.random.default_rng(1)
    city, large = rng.integers(30, size=900), rng.normal(*column, 900)
    x = sparse.hstack([sparse.eye_array(30).tocsr()[city], large[:, None]]).tocsr()
    y = city % 2 == 0
    y = y if standardize is False else y ^ ((large > column[0] + 1.5 * column[1]) & ~y)
    task = Task.from_arrays(x[:700], y[:700], x[700:], y[700:], standardize=standardize)
    dense = StandardScaler().fit_transform(x.toarray())
    oracle = LogisticRegression().fit(dense[:700], y[:700]).score(dense[700:], y[700:])
    assert (
        np.mean((task.x_test @ task.w_star[:-1] + task.w_star[-1] > 0) == y[700:]) > oracle - 0.03
    )
    assert task.x_train.nnz == x[:700].nnz
    result = evaluate("sgd", "IMT/Select-v0", 1, env_kwargs={"task": task}, record=True)
    assert np.mean(result.student(0).predict(x[700:]) == y[700:]) == result.last("test_accuracy")


def test_labels_count_towards_the_limit_on_sparse_inputs():
    with pytest.raises(TeachingError, match="300,000 rows and 1,000 classes"):
        Task.from_arrays(sparse.eye_array(300_000, 5), np.arange(300_000) % 1000, labels="classes")
