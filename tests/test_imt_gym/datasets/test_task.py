import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.linear_model import LogisticRegression, Ridge
from support import LINEAR, data, network, small_task, torch_gradient

from imt_agents import evaluate
from imt_gym import Task, TeachingError
from imt_gym.datasets import load_tasks


@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("bias", [True, False])
def test_the_target_is_where_autograds_gradient_vanishes(kind, bias):
    task = small_task(kind, bias)
    y = task.labels(task.y_train).squeeze()
    assert np.abs(torch_gradient(task, task.w_star, task.x_train, y)).max() < 1e-7


def test_the_target_matches_scikit_learn():
    (moons,), (diabetes,) = load_tasks("Moons"), load_tasks("Diabetes")
    fit = LogisticRegression(alpha=0, tol=1e-12).fit(moons.x_train, moons.y_train)
    np.testing.assert_allclose(moons.w_star, [*fit.coef_[0], *fit.intercept_], atol=1e-5)
    fit = Ridge(diabetes.l2 * len(diabetes.x_train)).fit(diabetes.x_train, diabetes.y_train)
    np.testing.assert_allclose(diabetes.w_star, [*fit.coef_, 0], atol=1e-6)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])
def test_separable_and_unscaled_data_give_a_sound_task(load):
    x, y = load(return_X_y=True)
    task = Task.from_arrays(x * 1000 + 5000, y)
    assert np.linalg.norm(task.w_star) < 10 and "l2 = 0.01" in task.notes
    distances = np.sqrt(
        evaluate("sgd", "IMT/Label-v0", 8, env_kwargs={"task": task}).sq_dist.mean(0)
    )
    assert 0.1 < distances[-1] / distances[0] < 0.6


def test_labels_may_be_strings_signs_or_booleans():
    x, y = data("logistic")
    expected = Task.from_arrays(x, y).w_star
    for labels in (
        np.array(["no", "yes"])[y],
        np.array(["no", "yes"], object)[y],
        2 * y - 1,
        y > 0,
    ):
        np.testing.assert_equal(Task.from_arrays(x, labels).w_star, expected)
    assert Task.from_arrays(x.tolist(), (2 * y - 1)[:, None]).classes == (-1, 1)


def test_telling_classes_from_numbers():
    x, y = data("softmax")
    assert Task.from_arrays(x, y * 10.0).student.kind == "softmax"
    assert Task.from_arrays(x, y + 0.5).student.kind == "least_squares"
    assert Task.from_arrays(x, np.arange(60)).student.kind == "least_squares"
    assert Task.from_arrays(x, y, student="least_squares").classes == ()


def test_a_module_or_the_user_says_whether_whole_numbers_are_classes():
    x, y = data("softmax", rows=200)[0], np.arange(200) % 50
    fast = {"w_star": np.zeros(200), "student": torch.nn.Linear(3, 50)}
    assert Task.from_arrays(x, y, **fast).classes == tuple(range(50))
    assert Task.from_arrays(x, np.where(y == 7, 8, y), **fast).classes == tuple(range(50))
    assert not Task.from_arrays(x, y % 5, w_star=np.zeros(4), student=torch.nn.Linear(3, 1)).classes
    assert len(Task.from_arrays(x, y, student="mlp", labels="classes").classes) == 50
    assert not Task.from_arrays(x, y % 5, student="mlp", labels="numbers", lr=0.01).classes


@pytest.mark.parametrize(
    ("kind", "outputs", "head"),
    [
        ("logistic", 1, torch.nn.Sigmoid()),
        ("softmax", 3, torch.nn.Softmax(1)),
        ("least_squares", 1, torch.nn.Sigmoid()),
    ],
)
def test_a_module_that_gives_probabilities_is_refused(kind, outputs, head):
    with pytest.raises(TeachingError, match="sigmoid or softmax"):
        Task.from_arrays(
            *data(kind), student=torch.nn.Sequential(torch.nn.Linear(3, outputs), head)
        )


@pytest.mark.parametrize("kind", ["rare categories", "outliers", "correlated"])
def test_sgd_gets_a_quarter_of_the_way_at_the_default_rate(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 4))
    if kind == "correlated":
        x = x[:, :1] + 0.15 * x
    y = x[:, 1] - x[:, 2] + 0.05 * rng.normal(size=4000)
    if kind == "outliers":
        x[5, 0], x[9, 3] = 3000, -200
    if kind == "rare categories":
        x = np.hstack([x, rng.random((4000, 100)) < 0.004])
    task = Task.from_arrays(x, y)
    result = evaluate("sgd", "IMT/Label-v0", 20, env_kwargs={"task": task}, curve_points=1)
    assert result.final_sq_dist**0.5 < 0.75 * np.linalg.norm(task.w_star)
    assert load_tasks("Diabetes")[0].lr == 0.002


def test_with_more_columns_than_rows_the_target_is_still_the_optimum():
    task = Task.from_arrays(*data("softmax", rows=20, features=50))
    y = task.labels(task.y_train)
    assert np.abs(torch_gradient(task, task.w_star, task.x_train, y)).max() < 1e-7


def test_given_weights_leave_the_data_and_the_target_alone():
    x, y = data("logistic")
    task = Task.from_arrays(x * 3, y, w_star=[1, 2, 3, 4])
    np.testing.assert_equal((task.x_train, task.w_star, task.l2), (x * 3, [1, 2, 3, 4], 0))


def test_scaling_uses_the_training_split_and_spares_constant_columns():
    x, y = data("least_squares")
    x[:, 1] = 0.1
    task = Task.from_arrays(x[:40], y[:40], x[40:], y[40:])
    np.testing.assert_allclose(task.x_test[:, 0], (x[40:, 0] - x[:40, 0].mean()) / x[:40, 0].std())
    np.testing.assert_allclose(task.y_test, (y[40:] - y[:40].mean()) / y[:40].std())
    np.testing.assert_allclose(task.x_train[:, 1], 0, atol=1e-12)


def test_a_task_cannot_be_changed_even_through_the_callers_arrays():
    x, y = data("least_squares")
    w_star = np.ones(4)
    task = Task.from_arrays(x, y, w_star=w_star)
    x[:] = y[:] = w_star[:] = 0
    assert task.x_train.any() and task.y_train.any() and task.w_star.all()
    with pytest.raises(ValueError, match="read-only"):
        task.w_star[0] = 1


X, Y = data("logistic")


@pytest.mark.parametrize(
    ("arguments", "choices", "cause"),
    [
        ((np.where(X[5, 1] == X, np.nan, X), Y), {}, r"x_train holds NaN or infinity at \(5, 1\)"),
        ((X, np.where(Y, np.nan, 0)), {}, "y_train holds NaN"),
        ((X, np.array(["a", None] * 30, object)), {}, "missing"),
        ((X, np.ones(60)), {}, "only one class"),
        ((X, Y[:50]), {}, "60 rows, but y_train has 50"),
        ((X[:, 0], Y), {}, "rows, features"),
        ((X, 2 * np.eye(2)[Y]), {}, "sum to 1"),
        ((X, Y, X), {}, "both x_test and y_test"),
        ((X, Y, X[:, :2], Y), {}, "same features"),
        ((X, Y, X, Y + 5), {}, "class 5"),
        ((X, Y), {"w0": [0, 0]}, "has 4 weights"),
        ((X, Y), {"student": "logistc"}, "Did you mean 'logistic'"),
        ((X, np.arange(60) % 3), {"student": "logistic"}, "student='softmax'"),
        ((X, Y), {"student": network()}, "3 outputs"),
        ((X, X[:, 0] > 0), {"l2": 0}, "separable"),
        ((X, Y), {"learning_rate": 1}, "Unknown"),
        ((np.broadcast_to(0.0, (10**8, 30)), Y), {}, "limits"),
    ],
)
def test_bad_data_is_named(arguments, choices, cause):
    with pytest.raises(TeachingError, match=cause):
        Task.from_arrays(*arguments, **choices)


def test_the_training_and_test_families_share_no_task():
    seen, unseen = (
        {tuple(t.w_star) for t in load_tasks(n)} for n in ("MoonsFamily", "MoonsFamilyTest")
    )
    assert len(seen) == len(unseen) == 128 and not seen & unseen


def test_sgd_gets_a_quarter_of_the_way_despite_rare_categories_and_outliers():
    rng = np.random.default_rng(0)
    zone, miles = rng.zipf(1.3, 3000) % 80, rng.lognormal(size=3000)
    x = np.column_stack([miles, np.eye(80)[zone], np.eye(80)[rng.permutation(zone)]])
    task = Task.from_arrays(x, 3 * miles + zone % 5 + rng.normal(size=3000))
    distances = evaluate(
        "sgd", "IMT/Select-v0", 16, env_kwargs={"task": task}, curve_points=1
    ).sq_dist
    assert distances[:, -1].mean() < 0.75**2 * distances[:, 0].mean()
