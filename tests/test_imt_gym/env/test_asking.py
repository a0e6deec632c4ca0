"""Queries through the observation, against the student's real weights."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import make, make_vec, small_task, torch_twin
from torch import tensor

from imt_gym import TeachingError

HIDDEN = {"knowledge": "hidden_student"}


def group(env, observation, name):
    return observation[..., env.unwrapped.teacher_spec.layout.groups[name]]


@pytest.mark.parametrize("kind", ["logistic", "softmax", "least_squares", "mlp"])
@pytest.mark.parametrize("answers", ["real", "sign"])
def test_the_answer_is_the_students_output_on_the_example_just_taught(kind, answers):
    env = make("Select", kind, queries=1, answers=answers, **HIDDEN)
    env.reset(seed=0)
    data = env.teacher_spec.lesson.data
    for action in (3, 0, 7):
        shown = group(env, env.step(action)[0], "answers")
        x = env.last_batch.x[0]
        output = torch_twin(env.task, env.weights)(tensor(x).double()).detach().numpy()
        answer = output / (4 * data.label_scale) if answers == "real" else np.sign(output)
        np.testing.assert_allclose(shown, np.r_[1, x / data.input_scale, answer], atol=1e-5)


@pytest.mark.parametrize("ask", ["taught", "drawn"])
@pytest.mark.parametrize("queries", [0, 0.1, 0.25, 1, 2.5, 100])
def test_queries_keep_an_even_pace_within_the_budget(queries, ask):
    env = make("Select", queries=queries, ask=ask, horizon=20, **HIDDEN)
    for seed in (0, 1):
        observation, _ = env.reset(seed=seed)
        asked = 0
        for step in range(1, 21):
            asked += group(env, observation, "answers")[::5].sum()
            assert env.view.queries == asked <= np.ceil(queries * step)
            observation = env.step(0)[0]
        assert env.view.queries <= queries * 20
        assert queries > 16 or env.view.queries == int(queries * 20)


def test_a_teachers_own_queries_come_from_the_same_budget():
    envs = make_vec("Select", 2, queries=0.5, **HIDDEN)
    envs.reset(seed=0)
    assert envs.view.queries_left.tolist() == [5, 5]
    envs.view.query(np.zeros((1, 5, 3)))
    with pytest.raises(TeachingError, match="0 of the episode's 6"):
        envs.view.query(np.zeros((1, 1, 3)))
    for _ in range(12):
        assert not group(envs, envs.step(np.zeros(2, int))[0], "answers").any()


@pytest.mark.parametrize("kind", ["logistic", "softmax", "least_squares"])
def test_enough_answers_make_the_estimate_the_student(kind):
    names = ("scaled_displacement", "usefulness", "difficulty")
    estimated = tuple(f"estimated_{name}" for name in names)
    hidden = make("Select", kind, queries=16, features=estimated, **HIDDEN)
    told = make("Select", kind, init="random", features=names)
    first = [env.reset(seed=3)[0] for env in (hidden, told)]
    for action in range(12):
        last = [env.step(action)[0] for env in (hidden, told)]
    assert not np.allclose(*first, atol=1e-5)
    np.testing.assert_allclose(*last, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "other"),
    [
        ({}, {}),
        ({"assumed_lr": 0.05}, {"lr": 0.4}),
        ({"assumed_optimizer": "sgd"}, {"optimizer": "adam"}),
    ],
)
def test_without_answers_the_observation_says_nothing_of_the_student(options, other):
    one, two = (make("Mixup", queries=0, **HIDDEN, **options, **own) for own in ({}, other))
    starts = zip((one, two), ([1, 2, 3, 4], [-3, 0, 1, 0]), strict=True)
    np.testing.assert_equal(*(env.reset(seed=0, options={"w0": w0})[0] for env, w0 in starts))
    for action in (0, 1, 2, 1):
        np.testing.assert_equal(one.step(action)[0], two.step(action)[0])


def test_the_option_changes_only_the_observation():
    plain, asking = (make("Select", **HIDDEN, **own) for own in ({}, {"queries": 2}))
    assert not any("answers" in n or "estimated" in n for n in plain.feature_names)
    plain.reset(seed=0), asking.reset(seed=0)
    assert [plain.step(a)[1] for a in range(12)] == [asking.step(a)[1] for a in range(12)]
    assert plain.view.queries == 0 and plain.view.queries_left == np.inf
    check_env(asking, skip_render_check=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"queries": 0.3, "answers": "sign", "optimizer": "momentum"},
        {"teacher_features": "projected", "batch_size": 2},
        {"knowledge": "hidden_both", "device": "cpu"},
    ],
)
def test_many_students_are_each_asked_as_one_is(options):
    options = {"task": small_task(), "queries": 1, "horizon": 4} | HIDDEN | options
    ours = gym.make_vec("IMT/Select-v0", 3, **options)
    theirs = gym.make_vec("IMT/Select-v0", 3, "sync", **options)
    np.testing.assert_allclose(ours.reset(seed=0)[0], theirs.reset(seed=0)[0], atol=1e-6)
    for step, actions in enumerate(np.random.default_rng(0).integers(16, size=(20, 3))):
        if step == 2:
            for envs in (ours, theirs):
                envs.reset(options={"reset_mask": np.array([False, True, False])})
        np.testing.assert_allclose(ours.step(actions)[0], theirs.step(actions)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"queries": 1}, "needs knowledge"),
        (HIDDEN | {"queries": -1}, "budget for each step"),
        (HIDDEN | {"queries": 1, "whole_batch": True}, "one example"),
        (HIDDEN | {"features": "answers"}, "set queries=1"),
        ({"features": "estimated_distance"}, "hidden linear student"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(TeachingError, match=cause):
        make("Select", **options)
