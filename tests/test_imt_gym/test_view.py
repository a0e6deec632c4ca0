"""What each knowledge setting lets a teacher read, and that nothing else leaks."""

import contextlib
import dataclasses

import numpy as np
import pytest
import torch
from support import make, make_vec, small_task, torch_gradient, torch_loss, torch_twin

from imt_gym import AS_DRAWN, TeachingError


def readable(view):
    values = {}
    for name in ("step", "rows", "examples", "pool", "weights", "target", "scores", "queries"):
        try:
            values[name] = getattr(view, name)
        except TeachingError:
            values[name] = None
    return values


def transcript(envs, **reset):
    seen = [envs.reset(seed=0, **reset), readable(envs.view)]
    envs.action_space.seed(0)
    for _ in range(12):
        seen += [envs.step(envs.action_space.sample()), readable(envs.view)]
    return seen


@pytest.mark.parametrize("knowledge", ["hidden_target", "hidden_both"])
@pytest.mark.parametrize("capability", ["Label", "Mixup", "Select", "Filter", "JointSynthesis"])
def test_a_hidden_target_changes_nothing_that_a_teacher_can_read(knowledge, capability):
    task = small_task()
    pair = [
        make_vec(capability, task=dataclasses.replace(task, w_star=w), knowledge=knowledge)
        for w in (task.w_star, np.arange(4.0))
    ]
    np.testing.assert_equal(*map(transcript, pair))
    assert not pair[1].teacher_spec.lesson.data.task.w_star.any()
    assert pair[1].task.w_star.tolist() == [0, 1, 2, 3]  # the experimenter still has it
    with pytest.raises(TeachingError, match="hides"):
        pair[0].view.target  # noqa: B018


@pytest.mark.parametrize("features", ["same", "rotated"])
@pytest.mark.parametrize("capability", ["Label", "Distill", "Select", "LabelSynthesis"])
def test_a_hidden_student_shows_only_through_counted_queries(capability, features):
    envs = make_vec(capability, knowledge="hidden_student", teacher_features=features)
    a, b = (transcript(envs, options={"w0": np.full(4, w)}) for w in (0.0, 3.0))
    np.testing.assert_equal(a[1::2], b[1::2])
    np.testing.assert_equal([step[0] for step in a[::2]], [step[0] for step in b[::2]])
    for read in (lambda v: v.core, lambda v: v.weights, lambda v: v.project(np.ones(4))):
        with pytest.raises(TeachingError, match="hides"):
            read(envs.view)

    weights, view = envs.weights, envs.view
    outputs = weights[:, :3] @ envs.task.x_train[:5].T + weights[:, 3:]
    np.testing.assert_allclose(view.query(view.pool.x[:, :5])[:, :, 0], outputs)
    np.testing.assert_allclose(view.query(rows=np.tile([0, 1], (4, 1)))[:, :, 0], outputs[:, :2])
    assert envs.view.queries.tolist() == [7] * 4
    np.testing.assert_equal(envs.weights, weights)
    envs.reset()
    assert not envs.view.queries.any()


def test_a_rotated_teachers_optimum_gives_the_targets_outputs():
    envs = make_vec(knowledge="hidden_student", teacher_features="rotated", answers="sign")
    envs.reset(seed=0)
    z, v, task = envs.view.pool.x[0], envs.view.target[0], envs.task
    assert not np.allclose(z, task.x_train)
    np.testing.assert_allclose(z @ v[:3] + v[3], task.x_train @ task.w_star[:3] + task.w_star[3])
    assert set(envs.view.query(envs.view.pool.x).ravel()) == {-1, 1}


@pytest.mark.parametrize(
    ("capability", "options", "cause"),
    [
        ("Distill", {"knowledge": "hidden_target"}, "Distill needs the target"),
        ("Label", {"knowledge": "hidden_target", "reward": "distance"}, "needs the target"),
        ("Label", {"knowledge": "hidden_student", "features": ["prediction"]}, "student's weights"),
        ("Label", {"knowledge": "hidden_student", "init": "fixed"}, "could simulate"),
        (
            "LabelSynthesis",
            {"knowledge": "hidden_both", "constraint": "prediction_ball"},
            "weights",
        ),
    ],
)
def test_asking_for_more_than_the_setting_gives_is_refused(capability, options, cause):
    with pytest.raises(TeachingError, match=cause):
        make(capability, **options)


def test_the_view_is_read_only():
    envs = make_vec()
    envs.reset(seed=0)
    view = envs.view
    for array in (view.weights, view.target, view.step, view.rows, view.pool.x, view.examples.y):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_validation_rewards_use_a_split_that_is_never_taught_or_tested():
    env = make("Select", "softmax", knowledge="hidden_target", candidates="all")
    env.reset(seed=0)
    reward, task = env.step(0)[1], env.task
    model, labels = torch_twin(task, env.weights), task.labels(task.y_val)
    assert reward == pytest.approx(-torch_loss(task, model, task.x_val, labels).item())
    slope = torch_gradient(task, env.weights, task.x_val, labels) - task.l2 * env.weights
    np.testing.assert_allclose(env.view.core.validation_gradient[:, 0], slope)
    pool, val, test = (
        {tuple(row) for row in x} for x in (env.view.pool.x[0], task.x_val, task.x_test)
    )
    assert (len(pool), len(val)) == (36, 9) and not val & (pool | test)

    env = make("Label", "softmax", reward="validation_accuracy")
    env.reset(seed=0)
    reward = env.step(1)[1]
    guesses = torch_twin(task, env.weights)(torch.tensor(task.x_val)).argmax(1).numpy()
    assert reward == pytest.approx(np.mean(guesses == task.y_val))


def test_a_skipping_student_ignores_what_is_too_easy_or_too_hard():
    envs = make_vec(students=300, task="Moons", init="random", skip=(0.1, 0.7))
    envs.reset(seed=0)
    before = envs.weights
    envs.step(AS_DRAWN)
    x, y, weight = (part[:, 0] for part in envs.last_batch)
    error = np.abs(1 / (1 + np.exp(-(before[:, :2] * x).sum(1) - before[:, 2])) - y)
    taken = (error >= 0.1) & (error <= 0.7)
    assert 0 < taken.sum() < 300
    np.testing.assert_equal((weight, (envs.weights != before).any(1)), (taken, taken))


def test_a_screening_student_rejects_inputs_far_from_their_class():
    envs = make_vec("Select", 800, task="Moons", candidates="all", screen=0.9)
    envs.reset(seed=0)
    envs.step(np.arange(800))
    x, y = envs.task.x_train, envs.task.y_train
    distances = np.linalg.norm(x - np.array([x[y == k].mean(0) for k in (0, 1)])[y], axis=1)
    np.testing.assert_equal(envs.last_batch.weight[:, 0], distances <= np.quantile(distances, 0.9))


@pytest.mark.parametrize("device", [None, "cpu"])
def test_writing_into_the_core_never_moves_the_student(device):
    options = {"optimizer": "momentum", "batch_size": 2, "device": device}
    meddled, honest = make_vec(**options), make_vec(**options)
    meddled.reset(seed=0), honest.reset(seed=0)
    for _ in range(4):
        core = meddled.view.core
        arrays = [*core.state[:3], *core.state.slots, core.state.pending, core.rows]
        for array in [core.x, core.y, core.prediction, core.target, *arrays]:
            with contextlib.suppress(ValueError):
                array[:] = 0
        np.testing.assert_allclose(meddled.step(AS_DRAWN)[1], honest.step(AS_DRAWN)[1], rtol=0)
    np.testing.assert_equal(meddled.weights, honest.weights)


def test_a_validation_reward_puts_nothing_of_a_hidden_student_in_the_observation():
    env = make(knowledge="hidden_student", reward="validation_loss")
    np.testing.assert_equal(
        *(env.reset(seed=0, options={"w0": np.full(4, w)})[0] for w in (0.0, 3.0))
    )


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda view: view.query(rows=[1, 2]), "shape"),
        (lambda view: view.query(rows=[[45]]), "below the pool's 45"),
        (lambda view: view.query(np.ones((5, 2, 2))), "shape"),
        (lambda view: view.project(np.ones((4, 5))), "direction has shape"),
        (lambda view: view.encode(y=[1, 0]), "y has shape"),
        (lambda view: view.encode(lam=0.5), "takes x or y"),
    ],
)
def test_the_view_names_a_wrong_argument(use, cause):
    envs = make_vec(students=5)
    envs.reset(seed=0)
    assert envs.view.encode(y=1.0).tolist() == [2] * 5
    with pytest.raises(TeachingError, match=cause):
        use(envs.view)
