"""Run folders, resuming and TensorBoard."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from support import ROOT, SHORT, THESIS_STATE
from tensorboard.backend.event_processing import (
    data_provider,
    plugin_event_accumulator,
    plugin_event_multiplexer,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import backend_context

from imt_agents import evaluate, load, train
from imt_agents.runs.folder import RunFolder, locked
from imt_agents.teachers.origin import origin_of
from imt_gym import TeachingError

LEARNER = f"{ROOT}/examples/learning_teacher.py:ShiftedTarget"
QUICK = {"updates": 6, "students": 16, "episodes": 0}


def last_weights(folder):
    last = RunFolder(folder).progress().last
    return (Path(folder) / "checkpoints" / str(last) / "weights.safetensors").read_bytes()


def stop_after(share):
    def on_progress(done, total, scores, folder):
        if done >= share * total:
            raise KeyboardInterrupt

    return on_progress


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "settings"), [("reinforce", QUICK), ("ppo", {"steps": 9000, "episodes": 0})]
)
def test_the_same_seed_gives_the_same_teacher_in_a_new_process_too(agent, settings):
    teacher = train(agent, SHORT, "a", 1, **settings)
    train(agent, SHORT, "b", 1, **settings)
    train(agent, SHORT, "c", 2, **settings)
    assert last_weights("a") == last_weights("b") != last_weights("c")
    code = "import imt_agents, numpy; numpy.save('new.npy', imt_agents.evaluate('a').sq_dist)"
    subprocess.run([sys.executable, "-c", code], check=True)
    np.testing.assert_equal(np.load("new.npy"), evaluate(teacher).sq_dist)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env_id", "settings"),
    [
        ("reinforce", SHORT, {}),
        ("reinforce", SHORT, {"policy": "mlp"}),
        ("unrolled", "IMT/InputSynthesis-MoonsShort-v0", {"unroll": 10}),
        ("gan", "IMT/InputSynthesis-MoonsShort-v0", {"unroll": 10}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(agent, env_id, settings):
    settings = settings | QUICK | {"updates": 30, "env_kwargs": {"horizon": 30}}
    train(agent, env_id, "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(agent, env_id, "broken", on_progress=stop_after(0.55), **settings)
    train(out="broken", resume=True, episodes=0)
    assert last_weights("whole") == last_weights("broken")
    assert RunFolder("whole").progress() == RunFolder("broken").progress()

    whole, broken = (EventAccumulator(folder).Reload() for folder in ("whole", "broken"))
    for tag in ("train/loss", "eval/mean_dist"):
        assert [(e.step, e.value) for e in broken.Scalars(tag)] == [
            (e.step, e.value) for e in whole.Scalars(tag)
        ]


class Declining:
    """Its best checkpoint is in the middle of its training."""

    features = ()

    def __init__(self, spec):
        self.action = 0

    def act(self, observations, view):
        return np.full(view.num_students, self.action)

    def learn(self, make_env, steps, report):
        for done, self.action in enumerate([1, 2, 0], 1):
            report(done)

    def save(self, folder):
        (folder / "action").write_text(str(self.action))

    def load(self, folder):
        self.action = int((folder / "action").read_text())


def test_the_best_checkpoint_is_returned_and_only_it_and_the_last_are_kept():
    teacher = train(Declining, "IMT/Smoothing-MoonsShort-v0", "run", steps=3, episodes=0)
    assert teacher.action == load("run", Declining).action == 2
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == ["2", "3"]


def test_a_users_learner_trains_like_a_built_in_and_its_folder_runs_no_code():
    teacher = train(LEARNER, SHORT, "run", population=32, episodes=0)
    assert evaluate(teacher).mean_dist < evaluate("greedy", SHORT).mean_dist
    assert evaluate("run", agent=LEARNER).mean_dist == evaluate(teacher).mean_dist
    for use in (lambda: evaluate("run"), lambda: train(out="run", resume=True)):
        with pytest.raises(TeachingError, match="--agent"):
            use()


def test_a_folder_is_never_overwritten_or_shared():
    train("reinforce", SHORT, "run", **QUICK)
    before = last_weights("run")
    with pytest.raises(TeachingError, match="--resume"):
        train("reinforce", SHORT, "run", **QUICK)
    for change in (
        {"seed": 1},
        {"gamma": 0.5},
        {"agent": "ppo"},
        {"env_kwargs": {"task": "Diabetes"}},
    ):
        with pytest.raises(TeachingError, match="was started"):
            train(out="run", resume=True, **change)
    with locked(Path("run")), pytest.raises(TeachingError, match="Another run"):
        train(out="run", resume=True)
    assert last_weights("run") == before
    assert len({train("sgd", SHORT, episodes=0).run_folder for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("env_id", "options", "cause"),
    [
        ("IMT/Smoothing-MoonsShort-v0", {}, "capability is Label"),
        ("IMT/Label-Diabetes-v0", {}, "student size"),
        (SHORT, {"levels": 5}, "action space"),
        (SHORT, {"features": ("budget",)}, "features"),
    ],
)
def test_a_checkpoint_for_another_environment_is_refused(env_id, options, cause):
    train("reinforce", SHORT, "run", env_kwargs={"features": THESIS_STATE}, steps=0, episodes=0)
    assert evaluate("run", SHORT, 2).sq_dist.shape == (2, 101)
    with pytest.raises(TeachingError, match=cause):
        evaluate("run", env_id, env_kwargs=options)


def test_a_full_disk_leaves_a_run_that_resumes(monkeypatch):
    def fill_the_disk(done, total, scores, folder):
        if done > total / 2:
            monkeypatch.setattr("os.fsync", lambda file: Path("/dev/full").write_bytes(b"x"))

    train("reinforce", SHORT, "whole", **QUICK)
    with pytest.raises(OSError, match="No space"):
        train("reinforce", SHORT, "broken", on_progress=fill_the_disk, **QUICK)
    monkeypatch.setattr("os.fsync", lambda file: None)
    assert evaluate("broken", episodes=2).mean_dist > 0
    train(out="broken", resume=True, episodes=0)
    assert last_weights("whole") == last_weights("broken")


@pytest.mark.slow
def test_tensorboard_shows_the_same_tags_and_every_agents_settings():
    train("reinforce", SHORT, "runs/a", **QUICK)
    train("ppo", SHORT, "runs/b", steps=50_000, episodes=0)
    train(LEARNER, SHORT, "runs/c", population=8, episodes=0)
    documented = (ROOT / "docs/tensorboard.md").read_text()
    shared = {
        "rollout/return",
        "eval/return",
        "eval/mean_dist",
        "eval/final_sq_dist",
        "eval/test_accuracy",
    }
    shared |= {"reference/sgd_mean_dist", "reference/greedy_mean_dist", "time/steps_per_second"}
    for folder, steps in (("a", 6 * 16 * 100), ("b", 53_248), ("c", 12 * 8 * 100)):
        events = EventAccumulator(f"runs/{folder}").Reload()
        tags = events.Tags()
        assert shared <= set(tags["scalars"]) and any(
            t.startswith("train/") for t in tags["scalars"]
        )
        assert (tags["images"], tags["histograms"]) == (["teaching_curve"], ["eval/actions"])
        assert events.Scalars("eval/mean_dist")[-1].step == steps
        assert all(
            tag in documented for tag in tags["scalars"] if tag.startswith(("eval", "roll", "time"))
        )

    (sgd,) = Path("runs").glob("*/baselines/*/sgd")
    drawn = {event.value for event in EventAccumulator(str(sgd)).Reload().Scalars("eval/mean_dist")}
    assert drawn == {events.Scalars("reference/sgd_mean_dist")[0].value}

    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory("runs").Reload()
    logger = backend_context.Context(
        TBContext(data_provider=data_provider.MultiplexerDataProvider(runs, "runs"))
    )
    request = RequestContext()
    table = logger.experiment_from_metadata(
        request,
        "",
        True,
        logger.hparams_metadata(request, ""),
        logger.hparams_from_data_provider(request, "", None),
    )
    assert {"agent", "sharpness", "gae_lambda", "population"} <= {
        column.name for column in table.hparam_infos
    }


class Recording(Declining):
    """Notes what its training environments show."""

    seen = []  # noqa: RUF012

    def learn(self, make_env, steps, report):
        envs = make_env(2)
        envs.reset()
        self.seen.append((envs.view.rows.tolist(), envs.task.w_star.any()))
        with pytest.raises(TeachingError, match="cannot change knowledge"):
            make_env(2, knowledge="omniscient")


def test_a_learner_gets_new_episodes_on_resuming_and_never_a_hidden_target():
    train(Recording, SHORT, "run", env_kwargs={"knowledge": "hidden_target"}, steps=5, episodes=0)
    train(Recording, out="run", resume=True, steps=10, episodes=0)
    (first, saw_target), (second, _) = Recording.seen
    assert first != second and not saw_target


def test_resuming_accepts_the_original_call_but_no_smaller_budget():
    call = QUICK | {"env_kwargs": {"features": "budget", "horizon": 20}}
    train("reinforce", SHORT, "run", **call)
    train("reinforce", SHORT, "run", resume=True, **call)
    train(out="run", resume=True, env_kwargs={"lr": 0.1}, episodes=0)
    with pytest.raises(TeachingError, match="steps must be"):
        train(out="run", resume=True, steps=0)


def test_a_run_that_fails_at_once_can_be_corrected_even_in_the_working_directory():
    with pytest.raises(TeachingError, match="out of range"):
        train("constant", SHORT, ".", action=7)
    train("constant", SHORT, ".", action=1, episodes=2)
    assert Path("result.json").exists()


@pytest.mark.parametrize("agent", ["curriculum", "planner"])
def test_a_saved_teacher_is_rebuilt_for_other_options(agent):
    env_id, settings = "IMT/Select-MoonsShort-v0", {"rounds": 3} if agent == "planner" else {}
    train(agent, env_id, "run", env_kwargs={"horizon": 20}, episodes=0, **settings)
    np.testing.assert_equal(
        evaluate("run", episodes=3, env_kwargs={"horizon": 40}).sq_dist,
        evaluate(agent, env_id, 3, env_kwargs={"horizon": 40}, **settings).sq_dist,
    )


BOX = "IMT/LabelSynthesis-MoonsShort-v0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("a2c", {"policy_kwargs": {"net_arch": [8]}}),
        ("ppo", {"use_sde": True, "n_steps": 4, "batch_size": 8}),
        ("sac", {"train_freq": (2, "step"), "ent_coef": "auto", "learning_starts": 16}),
        ("td3", {"policy_kwargs": {"net_arch": {"pi": (8,), "qf": (4,)}}, "learning_starts": 64}),
    ],
)
def test_whatever_trains_also_reloads_and_goes_on_learning(agent, settings):
    call = {"env_kwargs": {"horizon": 5}, "episodes": 0, "students": 4} | settings
    train(agent, BOX, "run", steps=96, **call)
    before = safetensors.torch.load(last_weights("run"))
    train(agent, BOX, "run", steps=160, resume=True, **call)
    after = safetensors.torch.load(last_weights("run"))
    assert any(not before[key].equal(after[key]) for key in before if key.startswith("policy"))
    assert origin_of(load("run")).settings.items() >= settings.items()


def test_a_result_never_outlives_the_teacher_that_it_scored():
    train("reinforce", SHORT, "run", updates=1, episodes=2)
    Path("run/checkpoints/mine").mkdir()
    train(out="run", resume=True, episodes=0)
    assert Path("run/result.json").exists()
    train(out="run", resume=True, steps=25_600, episodes=0)
    assert not Path("run/result.json").exists() and not Path("run/curves.png").exists()
    assert Path("run/checkpoints/mine").exists()


def test_tensorboards_python_loader_sees_no_curve_double_back():
    with pytest.raises(KeyboardInterrupt):
        train(
            "reinforce",
            SHORT,
            "run",
            on_progress=stop_after(0.15),
            **QUICK | {"updates": 48, "env_kwargs": {"horizon": 5}},
        )
    train(out="run", resume=True, episodes=0)
    events = plugin_event_accumulator.EventAccumulator("run", size_guidance={"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("train/loss")] == list(range(80, 49 * 80, 80))


class Awkward(Declining):
    def act(self, observations, view):
        distance = np.linalg.norm(view.weights - view.target, axis=1, keepdims=True)
        return distance * (0.7 / distance)  # constant, but for rounding

    def learn(self, make_env, steps, report):
        report(steps, words="going well", tensor=torch.ones(1, requires_grad=True))

    def pictures(self):
        raise RuntimeError("no screen")


def test_logging_never_ends_a_run():
    with pytest.warns(UserWarning, match="could not be logged") as caught:
        train(Awkward, BOX, "run", steps=1, episodes=2)
    events = EventAccumulator("run").Reload()
    assert events.Scalars("train/tensor")[0].value == 1 and events.Histograms("eval/actions")
    assert sum("logged" in str(w.message) for w in caught) == 2 and Path("run/result.json").exists()
