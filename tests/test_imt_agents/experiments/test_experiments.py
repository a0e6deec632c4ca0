"""Sweeps, the benchmark and the thesis's figures."""

import csv
import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from support import ROOT, SHORT, small_task

from imt_agents import evaluate
from imt_agents.experiments import jobs, tables
from imt_agents.experiments.benchmark import benchmark
from imt_agents.experiments.reproduce import reproduce
from imt_agents.experiments.sweep import read_sweep, sweep
from imt_gym import TeachingError

TEACHERS = """
import os, pathlib, signal

class Raises:
    def __init__(self, spec): ...
    def act(self, observations, view):
        raise RuntimeError("=broken")

class DiesOnce:
    def __init__(self, spec, marker=""):
        if not pathlib.Path(marker).exists():
            pathlib.Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
    def act(self, observations, view):
        return view.scores.argmin(1)
"""
SWEEP = f"""
agents = ["greedy", "reinforce"]
envs = ["{SHORT}"]
seeds = [0, 1]
episodes = 10
[settings.reinforce]
updates = 4
gamma = [1.0, 0.9]
"""


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_sweep_gives_the_same_numbers_on_any_number_of_cores_and_skips_what_is_done():
    Path("sweep.toml").write_text(SWEEP)
    rows = sweep("sweep.toml", "one", workers=1)
    assert rows == sweep("sweep.toml", "two", workers=2)
    assert [(row["agent"], row.get("gamma"), row["seed"]) for row in rows] == [
        (agent, gamma, seed)
        for agent, gamma in (("greedy", None), ("reinforce", 1.0), ("reinforce", 0.9))
        for seed in (0, 1)
    ]
    assert rows[0]["mean_dist"] == evaluate("greedy", SHORT, 10).mean_dist
    assert rows[2]["mean_dist"] == evaluate(f"one/jobs/{rows[2]['job']}", episodes=10).mean_dist

    assert "reinforce-gamma=0.9-seed1" in rows[5]["job"]
    last, scores = rows_of("one/summary.csv")[2], [row["mean_dist"] for row in rows[4:]]
    assert (last["gamma"], last["seeds"]) == ("0.9", "2")
    assert float(last["mean_dist"]) == pytest.approx(np.mean(scores))
    assert float(last["mean_dist_std"]) == pytest.approx(np.std(scores, ddof=1))
    assert len(list(Path("one/jobs").glob("*/baselines/*/sgd"))) == 1

    Path("sweep.toml").write_text(SWEEP.replace("0.9]", "0.5]"))
    ran = []
    assert sweep("sweep.toml", "one", on_job=lambda *progress: ran.append(progress))[:4] == rows[:4]
    assert [done for done, *_ in ran] == [5, 6]


def test_a_failed_job_or_a_killed_worker_stops_no_other(tmp_path):
    Path("mine.py").write_text(TEACHERS)
    Path("sweep.toml").write_text(f"""
agents = ["mine.py:Raises", "mine.py:DiesOnce", "greedy"]
envs = "{SHORT}"
settings."mine.py:DiesOnce".marker = "{tmp_path}/died"
""")
    broken, revived, greedy = sweep("sweep.toml", "out")
    assert broken["error"] == "RuntimeError: =broken"
    assert Path("died").exists() and revived["mean_dist"] == greedy["mean_dist"]


@pytest.mark.slow
def test_a_sweep_completes_after_its_driver_is_killed():
    Path("sweep.toml").write_text(SWEEP.replace("[1.0, 0.9]", "1.0"))
    code = "from imt_agents.cli import main; main(['sweep', 'sweep.toml', '--out', 'out'])"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as driver:
        while driver.poll() is None and not list(Path().glob("out/jobs/*/scores.npz")):
            time.sleep(0.01)
        os.kill(driver.pid, signal.SIGKILL)
    assert not Path("out/results.csv").exists()
    assert sweep("sweep.toml", "out") == sweep("sweep.toml", "unbroken")
    assert len(rows_of("out/results.csv")) == len(list(Path("out/jobs").iterdir())) == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("agents = [", "not valid TOML"),
        (SWEEP.replace("seeds", "seed"), "Did you mean 'seeds'"),
        (SWEEP.replace('"greedy"', '"gredy"'), "Did you mean 'greedy'"),
        (SWEEP.replace("settings.reinforce", "settings.ppo"), "Unknown agent"),
        (SWEEP.replace("Label-", "Lable-"), "Unknown environment"),
        (SWEEP.replace("[0, 1]", '["a"]'), "seed must be"),
        (SWEEP + "".join(f"s{i} = [1, 2, 3]\n" for i in range(30)), "jobs"),
        ("seeds = [0]", "needs agents"),
    ],
)
def test_a_bad_sweep_file_is_named(text, cause):
    Path("sweep.toml").write_text(text)
    with pytest.raises(TeachingError, match=cause):
        read_sweep(Path("sweep.toml"))


@pytest.mark.slow
def test_the_benchmark_scales_scores_and_counts_failures():
    mine = f"{ROOT}/agents/custom_teacher.py:MyTeacher"
    agents = ["sgd", "random", "planner", "reinforce", "unrolled", mine]
    summary = benchmark("out", agents, seeds=1, problems=["label-short"])
    found = summary["problems"]["label-short"]
    assert (found["sgd"]["score"], found["planner"]["score"]) == (0, pytest.approx(1))
    assert found["random"]["score"] < 0 < found[mine]["score"] < found["reinforce"]["score"]
    assert (found["random"]["steps_to_threshold"], found["random"]["never_reached"]) == (None, 1)
    assert "continuous" in summary["refused"]["unrolled"]["label-short"]
    assert json.loads(Path("out/summary.json").read_text()) == summary

    rows = rows_of("out/episodes.csv")
    sgd, ours, best = (
        np.array([float(row["return"]) for row in rows if row["agent"] == agent])
        for agent in ("sgd", mine, "reference")
    )
    assert len(sgd) == len(ours) == 100
    assert found[mine]["score"] == pytest.approx((ours - sgd).mean() / (best - sgd).mean())
    assert all(
        Path("out", name).stat().st_size
        for name in ("results.md", "results.tex", "scores.png", "curves.png")
    )


SPENDER = """
import numpy as np
class Spender:
    features = ()
    def __init__(self, spec, action=0):
        self.action = action
    def act(self, observations, view):
        return np.full(view.num_students, self.action)
    def learn(self, make_env, steps, report):
        envs = make_env(3000)
        envs.reset()
        while True:  # it never owns up to a step
            envs.step(np.zeros(3000, int))
"""


@pytest.mark.slow
def test_the_benchmark_enforces_its_budget_and_hands_out_settings():
    Path("mine.py").write_text(SPENDER)
    call = {"agents": ["mine.py:Spender", "constant"], "seeds": 1, "problems": ["scarce-queries"]}
    summary = benchmark("out", **call, settings={"action": 3, "constant.action": 0})
    found = summary["problems"]["scarce-queries"]
    assert found["mine.py:Spender"]["training_steps"] == 255_000
    assert found["constant"]["score"] == 0 != found["mine.py:Spender"]["score"]
    assert summary["labels"] == {"hard": "hard (1 of 8)"}
    gap = summary["differences"]["hard"]["constant"]["mine.py:Spender"]["gap"]
    assert gap == -found["mine.py:Spender"]["score"]
    with pytest.raises(TeachingError, match="has the setting 'acton'"):
        benchmark("out", **call, settings={"acton": 3})


@pytest.mark.slow
def test_the_network_tier_is_in_points_of_accuracy_over_tuned_training():
    found = benchmark("out", ["sgd", "sgd_tuned"], problems=["curate"])["problems"]["curate"]
    gap = 100 * (found["sgd"]["test_accuracy"] - found["sgd_tuned"]["test_accuracy"])
    assert found["sgd"]["score"] == pytest.approx(gap) and found["sgd_tuned"]["score"] == 0


def test_users_text_stays_text_in_every_table():
    tables.write_csv(Path("t.csv"), [{"=name": "=cmd()", "score": -1.5}])
    assert rows_of("t.csv") == [{"'=name": "'=cmd()", "score": "-1.5"}]
    assert (
        tables.markdown([["a|b"], ["<i>*x*[y](z)"]])
        == "| a\\|b |\n|---|\n| \\<i>\\*x\\*[y\\](z) |\n"
    )
    assert r"my\_agent \& 5\% \textbackslash{}input" in tables.latex([["my_agent & 5% \\input"]])


def test_reproduce_draws_the_figures_that_are_asked_for():
    scores = reproduce("out", ["2.2", "2.6"], task="MoonsShort")
    (final,) = (
        {name: row["final_sq_dist"] for name, row in figure.items()} for figure in scores.values()
    )
    assert max(final["Joint"], final["LAST"]) < 1e-6 < final["DHT"] < final["IMT"] < final["SGD"]
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == [
        "figure-2.2.png",
        "figure-2.6.png",
        "scores.json",
    ]


def test_a_changed_task_file_or_teacher_makes_a_new_job():
    Path("sweep.toml").write_text(
        'agents = "mine.py:Raises"\nenvs = "IMT/Label-v0"\ntask = ["a.npz", "Moons"]'
    )

    def names(l2, teachers):
        small_task(l2=l2).save("a.npz")
        Path("mine.py").write_text(teachers)
        return {job.name for job in read_sweep(Path("sweep.toml"))}

    first = names(0.1, TEACHERS)
    assert len(first) == 2 and first == names(0.1, TEACHERS)
    assert len(first & names(0.2, TEACHERS)) == 1 and not first & names(0.1, TEACHERS + "# edited")


@pytest.mark.slow
def test_a_job_reads_beside_its_teacher_and_runs_again_when_any_of_that_changes():
    Path("mine").mkdir()
    Path("mine/teacher.py").write_text("""
import pathlib, numpy as np, helper
class Mine:
    def __init__(self, spec): ...
    def act(self, observations, view):
        action = int(pathlib.Path(__file__).with_name("action.txt").read_text())
        return np.full(view.num_students, action + helper.MORE)
    def learn(self, make_env, steps, report): ...
""")
    Path("sweep.toml").write_text(
        f'agents = "mine/teacher.py:Mine"\nenvs = "{SHORT}"\nepisodes = 2'
    )
    ran = []
    for action, more in ((0, 0), (0, 0), (0, 1), (1, 1)):
        Path("mine/action.txt").write_text(str(action))
        Path("mine/helper.py").write_text(f"MORE = {more}")
        (row,) = sweep("sweep.toml", "out", on_job=lambda *job: ran.append(job))
        assert row["mean_dist"] == evaluate("constant", SHORT, 2, action=action + more).mean_dist
        Path("out/jobs", row["job"], f"notes{action}.txt").touch()
    folder = Path("out/jobs", row["job"])
    assert len(ran) == 3 and (folder / "notes0.txt").exists()
    assert json.loads((folder / "config.json").read_text())["agent"] == "mine/teacher.py:Mine"


def test_a_job_asks_for_a_gpu_if_it_uses_one():
    Path("sweep.toml").write_text(
        f'agents = "sgd"\nenvs = "{SHORT}"\noptions.device = ["cpu", "cuda"]'
    )
    assert [job.gpus for job in read_sweep(Path("sweep.toml"))] == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "read",
    [
        "safetensors.numpy.load_file(PATH + '.safetensors')['action'][0]",
        "pyarrow.parquet.read_table(source=PATH + '.parquet')['action'][0].as_py()",
    ],
)
def test_a_job_runs_again_when_a_file_that_a_library_read_natively_changes(read, tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "weights"
    Path("teacher.py").write_text(f"""
import numpy as np, pyarrow.parquet, safetensors.numpy
PATH = {str(path)!r}
class Mine:
    def __init__(self, spec):
        self.action = {read}
    def act(self, observations, view):
        return np.full(view.num_students, self.action)
""")
    Path("sweep.toml").write_text(f'agents = "teacher.py:Mine"\nenvs = "{SHORT}"\nepisodes = 2')
    ran = []
    for action in (0, 0, 2):
        save_file({"action": np.array([action])}, f"{path}.safetensors")
        pd.DataFrame({"action": [action]}).to_parquet(f"{path}.parquet")
        (row,) = sweep("sweep.toml", "out", on_job=lambda *job: ran.append(job))
        assert row["mean_dist"] == evaluate("constant", SHORT, 2, action=action).mean_dist
    assert len(ran) == 2


def test_a_job_that_runs_again_keeps_a_file_that_the_user_changed():
    record = {
        "files": ["a", "b"],
        "checksums": dict.fromkeys("ab", hashlib.sha256(b"1").hexdigest()),
    }
    files = {"a": b"1", "b": b"1", jobs.RECORD: json.dumps(record).encode()}
    jobs.store(Path("job"), files)
    Path("job/a").write_text("by hand")
    jobs.store(Path("job"), files)
    kept = {path.name: path.read_text() for path in Path("job").glob("[!.]*")}
    assert kept == {"a": "1", "b": "1", "kept-1-a": "by hand"}
