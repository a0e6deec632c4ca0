import numpy as np
import pytest
from scipy import stats

from imt_agents.env_setup import EnvSetup
from imt_agents.protocol import next_actions
from imt_agents.teachers.building import make_teacher
from imt_gym import TeachingError


def one_step(agent, env, settings=None, **options):
    """The examples drawn, the students' P(class 1) on them, and the examples then taught."""
    teacher, setup, _ = make_teacher(agent, EnvSetup(f"IMT/{env}-Moons-v0", options), settings)
    students = setup.episodes(3000)
    students.reset(0)
    x, y, _ = students.view().examples
    w = setup.tasks[0].w0
    students.step(next_actions(teacher, students))
    taught = students.last_batch()
    return x, y, 1 / (1 + np.exp(-x @ w[:2] - w[2])), taught.x[:, 0], taught.y[:, 0]


@pytest.mark.parametrize("continuous", [False, True])
def test_smoothing_is_right_on_average(continuous):
    _, y, _, _, label = one_step("smoothing", "Smoothing", {"lam": 0.8}, continuous=continuous)
    assert np.abs(label - y[:, 0]).mean() == pytest.approx(0.1, abs=0.01)


def test_distillation_can_teach_the_targets_prediction():
    x, _, _, _, label = one_step("distillation", "Distill", {"lam": 0.0})
    w = EnvSetup("IMT/Distill-Moons-v0").tasks[0].w_star
    np.testing.assert_allclose(label, 1 / (1 + np.exp(-x[:, 0] @ w[:2] - w[2])))


def test_mixup_draws_lambda_from_the_beta_distribution():
    _, y, _, _, label = one_step("mixup", "Mixup", {"alpha": 2.0}, continuous=True)
    assert stats.kstest(label[(y == [1, 0]).all(1)], stats.beta(2, 2).cdf).pvalue > 0.001


def test_disturb_label_and_self_training_replace_their_share():
    _, y, _, _, label = one_step("disturb_label", "Label", {"share": 0.4})
    assert np.mean(label != y[:, 0]) == pytest.approx(0.2, abs=0.03)
    _, _, p, _, label = one_step("self_training", "Label", {"share": 1.0})
    np.testing.assert_equal(label, p[:, 0] > 0.5)


@pytest.mark.parametrize("agent", ["curriculum", "uncertainty", "semi_hard"])
def test_selection_heuristics_pick_what_they_say(agent):
    x, y, p, taught, _ = one_step(agent, "Select")
    right = np.where(y == 1, p, 1 - p)
    cost = {
        "curriculum": (p - y) ** 2 * ((x**2).sum(2) + 1),
        "uncertainty": np.abs(p - 0.5),
        "semi_hard": np.where(right > 0.5, right, 2 - right),
    }[agent]
    np.testing.assert_equal(taught, x[np.arange(3000), cost.argmin(1)])


def test_a_coreset_is_small_and_keeps_the_datas_mean():
    x, y, _, taught, label = one_step("coreset", "Select", {"size": 12}, candidates="all")
    assert len(np.unique(taught, axis=0)) <= 12
    np.testing.assert_allclose(
        [*taught.mean(0), label.mean()], [*x.mean((0, 1)), y.mean()], atol=0.07
    )


def test_jitter_adds_noise_of_the_stated_size():
    x, _, _, taught, _ = one_step("jitter", "InputSynthesis", {"noise": 0.2}, constraint="none")
    assert (taught - x[:, 0]).std() == pytest.approx(0.2 * np.sqrt(np.mean(x**2)), rel=0.05)


def test_a_heuristic_on_the_wrong_capability_is_refused():
    with pytest.raises(TeachingError, match="needs a Mixup environment, not Label"):
        one_step("mixup", "Label")
