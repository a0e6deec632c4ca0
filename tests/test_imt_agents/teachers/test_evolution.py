import numpy as np
import pytest
from support import make

from imt_agents import evaluate, load, train
from imt_agents.teachers.evolution.rollouts import paired_returns
from imt_gym import AS_DRAWN, Task, TeachingError

ENV, SHORT = "IMT/Curate-Clusters-v0", {"horizon": 40}


def accuracy(teacher, env_id=None, **options):
    options |= {"task": "ClustersTest"}
    return evaluate(teacher, env_id, 32, env_kwargs=options, curve_points=1).test_accuracy[:, -1]


@pytest.mark.slow
def test_it_beats_its_untrained_self_on_unseen_tasks():
    teacher = train("es", ENV, "run", env_kwargs=SHORT, episodes=0, updates=40, groups=1)
    assert (accuracy(teacher) - accuracy("es", ENV, **SHORT)).mean() > 0.01


def test_a_pair_differs_only_by_its_shift():
    teacher = load("ready:general")
    centre, seeds = teacher.weights.detach().numpy(), np.arange(2)
    shifts = np.outer([0, 0.1], np.ones_like(centre)).astype(np.float32)
    same, apart = paired_returns(("Clusters",), teacher.config, centre, shifts, 16, seeds)
    assert same[0] == pytest.approx(same[1], rel=1e-4) and apart[0] != pytest.approx(
        apart[1], rel=1e-3
    )


def test_the_general_teacher_helps_another_student_on_other_data():
    options = {"horizon": 300, "batch_size": 32, "optimizer": "adam", "knowledge": "hidden_target"}
    options["task"] = "NoisyDigits"
    taught, *others = (
        evaluate(name, "IMT/Curate-v0", 4, env_kwargs=options, curve_points=1)
        for name in ("ready:general", "es", "sgd")
    )
    assert all(taught.test_accuracy[:, -1].mean() > r.test_accuracy[:, -1].mean() for r in others)


@pytest.mark.slow
def test_final_error_is_paid_at_the_end_and_falls_with_training():
    def rewards(lr):
        env = make("Curate", task="Clusters", reward="final_error", horizon=30, lr=lr)
        env.reset(seed=0)
        return [env.step(AS_DRAWN)[1] for _ in range(30)]

    learning, idle = rewards(0.3), rewards(1e-9)
    assert not any(learning[:-1]) and learning[-1] > idle[-1]


def test_one_example_at_a_time_is_refused():
    with pytest.raises(TeachingError, match="whole_batch=True"):
        evaluate("es", "IMT/Smoothing-Moons-v0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("es", {"updates": 25, "groups": 1, "sigma": 0.2}),
        ("reinforce", {"updates": 25}),
        ("ppo", {"steps": 72_000}),
    ],
)
def test_each_learner_beats_its_untrained_self_on_replay(agent, settings):
    replay, options = "IMT/Replay-Clusters-v0", {"horizon": 60}
    teacher = train(agent, replay, "run", env_kwargs=options, episodes=0, **settings)
    scored = {"env_kwargs": options | {"task": "ClustersTest"}, "curve_points": 1, "episodes": 128}
    taught, untrained = (evaluate(each, replay, **scored) for each in (teacher, agent))
    gains = (
        taught.returns - untrained.returns
        if agent != "es"
        else (taught.test_accuracy - untrained.test_accuracy)[:, -1]
    )
    assert gains.mean() > 2 * gains.std() / 128**0.5 > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("teacher", "capability"), [("ready:general", "Curate"), ("ready:replay", "Replay")]
)
def test_a_ready_teacher_keeps_a_rare_class_that_overlaps_a_common_one(teacher, capability):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(36_000, 10))
    y = rng.random(len(x)) < 1 / (1 + np.exp(2.2 - 1.2 * x[:, 0] - 0.8 * x[:, 1]))
    task = Task.from_arrays(x[6000:], y[6000:], student="mlp", lr=1e-3, horizon=1200, batch_size=32)
    options = {"task": task, "optimizer": "adam", "knowledge": "hidden_target"}

    def recall(agent):
        result = evaluate(agent, f"IMT/{capability}-v0", 3, env_kwargs=options, record=True)
        return np.mean([result.student(i).predict(x[:6000])[y[:6000]] for i in range(3)])

    assert recall(teacher) > 0.8 * recall("sgd") > 0.1
