"""The baselines as TensorBoard runs of their own, so that each is one line on every chart."""

import hashlib
import json
import re
from contextlib import closing
from pathlib import Path

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.result import Result
from imt_agents.runs.folder import BASELINES, is_drawn
from imt_agents.training.logger import COMPARED, TensorBoardLogger


def draw_baselines(run: Path, setup: EnvSetup, results: dict[str, Result], steps: int) -> None:
    """Runs whose baselines score the same share them."""
    scores = {
        name.split()[0]: {
            f"eval/{n}": score for n, score in result.summary().items() if n in COMPARED
        }
        for name, result in results.items()
    }
    same = [[round(v, 6) for n, v in own.items() if n != "eval/seconds"] for own in scores.values()]
    digest = hashlib.sha256(json.dumps(same).encode()).hexdigest()[:6]
    stem = re.sub(r"\W", "-", setup.env_id.rpartition("/")[2].removesuffix("-v0"))
    if is_drawn(run, key := f"{stem}-{digest}"):
        return
    for name, values in scores.items():
        (folder := run / BASELINES / key / name).mkdir(parents=True, exist_ok=True)
        with closing(TensorBoardLogger(folder, -1)) as logger:
            for step in (0, steps):
                logger.scalars(step, values)
