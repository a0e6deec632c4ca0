import numpy as np
import pytest
from support import LINEAR, small_task

from imt_agents import distil, evaluate
from imt_agents.catalog import hire
from imt_agents.course import Course
from imt_agents.distillation import score_set
from imt_agents.playing import take_turn
from imt_gym import Task, TeachingError


def hidden(agent, capability="Select", kind="logistic", bias=True, **options):
    options = {"task": small_task(kind, bias), "init": "random", "horizon": 40} | options
    if agent != "greedy":
        options["knowledge"] = "hidden_student"
    return evaluate(agent, f"IMT/{capability}-v0", 20, env_kwargs=options)


@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("capability", ["Select", "Mixup", "LabelSynthesis"])
@pytest.mark.parametrize("bias", [True, False])
def test_after_one_exam_active_is_the_omniscient_teacher(kind, capability, bias):
    active = hidden("active", capability, kind, bias, teacher_features="rotated")
    np.testing.assert_allclose(
        active.sq_dist, hidden("greedy", capability, kind, bias).sq_dist, atol=1e-5
    )
    assert set(active.queries) == {3 + bias}


@pytest.mark.parametrize("kind", ["logistic", "least_squares"])
@pytest.mark.parametrize("bias", [True, False])
def test_signs_alone_give_active_the_weights(kind, bias):
    options = {"task": small_task(kind, bias), "knowledge": "hidden_student", "answers": "sign"}
    teacher, course, _ = hire("active", Course("IMT/Select-v0", options))
    students = course.episodes(30)
    students.reset(0)
    for _ in range(4):
        take_turn(teacher, students)
    np.testing.assert_allclose(teacher.copy.T, students.weights(), atol=1e-5)


@pytest.mark.parametrize("kind", LINEAR)
def test_imitation_and_surrogate_close_much_of_the_gap(kind):
    sgd, greedy, imitation, surrogate = (
        hidden(agent, kind=kind, candidates="all")
        for agent in ("sgd", "greedy", "imitation", "surrogate")
    )
    gap = sgd.mean_dist - greedy.mean_dist
    assert sgd.mean_dist - imitation.mean_dist > 0.5 * gap
    assert sgd.mean_dist - surrogate.mean_dist > 0.3 * gap
    assert (set(imitation.queries), set(surrogate.queries)) == ({39}, {40 * 45})


@pytest.mark.parametrize(
    ("agent", "options", "cause"),
    [
        ("greedy", {"knowledge": "hidden_student"}, "greedy needs the student's weights"),
        ("greedy", {"knowledge": "hidden_target"}, "greedy needs the target"),
        ("active", {"knowledge": "hidden_both"}, "needs the target"),
        ("imitation", {"knowledge": "hidden_student", "answers": "sign"}, "real-valued"),
    ],
)
def test_a_teacher_that_needs_more_than_it_is_given_is_refused(agent, options, cause):
    with pytest.raises(TeachingError, match=cause):
        evaluate(agent, "IMT/Select-Moons-v0", env_kwargs=options)


def test_the_performative_teacher_lowers_the_loss_faster_than_its_control():
    options = {
        "task": small_task("mlp", l2=0.0),
        "knowledge": "hidden_target",
        "horizon": 25,
        "lr": 0.02,
    }
    performative, control = (
        evaluate(a, "IMT/Perturb-v0", 8, env_kwargs=options) for a in ("performative", "random")
    )
    assert performative.train_loss[:, -1].mean() < control.train_loss[:, -1].mean()


@pytest.mark.parametrize(
    ("learn", "method"),
    [("inputs", "unroll"), ("labels", "unroll"), ("both", "unroll"), ("inputs", "match")],
)
def test_a_distilled_set_teaches_better_than_real_examples_and_replays_in_an_environment(
    learn, method
):
    sets = [
        distil("Digits", None, learn, method, updates=25, student_steps=10, seed=s) for s in (0, 1)
    ]
    real = [distil("Digits", method="real", student_steps=10, seed=seed) for seed in (0, 1)]
    ours, theirs = (np.mean([score_set(t)["test_loss"] for t in tasks]) for tasks in (sets, real))
    assert ours < theirs
    made, scores = sets[0], score_set(sets[0])

    class InOrder:
        def act(self, observations, view):
            return view.step % 10

    made.save("set.npz")
    assert Task.load("set.npz").x_train.shape == (10, 64)
    replayed = evaluate(
        InOrder(), "IMT/Select-v0", 1, env_kwargs={"task": "set.npz", "candidates": "all"}
    )
    assert replayed.test_loss[0, -1] == pytest.approx(scores["test_loss"])


def test_each_exam_puts_actives_copy_right_again():
    options = {"task": small_task(), "knowledge": "hidden_student"}
    teacher, course, _ = hire("active", Course("IMT/Select-v0", options), {"exam_every": 4})
    students, drifted = course.episodes(40), []
    students.reset(0)
    for _ in range(12):
        take_turn(teacher, students)
        drifted.append(not np.allclose(teacher.copy.T, students.weights()))
        teacher.copy = teacher.copy + 1
    assert drifted == [False, True, True, True] * 3 and set(students.queries) == {3 * 4}


def unbalanced(features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, features))
    y = x[:, 0] + rng.normal(size=3000) > 1.8
    return Task.from_arrays(x[:2000], y[:2000], x[2000:], y[2000:]), 1 - y[2000:].mean()


@pytest.mark.parametrize("method", ["unroll", "match"])
def test_a_distilled_set_keeps_the_classes_shares(method):
    task, guessing = unbalanced(5)
    made = distil(task, method=method, updates=60)
    assert made.y_train.mean() == pytest.approx(task.y_train.mean(), abs=0.02)
    assert score_set(made)["test_accuracy"] > guessing - 0.01
    with pytest.warns(UserWarning, match="too few"):
        distil(task, 2, updates=1)


def test_a_coreset_does_not_lose_to_guessing_on_unbalanced_classes():
    task, guessing = unbalanced(30)
    options = {"task": task, "candidates": "all"}
    result = evaluate("coreset", "IMT/Select-v0", 8, env_kwargs=options, curve_points=1)
    assert result.summary()["test_accuracy"] > guessing - 0.01


@pytest.mark.parametrize("student", ["least_squares", "mlp"])
@pytest.mark.parametrize("method", ["real", "unroll", "match"])
def test_no_distilled_set_diverges(student, method):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(300, 1))
    x, y = hidden + 0.4 * rng.normal(size=(300, 20)), hidden[:, 0]
    task = Task.from_arrays(x[:200], y[:200], x[200:], y[200:], student=student, lr=0.01)
    made = distil(task, method=method, updates=30)
    loss = evaluate("sgd", "IMT/Filter-v0", 20, env_kwargs={"task": made}, curve_points=1).test_loss
    assert loss[:, -1].max() < loss[0, 0]
