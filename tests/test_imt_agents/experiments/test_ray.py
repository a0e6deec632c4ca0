"""A sweep on a real two-node Ray cluster, inside a network namespace that has only loopback.

It runs where Ray is installed and `unshare -n` is allowed.
"""

import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import SHORT

from imt_agents.experiments.sweep import sweep
from imt_gym import TeachingError

SWEEP = f"""
agents = ["mine.py:DiesOnce", "greedy", "reinforce"]
envs = "{SHORT}"
seeds = [0, 1]
episodes = 10
settings.reinforce.updates = 8
"""
TEACHER = """
import os, pathlib, signal

class DiesOnce:
    def __init__(self, spec):
        assert not hasattr(os, "used_by_a_job")
        marker = pathlib.Path(os.environ["MARKER"])
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
    def act(self, observations, view):
        os.used_by_a_job = True
        return view.scores.argmin(1)
"""
# The nodes start in a folder of their own, where the driver's relative paths lead nowhere.
CLUSTER = """
set -e
ip link set lo up
node="--node-ip-address 127.0.0.1 --num-cpus 1 --disable-usage-stats"
node="$node --object-store-memory 100000000"
mkdir nodes
(cd nodes; ray start --head --port 6399 --include-dashboard false --temp-dir "$RAY_FOLDER" $node)
(cd nodes; ray start --address 127.0.0.1:6399 $node)
imt-gym sweep sweep.toml --out ray --ray 127.0.0.1:6399 &
until ls ray/jobs/*/scores.npz; do kill -0 $!; sleep 0.05; done 2> /dev/null
kill -9 $!
wait $! || true
test ! -e ray/results.csv
imt-gym sweep sweep.toml --out ray --ray 127.0.0.1:6399
python -c "import ray; ray.init('127.0.0.1:6399'); assert len(ray.nodes()) == 2"
"""
# With its own process numbers too, so that the whole cluster ends with the script.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--mount-proc"]


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray")
def test_a_cluster_gives_the_local_numbers_after_a_worker_and_the_driver_are_killed(
    tmp_path, tmp_path_factory, monkeypatch
):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "ip", "link"]).returncode:
        pytest.skip("needs a network namespace")
    Path("sweep.toml").write_text(SWEEP)
    Path("mine.py").write_text(TEACHER)
    monkeypatch.setenv("MARKER", str(tmp_path / "died"))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))  # for this cluster alone
    monkeypatch.setenv("RAY_FOLDER", str(tmp_path_factory.mktemp("r")))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    subprocess.run([*ISOLATED, "bash", "-c", CLUSTER], check=True, timeout=600)
    assert Path("died").exists()
    subprocess.run(["imt-gym", "sweep", "sweep.toml", "--out", "local"], check=True)
    assert Path("ray/results.csv").read_text() == Path("local/results.csv").read_text()
    assert len(sweep("sweep.toml", "ray")) == len(list(Path("ray/jobs").iterdir())) == 6


def refusing(*_, **__):
    raise RuntimeError("Version mismatch: The cluster was started with:\n Ray: 2.40.0")


@pytest.mark.parametrize(
    ("ray", "cause"),
    [(None, "Ray needs Python 3.14"), (SimpleNamespace(init=refusing), "same versions.*2.40.0")],
)
def test_a_missing_ray_and_another_version_are_named(ray, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", ray)
    Path("sweep.toml").write_text(f'agents = "sgd"\nenvs = "{SHORT}"')
    with pytest.raises(TeachingError, match=cause):
        sweep("sweep.toml", "out", ray="127.0.0.1:6399")
