"""The greedy solvers, against brute force and SciPy. Scores here come from really stepping."""

import numpy as np
import pytest
from scipy.optimize import minimize
from support import LINEAR, cases, data, make_vec, small_task

from imt_agents import evaluate
from imt_agents.teachers.greedy.teacher import Greedy, is_exact
from imt_gym import Task, TeachingError
from imt_gym.classroom import Moment, step


def greedy_and_outcome(envs):
    """Greedy's action for one student, and a function from actions to the next ‖δ‖²."""
    view = envs.view
    moment = view.core

    def outcome(actions):
        many = [0] * len(actions)
        state = moment.lesson.rule.start(moment.state.weights[:, many], moment.state.task[many])
        rows = moment.rows[:, many]
        return Moment(moment.lesson, step(moment.lesson, state, rows, actions), rows).sq_distance

    return Greedy(envs.teacher_spec).act(None, view), outcome


def best_found_by_search(space, outcome, rng):
    if not space.shape:
        return outcome(np.arange(space.n)).min()
    bounded = space.is_bounded()
    tries = rng.uniform(-1.3, 1.3, (4000, *space.shape))
    tries = tries.clip(-1, 1) if bounded else tries * 10 ** rng.uniform(-1, 2, (4000, 1))
    bounds = [(-1, 1)] * space.shape[0] if bounded else None

    def value_and_slope(action):
        action = action.clip(-1e6, 1e6)  # further out, the finite difference rounds to nothing
        moves = np.diag(np.where(action > 0, -1e-7, 1e-7))
        values = outcome(np.vstack([action, action + moves]))
        return values[0], (values[1:] - values[0]) / np.diag(moves)

    starts = tries[outcome(tries).argsort()[:3]]
    settings = {"method": "L-BFGS-B", "options": {"maxiter": 60, "ftol": 1e-14}}
    return min(
        minimize(value_and_slope, x, jac=True, bounds=bounds, **settings).fun for x in starts
    )


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "capability", "options"), cases([*LINEAR, "module"]))
def test_no_search_beats_an_exact_solver(kind, capability, options):
    rng = np.random.default_rng(0)
    for bias in [True] if kind == "module" else [True, False]:
        envs = make_vec(capability, 1, task=small_task(kind, bias), init="random", **options)
        if not is_exact(envs.episodes.lesson):
            return
        # From far away, from close by and, for a linear student, from zero.
        near = [
            envs.task.w_star + size * rng.normal(size=len(envs.task.w0)) for size in (0.1, 0.01)
        ]
        for seed, w0 in enumerate([None, None, None, *near, envs.task.w0]):
            envs.reset(seed=seed, options={"w0": w0})
            action, outcome = greedy_and_outcome(envs)
            assert action[0] in envs.single_action_space
            if (kind, capability, options.get("constraint")) == (
                "logistic",
                "InputSynthesis",
                "none",
            ):
                outcome = within_the_logit_cap(envs, outcome)
            best = best_found_by_search(envs.single_action_space, outcome, rng)
            assert outcome(action.astype(float) if action.ndim == 2 else action) <= best + 1e-7


def within_the_logit_cap(envs, outcome):
    w, sign = envs.weights[0], 2 * envs.view.examples.y.item() - 1
    bias = w[3:].sum()
    return lambda x: outcome(x) + 100 * np.maximum(sign * (x @ w[:3] + bias) - 8.001, 0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["softmax", "module"])
@pytest.mark.parametrize("capability", ["InputSynthesis", "JointSynthesis"])
def test_the_general_solver_gets_most_of_the_best_gain(kind, capability):
    envs, shares = make_vec(capability, 1, kind, init="random"), []
    for seed in range(6):
        envs.reset(seed=seed)
        action, outcome = greedy_and_outcome(envs)
        before = envs.view.core.sq_distance
        best = best_found_by_search(envs.single_action_space, outcome, np.random.default_rng(0))
        shares.append((before - outcome(action.astype(float))) / (before - best))
    assert np.median(shares) > 0.9


def test_selection_follows_a_plain_scan_of_the_pool():
    envs = make_vec(task="Moons")
    task, w, expected = envs.task, envs.task.w0, []
    x = np.column_stack([task.x_train, np.ones(800)])
    for _ in range(1000):
        landings = w - task.lr * (1 / (1 + np.exp(-x @ w)) - task.y_train)[:, None] * x
        w = landings[((landings - task.w_star) ** 2).sum(1).argmin()]
        expected.append(np.sum((w - task.w_star) ** 2))
    result = evaluate("greedy", "IMT/Select-Moons-v0", 1, env_kwargs={"candidates": "all"})
    np.testing.assert_allclose(result.sq_dist[0, 1:], expected, rtol=1e-9)


@pytest.mark.parametrize("kind", LINEAR)
def test_unconstrained_last_converges_geometrically(kind):
    options = {"task": small_task(kind, l2=0.0), "constraint": "none", "horizon": 40}
    mean = evaluate("greedy", "IMT/LabelSynthesis-v0", 2000, env_kwargs=options).sq_dist.mean(0)
    # Each step projects δ off (x, 1), so the slowest rate is the least eigenvalue of E[uuᵀ].
    x = np.column_stack([options["task"].x_train, np.ones(45)])
    units = x / np.linalg.norm(x, axis=1, keepdims=True)
    rate = 1 - np.linalg.eigvalsh(units.T @ units / 45)[0]
    assert rate < 0.95 and np.all(mean <= 1.05 * mean[0] * rate ** np.arange(41))


@pytest.mark.parametrize("w0", [(-1.15, -3.73, -0.92), (3.0, 1.0, 0.5)])
def test_unconstrained_joint_synthesis_arrives_within_three_steps(w0):
    task = Task.from_arrays(*data("logistic", features=2), w0=w0, w_star=(1, -5, 0.5), horizon=3)
    result = evaluate(
        "greedy", "IMT/JointSynthesis-v0", 2, env_kwargs={"task": task, "constraint": "none"}
    )
    assert result.final_sq_dist < 1e-10


@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_greedy_allows_for_the_optimizer(optimizer):
    result = evaluate("greedy", "IMT/Label-Moons-v0", 20, env_kwargs={"optimizer": optimizer})
    assert result.final_sq_dist < 1e-3


def test_greedy_allows_for_the_rest_of_a_mini_batch():
    envs = make_vec("LabelSynthesis", 50, "least_squares", constraint="none", batch_size=3)
    envs.reset(seed=0)
    for _ in range(3):
        envs.step(Greedy(envs.teacher_spec).act(None, envs.view))
    last = np.column_stack([envs.last_batch.x[:, -1], np.ones(50)])
    np.testing.assert_allclose(((envs.weights - envs.task.w_star) * last).sum(1), 0, atol=1e-5)


@pytest.mark.parametrize("kind", ["logistic", "least_squares"])
@pytest.mark.parametrize("constraint", ["box", "ball"])
def test_more_capability_never_teaches_a_step_worse(kind, constraint):
    shared = {"task": small_task(kind), "init": "random", "horizon": 1}

    def after(agent, capability="JointSynthesis", **options):
        options = shared | (options or {"constraint": constraint})
        return evaluate(agent, f"IMT/{capability}-v0", 30, env_kwargs=options).sq_dist[:, 1]

    imt, joint = after("greedy", "Select", candidates="all"), after("greedy")
    orders = [
        (imt, after("imt_last"), joint),
        (after("greedy", "InputSynthesis"), after("dht_last"), joint),
        (imt, after("rescalable"), joint),
    ]
    for weak, middle, strong in orders:
        assert np.all(weak >= middle - 1e-6) and np.all(middle >= strong - 1e-6)
    assert after("rescalable").mean() < imt.mean()
    np.testing.assert_allclose(after("combination"), joint, atol=1e-6)


def test_a_combination_stays_in_the_pools_span():
    x, y = data("least_squares")
    x[:, 2] = x[:, 0] + x[:, 1]
    task = Task.from_arrays(x, y, w0=np.zeros(4), w_star=[1, 1, -1, 0], lr=0.1, horizon=100)
    options = {"task": task, "constraint": "ball"}
    assert evaluate(
        "combination", "IMT/JointSynthesis-v0", 1, env_kwargs=options
    ).final_sq_dist == pytest.approx(3)
    assert evaluate("greedy", "IMT/JointSynthesis-v0", 1, env_kwargs=options).final_sq_dist < 1e-9
    with pytest.raises(TeachingError, match="subspace"):
        evaluate("combination", "IMT/JointSynthesis-v0", 1, env_kwargs={"task": task})


@pytest.mark.parametrize("kind", ["logistic", "least_squares"])
def test_large_pool_teachers_come_close_to_the_exact_scan(kind):
    task = Task.from_arrays(*data(kind, rows=20_000, features=8), lr=0.002, horizon=150)

    def score(agent, candidates="all", **settings):
        options = {"task": task, "candidates": candidates}
        return evaluate(agent, "IMT/Select-v0", 1, env_kwargs=options, **settings).mean_dist

    exact = score("greedy")
    assert score("shortlist", size=500) == pytest.approx(exact, rel=0.02)
    assert score("lst", tables=4, bucket=16) < score("greedy", candidates=64)
