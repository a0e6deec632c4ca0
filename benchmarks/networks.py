"""`TeacherLoader` against plain training and its peers. docs/loader-results.md holds the output.

python benchmarks/networks.py [noisy] [clean] [dense] [transformer] [table] [harm] [scale] [picture]

It needs Fashion-MNIST, `pip install cleanlab rdata` and Debian's r-cran-mlbench. Each run is kept
under --out, so a second call goes on from where the first stopped. Delete it to start anew.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import show, timed, with_peak_memory
from loops import harm
from loops.measuring import Measurements
from loops.picture import Curve, draw
from loops.problems import PROBLEMS, fashion
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader

UPDATES = 2000
HARM_TUNING_SEED, RETRIALS = 3, 10
ALONE = {"teacher": (UPDATES,), "untrained teacher": (UPDATES,), "plain": (UPDATES, 4000, 8000)}
BUDGETS: dict[str, dict[str, tuple[int, ...]]] = {
    # Each peer's longest budget takes more than twice the teacher's seconds.
    "noisy": {
        "teacher": (500, UPDATES),
        "untrained teacher": (UPDATES,),
        "plain": (500, UPDATES, 4000, 10_000),
        "label smoothing": (UPDATES, 10_000),
        "mixup": (UPDATES, 10_000),
        "distillation": (UPDATES, 6000),
        "RHO-LOSS": (UPDATES, 4000),
        "selective backprop": (UPDATES, 6000),
        "InfoBatch": (UPDATES, 10_000),
        "cleanlab": (UPDATES, 6000),
        "teacher + validation": (UPDATES,),
        "RHO-LOSS + validation": (UPDATES,),
    },
    "clean": {
        "teacher": (500, UPDATES),
        "untrained teacher": (UPDATES,),
        "plain": (500, UPDATES, 4000, 6000),
        **dict.fromkeys(("label smoothing", "mixup", "InfoBatch"), (UPDATES, 4000)),
        "selective backprop": (UPDATES,),
        "teacher + reference": (UPDATES,),
        "untrained teacher + reference": (UPDATES,),
        "RHO-LOSS + reference": (UPDATES,),
        "distillation + reference": (UPDATES,),
    },
    **dict.fromkeys(("dense", "transformer", "table"), ALONE),
}


def curves(problem: str, out: Path, seeds: int) -> dict[str, Curve]:
    """Plain training is tuned for each budget, and every other method at `UPDATES`."""
    runs, found = Measurements(out / f"{problem}.jsonl", PROBLEMS[problem], seeds), {}
    for method, budgets in BUDGETS[problem].items():
        scores = [
            runs.over_seeds(method, n, *runs.tuned(method, n if method == "plain" else UPDATES))
            for n in budgets
        ]
        accuracy, seconds, auc = (
            [score[name].mean() for score in scores] for name in ("accuracy", "seconds", "auc")
        )
        deviation = [score["accuracy"].std(ddof=1) for score in scores]
        found[method] = Curve(budgets, accuracy, seconds, auc, deviation)
    unit = found["plain"].cost[found["plain"].updates.index(UPDATES)]
    print(f"On {problem}, plain training takes {unit:.1f} s for {UPDATES:,} updates.\n")
    return {
        method: curve._replace(cost=[seconds / unit for seconds in curve.cost])
        for method, curve in found.items()
    }


def compare(problem: str, out: Path, seeds: int) -> None:
    found = curves(problem, out, seeds)
    plain, longest = found["plain"], max(found["plain"].updates)
    rows = [["method", "accuracy", "deviation", "cost", "speed-up in updates"]]
    rows[0] += ["longest run", "its accuracy", "its cost"]
    for method, curve in found.items():
        at = curve.updates.index(UPDATES)
        level = curve.accuracy[at]
        needed = np.exp(np.interp(level, plain.accuracy, np.log(plain.updates)))
        bound = "over " * bool(level > max(plain.accuracy)) + "at most " * bool(
            level < plain.accuracy[0]
        )
        cells = f"{level:.1f}", f"{curve.deviation[at]:.1f}", f"{curve.cost[at]:.1f}"
        last = f"{curve.updates[-1]:,}", f"{curve.accuracy[-1]:.1f}", f"{curve.cost[-1]:.1f}"
        rows.append([method, *cells, f"{bound}{min(needed, longest) / UPDATES:.1f}"])
        rows[-1] += last if curve.updates[-1] > UPDATES else [""] * 3
    show(f"{problem}: {UPDATES:,} updates, the mean of {seeds} seeds", rows)
    if not np.isnan(auc := found["teacher"].auc[-1]):
        print(f"The teacher's report finds the wrong labels with an AUC of {auc:.3f}.\n")


def harm_gaps(cell: harm.Cell, out: Path, seeds: int) -> np.ndarray:
    """The teacher's test accuracy less plain training's, for each seed."""
    file = out / "harm" / f"{'-'.join(map(str, cell))}.jsonl"
    problem = partial(harm.problem_of, cell, fashion())
    runs = Measurements(file, problem, seeds, cell.optimizer, HARM_TUNING_SEED)
    updates = cell.updates(runs.problem())
    lr, setting = runs.tuned("plain", updates)
    plain = runs.over_seeds("plain", updates, lr, setting)["accuracy"]
    return runs.over_seeds("teacher", updates, lr, None)["accuracy"] - plain


def mean_and_error(gaps: np.ndarray) -> tuple[float, float]:
    return gaps.mean(), gaps.std(ddof=1) / len(gaps) ** 0.5


def harm_grid(out: Path, seeds: int) -> None:
    gaps = {cell: harm_gaps(cell, out, seeds) for cell in harm.cells()}
    groups = defaultdict(list)
    for cell, gap in gaps.items():
        groups[cell.rows, cell.passes, cell.labels].append(gap.mean())
    rows = [["rows", "passes", *harm.LABELS]]
    for size in harm.SIZES:
        cells = (groups[*size, labels] for labels in harm.LABELS)
        spans = (
            f"{min(c):+.1f} to {max(c):+.1f}" if c[1:] else f"{c[0]:+.1f}" if c else ""
            for c in cells
        )
        rows.append([f"{size[0]:,}", str(size[1]), *spans])
    show(f"Test accuracy less plain training's, in {len(gaps)} settings", rows)
    # Among so many settings some are behind by chance, so those are run again on fresh seeds.
    rows, fresh = (
        [[*harm.Cell._fields, "gap", f"on {RETRIALS} more seeds"]],
        max(seeds, HARM_TUNING_SEED + 1),
    )
    for cell, gap in gaps.items():
        mean, error = mean_and_error(gap)
        if mean + 2 * error < -0.5:
            again = mean_and_error(harm_gaps(cell, out, fresh + RETRIALS)[fresh:])
            rows.append(
                [*map(str, cell), *(f"{m:+.1f} ± {e:.1f}" for m, e in ((mean, error), again))]
            )
    show("More than 0.5 points behind, by over two standard errors", rows)


def step_seconds(rows: int) -> float:
    """Of the loader alone, with a linear model of 100 classes, over one pass or 2,000 steps."""
    data = TensorDataset(torch.randn(rows, 4), torch.arange(rows) % 100)
    loader = TeacherLoader(torch.nn.Linear(4, 100), data, max(rows // 128, UPDATES), plain_steps=0)
    seconds = timed(lambda: sum(1 for _ in loader))[0]
    loader.report()
    return seconds / len(loader)


def scale() -> None:
    rows = [["rows", "a step", "memory added"]]
    for size in (10_000, 1_000_000):
        seconds, memory = with_peak_memory(step_seconds, size)
        rows.append([f"{size:,}", f"{1000 * seconds:.1f} ms", f"{memory:.0f} MB"])
    show("The loader's own cost, with 100 classes", rows)


if __name__ == "__main__":
    sections = [*BUDGETS, "harm", "scale", "picture"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=sections)
    parser.add_argument("--out", type=Path, default=Path("results/networks"))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # its first use imports much, which no method should pay for
    for section in arguments.sections:
        if section == "harm":
            harm_grid(arguments.out, arguments.seeds)
        elif section == "scale":
            scale()
        elif section == "picture":
            found = {
                name: curves(name, arguments.out, arguments.seeds) for name in ("noisy", "clean")
            }
            draw(found).savefig(arguments.out / "networks.png")
        else:
            compare(section, arguments.out, arguments.seeds)
