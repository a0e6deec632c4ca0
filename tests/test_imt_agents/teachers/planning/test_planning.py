import itertools

import numpy as np
import pytest
from support import make_vec, small_task

from imt_agents import evaluate
from imt_gym import Task, TeachingError

LESSARD = "IMT/JointSynthesis-Lessard-v0"


@pytest.mark.slow
@pytest.mark.parametrize("capability", ["Label", "Mixup", "Select", "LabelSynthesis"])
def test_the_planner_beats_greedy_on_the_reward_that_it_is_given(capability):
    def score(agent, reward="distance", **settings):
        env_id = f"IMT/{capability}-MoonsShort-v0"
        return evaluate(agent, env_id, 50, env_kwargs={"reward": reward}, **settings)

    greedy, mean, final = (
        score("greedy"),
        score("planner", rounds=20),
        score("planner", "final", rounds=20),
    )
    assert mean.mean_dist < min(0.98 * greedy.mean_dist, final.mean_dist)
    assert final.final_sq_dist < min(0.75 * greedy.final_sq_dist, mean.final_sq_dist)


def test_the_planner_is_near_the_optimum_found_by_trying_every_sequence():
    x, y = np.array([[1.0, 0.2], [-0.3, 1.0], [0.8, -0.9], [-1.0, -0.6]]), np.array([1, 0, 1, 0])
    task = Task.from_arrays(x, y, w0=(2, 1, 0), w_star=(3, -2, 1), lr=0.6, horizon=7)
    options = {"task": task, "candidates": "all", "reward": "final"}
    envs = make_vec("Select", 4**7, **options)
    envs.reset(seed=0)
    for actions in np.array(list(itertools.product(range(4), repeat=7))).T:
        rewards = envs.step(actions)[1]
    planned = evaluate("planner", "IMT/Select-v0", 1, env_kwargs=options).final_sq_dist
    assert planned == pytest.approx(-rewards.max(), rel=0.02)


@pytest.mark.parametrize("kind", ["least_squares", "softmax"])
def test_each_random_start_gets_a_plan_no_worse_than_greedy(kind):
    options = {"task": small_task(kind), "init": "random", "candidates": "all", "horizon": 40}
    planned = evaluate("planner", "IMT/Select-v0", 6, env_kwargs=options, rounds=8)
    greedy = evaluate("greedy", "IMT/Select-v0", 6, env_kwargs=options)
    assert np.all(planned.returns >= greedy.returns - 1e-9) and planned.mean_dist < greedy.mean_dist


def test_looking_one_step_ahead_is_greedy_and_further_is_better():
    options = {"candidates": "all", "horizon": 60}

    def score(agent, **settings):
        return evaluate(agent, "IMT/Select-MoonsShort-v0", 1, env_kwargs=options, **settings)

    np.testing.assert_allclose(score("lookahead", v=1, rounds=1).sq_dist, score("greedy").sq_dist)
    assert score("lookahead", v=30).final_sq_dist < score("greedy").final_sq_dist


@pytest.mark.slow
def test_lessards_problem():
    def arrival(agent, horizon):
        result = evaluate(agent, LESSARD, 1, env_kwargs={"horizon": horizon})
        return np.argmax(result.sq_dist[0] <= 0.01**2) or np.inf

    assert arrival("planner", 300) <= 300 < 850 < arrival("straight_line", 900) < 880
    assert arrival("greedy", 300) == np.inf
    with pytest.raises(TeachingError, match="Lessard"):
        evaluate("shooting", "IMT/JointSynthesis-Moons-v0")
