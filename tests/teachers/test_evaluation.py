import numpy as np
import pytest
from support import SHORT, small_task

from imt_agents import compare, evaluate, load
from imt_agents.ready import READY
from imt_agents.seeds import RANGE, Purpose, first_seed
from imt_gym import TeachingError


def test_a_result_holds_what_the_environment_gave():
    result = evaluate("random", SHORT, episodes=7)
    assert result.sq_dist.shape == (7, 101)
    assert result.mean_dist == pytest.approx(-result.returns.mean() / 100)
    assert result.final_sq_dist == np.median(result.sq_dist[:, -1])
    # Eq. 2.3 ties difficulty and usefulness to the change in distance.
    steps = result.curve_steps[1:]
    change = result.sq_dist[:, steps] - result.sq_dist[:, steps - 1]
    np.testing.assert_allclose(
        0.01 * result.difficulty[:, 1:] - 0.2 * result.usefulness[:, 1:], change, atol=1e-12
    )


def test_loss_and_accuracy_are_the_students():
    task = small_task()
    options = {"task": task, "constraint": "none"}
    result, w = evaluate("greedy", "IMT/JointSynthesis-v0", 2, env_kwargs=options), task.w_star
    right = (task.x_test @ w[:3] + w[3] > 0) == task.y_test
    margins = (2 * task.y_train - 1) * (task.x_train @ w[:3] + w[3])
    assert result.test_accuracy[0, -1] == pytest.approx(right.mean())
    assert result.train_loss[0, [0, -1]] == pytest.approx(
        [np.log(2), np.logaddexp(0, -margins).mean()]
    )


def test_sgd_is_the_same_in_every_environment_and_however_many_episodes_are_asked_for():
    expected = evaluate("sgd", SHORT, 9).sq_dist[:4]
    for capability in ("Mixup", "Select", "InputSynthesis"):
        np.testing.assert_allclose(
            evaluate("sgd", f"IMT/{capability}-MoonsShort-v0", 4).sq_dist, expected
        )
    assert not np.allclose(evaluate("sgd", SHORT, 4, seed=1).sq_dist, expected)


def test_training_selection_and_evaluation_never_share_a_seed():
    firsts = sorted(first_seed(purpose, seed) for purpose in Purpose for seed in (0, 1, 2**32 - 1))
    assert min(np.diff(firsts)) >= RANGE and firsts[0] > 2**33 and firsts[-1] + RANGE < 2**63


def test_a_comparison_adds_the_baselines_with_paired_intervals():
    scores = compare(["random"], "IMT/Smoothing-MoonsShort-v0", 50).as_json()["teachers"]
    assert list(scores) == ["random", "sgd", "greedy", "constant 2"]
    assert scores["constant 2"]["mean_dist"] == pytest.approx(scores["sgd"]["mean_dist"])
    gaps = np.subtract(
        *(evaluate(a, "IMT/Smoothing-MoonsShort-v0", 50).mean_dists for a in ("sgd", "greedy"))
    )
    expected = gaps.mean() + np.array([-1.96, 1.96]) * gaps.std() / 50**0.5
    np.testing.assert_allclose(scores["sgd"]["mean_dist_gap_interval"], expected, atol=0.002)


def test_compare_gives_each_setting_to_the_teachers_that_take_it():
    env_id = "IMT/Smoothing-Moons-v0"
    compared = compare(["smoothing", "ready:smoothing"], env_id, 3, lam=0.5)
    assert compared.title == env_id
    assert (
        compared.results["smoothing"].mean_dist
        == evaluate("smoothing", env_id, 3, lam=0.5).mean_dist
    )
    with pytest.raises(TeachingError, match="Unknown setting"):
        compare(["smoothing", "greedy"], env_id, 3, lamb=0.5)


@pytest.mark.parametrize("name", READY)
def test_each_ready_teacher_beats_greedy(name):
    teacher = load(name)
    options = {"init": "fixed"}
    greedy = evaluate("greedy", teacher.trained_on.env_id, 8, env_kwargs=options, curve_points=1)
    assert (
        evaluate(name, episodes=8, env_kwargs=options, curve_points=1).mean_dist
        < 0.995 * greedy.mean_dist
    )
