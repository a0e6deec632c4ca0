import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from support import ROOT, SHORT


@pytest.mark.slow
def test_the_wheel_holds_only_our_packages_and_trains_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    assert {path.name.split("-")[0] for path in Path("site").iterdir()} == {"imt_gym", "imt_agents"}
    assert len(list(Path("site").glob("*/py.typed"))) == 2
    code = f"""
import imt_agents, imt_gym
assert all(package.__file__.startswith({str(tmp_path)!r}) for package in (imt_agents, imt_gym))
imt_agents.train("a2c", "{SHORT}", steps=1, episodes=2)
imt_agents.evaluate("ready:label", episodes=2)
"""
    subprocess.run(
        [sys.executable, "-c", code],
        check=True,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
