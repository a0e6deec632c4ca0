"""Every snippet and example runs, and every link leads somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import gymnasium as gym
import pytest
from support import ROOT

from imt_agents.cli import main
from imt_gym.capabilities import CAPABILITIES
from imt_gym.datasets.builtin import mnist_sample

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = ("sb3_contrib", "rl_zoo3", "torchrl", "ray")
# CI itself runs the set-up lines, and test_packaging.py the installs.
NOT_OURS = (
    "make ",
    "pip ",
    "git ",
    "cd ",
    "python3 -m venv",
    "source ",
    "tensorboard ",
    "python benchmarks/",
)
# The commands run as written, on the smallest budget.
BRIEFLY = {
    "train": "--steps 1 --episodes 2 --option horizon=20",
    "evaluate": "--episodes 2",
    "compare": "--episodes 2",
    "benchmark": "--problems label-short --agents greedy",
    "reproduce": "--figures 2.6",
    "distil": "--updates 2",
    "gif": "--frames 2",
    "explain": "--option horizon=8",
}


def run_command(line):
    if not line.strip() or line.startswith(NOT_OURS):
        return
    program, *words = shlex.split(
        line.replace("python train_teacher.py", "imt-gym train"), comments=True
    )
    assert program == "imt-gym"
    main([*words, *BRIEFLY.get(words[0], "").split()])


@pytest.fixture
def untouched_registries():
    capabilities, ids = dict(CAPABILITIES), set(gym.registry)
    yield
    for table, names in ((CAPABILITIES, capabilities), (gym.registry, ids)):
        for name in set(table) - set(names):
            del table[name]


def snippets(page):
    """Each block as (language, file, code, the optional library that it needs)."""
    blocks = re.findall(
        r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", page.read_text("utf-8"), re.S | re.M
    )
    return [
        (*block, next((n for n in OPTIONAL if re.search(rf"(from|import) {n}", block[2])), None))
        for block in blocks
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "library"),
    dict.fromkeys((page, library) for page in PAGES for *_, library in [[None], *snippets(page)]),
    ids=lambda value: getattr(value, "name", value),
)
def test_the_pages_snippets_run_and_its_links_exist(page, library, untouched_registries):
    if library == "ray":
        pytest.skip("Ray is started only in test_ray.py, away from the network")
    if library:
        pytest.importorskip(library)
    names = {"__name__": "snippet"}
    for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
    for language, file, code, needed in snippets(page):
        if file:
            Path(file).write_text(code, encoding="utf-8")
        elif language == "bash":
            for line in code.splitlines():
                run_command(line)
        elif language == "python" and needed in (None, library):
            exec(code, names)


def printed_scores(example, capsys):
    runpy.run_path(str(ROOT / "examples" / example))
    return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("example", ["plain_sb3.py", "vector_loop.py", "own_module.py"])
def test_each_examples_teacher_beats_sgd(example, capsys):
    teacher, sgd = printed_scores(example, capsys)
    assert teacher < sgd


@pytest.mark.slow
def test_the_full_mnist_example_on_the_sample_that_needs_no_download(capsys, monkeypatch):
    x, y = mnist_sample()
    order = y.argsort(kind="stable").reshape(10, -1).T.ravel()
    monkeypatch.setattr(
        "sklearn.datasets.fetch_openml", lambda *a, **k: (x[order] * 255, y[order].astype(str))
    )
    teacher, sgd = printed_scores("full_mnist.py", capsys)
    assert teacher < sgd


def test_greedy_fits_an_image_better_in_as_many_updates():
    example = runpy.run_path(str(ROOT / "examples" / "fit_an_image.py"))
    task = example["image_task"](example["load_sample_image"]("china.jpg"))
    assert example["fit"](task, "greedy", 100)[1] > example["fit"](task, "sgd", 100)[1] + 1


def test_screening_limits_a_harmful_teacher(capsys):
    obedient, screening = printed_scores("screening_student.py", capsys)
    assert obedient < 0.3 and screening > 0.7


@pytest.mark.slow
def test_the_support_table_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs/make_support_table.py"))["page"]()
    assert page == (ROOT / "docs/support.md").read_text(encoding="utf-8")
