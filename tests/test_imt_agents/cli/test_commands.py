import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image
from support import ROOT, SHORT

from imt_agents import evaluate
from imt_agents.cli import main
from imt_agents.runs.folder import RunFolder
from imt_agents.teachers.registry import TEACHERS
from imt_gym import ENVIRONMENTS, Task

MINE = f"{ROOT}/agents/custom_teacher.py:MyTeacher"
TRAIN = [sys.executable, str(ROOT / "train_teacher.py"), "--env", SHORT, "--episodes", "20"]


@pytest.mark.slow
def test_train_teacher_beats_both_baselines_and_shows_it():
    done = subprocess.run(TRAIN, capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("reinforce", "sgd", "greedy", "constant", "±"))
    assert "tensorboard --logdir runs" in done.stderr
    scores = json.loads(Path("runs/Label-MoonsShort-reinforce-1/result.json").read_text())[
        "teachers"
    ]
    assert scores["reinforce"]["mean_dist_gap_interval"][1] < 0
    assert scores["reinforce"]["mean_dist"] < scores["sgd"]["mean_dist_interval"][0]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_to_the_same_teacher(stop):
    with subprocess.Popen([*TRAIN, "--out", "run"], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and len(list(Path().glob("run/checkpoints/[1-9]*"))) < 2:
            time.sleep(0.005)
        process.send_signal(stop)
        message = process.stderr.read()
    assert "Traceback" not in message and ("--resume" in message) == (stop == signal.SIGINT)
    assert not Path("run/result.json").exists()
    main(["train", "--resume", "--out", "run", "--episodes", "0"])
    main(["train", "--env", SHORT, "--out", "whole", "--episodes", "0"])
    assert RunFolder("run").progress() == RunFolder("whole").progress()


@pytest.mark.slow
def test_json_is_all_that_goes_to_standard_output(capsys):
    main(
        [
            "train",
            "--env",
            SHORT,
            "--out",
            "run",
            "--json",
            "--set",
            "updates=2",
            "gamma=0.9",
            "--episodes",
            "9",
        ]
    )
    trained = json.loads(capsys.readouterr().out)["teachers"]["reinforce"]
    assert RunFolder("run").config()["settings"]["gamma"] == 0.9
    main(
        [
            "compare",
            MINE,
            "run",
            "--episodes",
            "9",
            "--json",
            "--plot",
            "p.png",
            "--panels",
            "difficulty",
        ]
    )
    compared = json.loads(capsys.readouterr().out)["teachers"]
    assert compared["run"] == trained and Path("p.png").exists()
    assert compared["MyTeacher"]["mean_dist"] == evaluate(MINE, SHORT, 9).mean_dist


@pytest.mark.slow
def test_options_are_parsed(capsys):
    pairs = ["init=random", "features=budget,distance", "--option", "continuous=true", "lr=1e-3"]
    main(
        [
            "train",
            "--agent",
            "sgd",
            "--env",
            "IMT/Mixup-MoonsShort-v0",
            "--out",
            "run",
            "--option",
            *pairs,
        ]
    )
    options = RunFolder("run").config()["options"]
    assert [options[key] for key in ("init", "features", "continuous", "lr")] == [
        "random",
        ["budget", "distance"],
        True,
        0.001,
    ]


@pytest.mark.slow
def test_a_table_trains_and_says_what_was_chosen(capsys):
    rows = "".join(
        f"{i};{i * 7 % 11},5;{'ab'[i % 2]};{'no' if i * 7 % 11 < 5 else 'yes'}\n" for i in range(40)
    )
    Path("data.csv").write_text("My survey\nID;size;kind;Bought\n" + rows)
    main(
        [
            "train",
            "--task",
            "data.csv",
            "--target",
            "bought",
            "--out",
            "run",
            "--steps",
            "1",
            "--episodes",
            "3",
        ]
    )
    said = capsys.readouterr()
    assert (
        "dropped 'ID'" in said.err and "student: logistic" in said.err and "Moons" not in said.out
    )
    assert Task.load("run/tasks/0.npz").classes == ("no", "yes")


def test_list_names_everything(capsys):
    main(["list", "--json"])
    listed = json.loads(capsys.readouterr().out)
    assert (listed["environments"], list(listed["agents"])) == (list(ENVIRONMENTS), list(TEACHERS))
    main(["list"])
    assert "IMT/Label-Moons-v0" in capsys.readouterr().out


def test_a_gif_shows_the_teachers_side_by_side():
    main(["gif", "sgd", "greedy", "--env", SHORT, "--frames", "3"])
    with Image.open("episode.gif") as film:
        assert (film.n_frames, film.size) == (3, (640, 440))


def test_distil_writes_a_task_file_and_a_picture(capsys):
    main(["distil", "--task", "Digits", "--updates", "2", "--out", "set.npz"])
    assert len(Task.load("set.npz").x_train) == 10 and Path("set.png").exists()
    assert "real" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "--env", "IMT/Label-Moon-v0"], "Did you mean 'IMT/Label-Moons-v0'"),
        (["train", "--env", "CartPole-v1"], "Unknown environment"),
        (["train", "--agent", "pp0"], "Did you mean 'ppo'"),
        (["train", "--agent", "absent.py:Teacher"], "no teacher file"),
        (["train", "--agent", MINE + "s"], "defines no 'MyTeachers'"),
        (["train", "--task", "absent.npz"], "no task file"),
        (["train", "--task", "data.csv"], "--target"),
        (["train", "--option", "horizon"], "NAME=VALUE"),
        (["train", "--option", "seed=3"], "Unknown option"),
        (["train", "--set", "seed=3"], "--seed"),
        (["train", "--seed", "-1"], "seed must be"),
        (["train", "--resume"], "--out"),
        (["train", "--resume", "--out", "absent"], "not a run folder"),
        (["evaluate", "runs/absent"], "not a run folder"),
        (["evaluate", "ready:lable"], "Did you mean 'ready:label'"),
        (["evaluate", "greedy", "--episodes", "0"], "episodes must be"),
        (["reproduce", "--figures", "9.9"], "Unknown figure"),
        (["sweep", "absent.toml"], "absent.toml"),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(tmp_path, arguments, cause):
    with pytest.raises(SystemExit, match=cause) as stopped:
        main(arguments)
    assert stopped.value.code.startswith("error: ") and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_sweep_takes_table_options_and_shows_the_notes(capsys):
    Path("t.csv").write_text("".join(f"{i},{i % 7},{i % 3},{i % 2}\n" for i in range(40)))
    table = 'task = "t.csv"\ntarget = "3"\nheader = false\ndrop = "0"\ncategorical = ["2"]'
    Path("s.toml").write_text(f'agents = "sgd"\nenvs = "IMT/Label-v0"\nepisodes = 2\n{table}')
    main(["sweep", "s.toml"])
    notes = capsys.readouterr().err
    assert "encoded '2' as 3 categories" in notes and "'0'" not in notes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("sweep s.toml --out .", "results.csv"),
        ("benchmark --problems label-short --agents sgd --out .", "results.md"),
        ("reproduce --figures 2.6 --out .", "scores.json"),
        ("distil --task MoonsShort --updates 1 --out set.npz", "set.png"),
        (f"evaluate sgd --env {SHORT} --episodes 2 --plot p.svg", "p.svg"),
        (f"gif sgd --env {SHORT} --frames 2", "episode.gif"),
    ],
)
def test_a_command_replaces_its_own_output_and_no_other_file(command, file):
    Path("s.toml").write_text(f'agents = "sgd"\nenvs = "{SHORT}"\nepisodes = 2')
    for _ in range(2):
        main(command.split())
        Path("set.npz").unlink(missing_ok=True)
    Path(file).write_text("mine")
    with pytest.raises(SystemExit, match=f"{file} exists"):
        main(command.split())
    assert Path(file).read_text() == "mine"


@pytest.mark.parametrize("argument", ["list", "--help"])
def test_output_survives_a_windows_pipe(argument):
    command = [sys.executable, "-c", "from imt_agents.cli import main; main()", argument]
    ansi = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"train" in subprocess.run(command, env=ansi, capture_output=True, check=True).stdout
