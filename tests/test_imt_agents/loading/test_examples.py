"""Each library's example learns, and a run that resumes ends exactly where an unbroken one does."""

import contextlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("default")]
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    ("library", "checkpoint"),
    [
        ("lightning", "checkpoints/step=200.ckpt"),
        ("accelerate", "checkpoints/400"),
        ("transformers", "checkpoints/checkpoint-50"),
    ],
)
def test_a_library_resumes_in_the_middle_of_an_epoch(library, checkpoint, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["example", *arguments])
        names = runpy.run_path(str(EXAMPLES / f"with_{library}.py"))
        assert float(capsys.readouterr().out.split()[-1]) > 0.85
        return names["model"].state_dict(), names["loader"].report()

    (weights, report), (resumed, again) = run(), run(checkpoint)
    torch.testing.assert_close(resumed, weights, rtol=0, atol=0)
    assert report.equals(again) and report.times_taught.nunique() > 1


def test_two_processes_teach_their_own_rows_to_one_model_and_resume(monkeypatch):
    launcher = f"""
import os, runpy, sys, torch
sys.path.insert(0, {str(EXAMPLES)!r})
join = torch.distributed.init_process_group
for folder, stop in (("whole", "4"), ("broken", "2"), ("broken", "4")):
    os.chdir(os.path.join(sys.argv[1], folder))
    os.environ["STOP_AFTER"] = stop
    torch.distributed.init_process_group = lambda backend: join(
        backend, f"file://{{os.getcwd()}}/store{{stop}}", rank=int(os.environ["RANK"]), world_size=2
    )
    runpy.run_path({str(EXAMPLES / "own_loop.py")!r})
"""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for folder in ("whole", "broken"):
        Path(folder).mkdir()
    with contextlib.ExitStack() as stack:
        processes = []
        for rank in "01":
            monkeypatch.setenv("RANK", rank)
            processes.append(subprocess.Popen([sys.executable, "-c", launcher, Path.cwd()]))
            stack.callback(processes[-1].kill)
        assert [process.wait(180) for process in processes] == [0, 0]
    whole, broken = (
        [torch.load(f"{f}/checkpoint-{r}.pt") for r in "01"] for f in ("whole", "broken")
    )
    for saved in (whole[1], *broken):
        torch.testing.assert_close(saved[1], whole[0][1], rtol=0, atol=0)
    first, second = (saved[3]["rows"][0, :, 0] > 0 for saved in broken)
    assert (first ^ second).all()
