"""`sgd_tuned`, against a search of the whole grid."""

import numpy as np
import pytest
from support import SHORT

from imt_agents import compare, evaluate
from imt_agents.evaluation.colours import styles
from imt_gym.students.optimizers import SCHEDULES


@pytest.mark.parametrize("lr", [1e-3, 30.0])
def test_sgd_tuned_is_about_as_good_as_the_best_of_a_grid(lr):
    def distance(agent, **options):
        return evaluate(agent, SHORT, 50, env_kwargs=options, curve_points=1).mean_dist

    grid = [
        distance("sgd", lr=rate, schedule=schedule)
        for rate in 2.0 ** np.arange(-2, 5)
        for schedule in SCHEDULES
    ]
    assert distance("sgd_tuned", lr=lr) < 1.05 * min(grid) < distance("sgd", lr=lr)


def test_the_default_table_has_sgd_and_greedy_at_the_tuned_rate():
    found = compare(["random"], "IMT/Select-MoonsShort-v0", 20).as_json()
    for agent in ("sgd", "greedy"):
        own = evaluate(agent, "IMT/Select-MoonsShort-v0", 20, env_kwargs=found["tuned"])
        assert found["teachers"][f"{agent}_tuned"]["mean_dist"] == own.mean_dist


def test_an_agent_keeps_its_colour_whoever_is_beside_it():
    alone, together = styles(["ppo", "Mine"]), styles(["a2c", "Mine", "reinforce", "ppo"])
    assert alone.items() <= together.items()
    assert len({style["color"] for style in together.values()}) == 4


@pytest.mark.slow
@pytest.mark.parametrize("lr", [1e-4, 0.01])
def test_sgd_tuned_crosses_the_rates_at_which_nothing_reaches_the_accuracy(lr):
    def score(agent, lr):
        options = {"target_accuracy": 0.8, "horizon": 60, "lr": lr}
        return evaluate(
            agent, "IMT/Filter-Moons-v0", 32, env_kwargs=options, curve_points=1
        ).returns.mean()

    assert (
        score("sgd", lr)
        == 0
        < 0.8 * max(score("sgd", r) for r in (0.3, 1, 3))
        < score("sgd_tuned", lr)
    )
