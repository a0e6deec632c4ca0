"""`TeacherLoader` against plain training and its peers. docs/loader-results.md holds the output.

python benchmarks/networks.py [noisy] [clean] [confusable] [weak] [crowd] [harm] [cost] [picture]

It needs Fashion-MNIST, `pip install cleanlab rdata transformers` and Debian's r-cran-mlbench. For
`weak` and `crowd`, give NoisyAG-News's training and test files to --news. Each run is kept under
--out, so a second call goes on from where the first stopped. Delete it to start anew.
"""

import argparse
import itertools
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import show, timed, with_peak_memory
from loops import harm
from loops.measuring import Measurements
from loops.methods import METHODS, cleanlab_flags
from loops.picture import draw
from loops.problems import confusable_letters, corrupted, fashion, news
from loops.training import Problem, Run, trained
from sklearn.metrics import f1_score
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader
from imt_gym.errors import parameters

TEACHER = parameters(TeacherLoader)["teacher"].default
TEACHERS = "ready:replay", "replay_rule"
TUNING_UPDATES = 2500
HARM_TUNING_SEED, RETRIALS, HARM = 3, 10, -0.5
# A peer's 8,800 updates take twice the seconds of a teacher's 4,000, and 4,400 the same.
BUDGETS: dict[str, dict[str, tuple[int, ...]]] = {
    "noisy": {TEACHER: (4000,), "plain": (4400, 8800)}
    | dict.fromkeys(("ELR", "InfoBatch", "weight averaging"), (8800,)),
    "clean": {TEACHER: (4000,), "plain": (4400, 6600)},
    **dict.fromkeys(
        ("confusable", "weak", "crowd"), dict.fromkeys((*TEACHERS, "plain", "ELR"), (2500,))
    ),
}


def scores(name: str, runs: Measurements) -> dict[tuple[str, int], dict[str, Any]]:
    found = {}
    for method, budgets in BUDGETS[name].items():
        lr, setting = runs.tuned(method, min(budgets[0], TUNING_UPDATES))
        for updates in budgets:
            found[method, updates] = runs.over_seeds(method, updates, lr, setting) | {"lr": lr}
    return found


def compare(name: str, runs: Measurements) -> None:
    found = scores(name, runs)
    rows = [["method", "updates", "rate", "accuracy", "seconds", "F1 of `suspicion > 0.5`"]]
    for (method, updates), own in found.items():
        accuracy = f"{own['accuracy'].mean():.2f} ± {own['accuracy'].std(ddof=1):.2f}"
        f1 = "" if np.isnan(own["f1"]).any() else f"{own['f1'].mean():.3f}"
        seconds = f"{own['seconds'].mean():.1f}"
        rows.append([method, f"{updates:,}", f"{own['lr']:g}", accuracy, seconds, f1])
    problem = runs.problem()
    wrong = (problem.train[1] != problem.true_labels).numpy()
    if ("plain", 2500) in found:
        folds = [Run(problem, 2500, found["plain", 2500]["lr"], seed) for seed in range(runs.seeds)]
        flags = [cleanlab_flags(run) for run in folds]
        best = max(np.mean([f1_score(wrong, own[rule]) for own in flags]) for rule in flags[0])
        rows.append(["cleanlab, its best filter", "5 × 2,500", "", "", "", f"{best:.3f}"])
    show(f"{name}: {wrong.mean():.0%} of labels wrong", rows)


def harm_gaps(cell: harm.Cell, out: Path, seeds: range) -> np.ndarray:
    """The teacher's accuracy and balanced accuracy less plain training's: (2, seeds)."""
    file = out / "harm" / f"{'-'.join(map(str, cell))}.jsonl"
    problem = partial(harm.problem_of, cell, fashion())
    runs = Measurements(file, problem, len(seeds), cell.optimizer, HARM_TUNING_SEED)
    updates = cell.updates(runs.problem())
    lr, _ = runs.tuned("plain", updates)
    pairs = [[runs.one(m, updates, lr, None, seed) for m in (TEACHER, "plain")] for seed in seeds]
    return np.array([[a[name] - b[name] for a, b in pairs] for name in ("accuracy", "balanced")])


def harm_grid(out: Path, seeds: int) -> None:
    cells = [*harm.cells(), *harm.more_cells()]
    gaps = {cell: harm_gaps(cell, out, range(seeds)).mean(1) for cell in cells}
    groups = defaultdict(list)
    for cell, gap in gaps.items():
        groups[cell.labels].append(gap)
    rows = [["labels", "settings", "accuracy: mean", "worst", "balanced: mean", "worst"]]
    for labels, own in groups.items():
        figures = np.stack([np.mean(own, 0), np.min(own, 0)], 1).ravel()
        rows.append([labels, str(len(own)), *(f"{figure:+.1f}" for figure in figures)])
    show(f"{TEACHER} less plain training, in points, over {len(gaps)} settings", rows)
    # Among so many settings some are behind by chance, so those are run again on fresh seeds.
    first = max(seeds, HARM_TUNING_SEED + 1)
    behind = [cell for cell, gap in gaps.items() if gap.min() < HARM]
    again = {cell: harm_gaps(cell, out, range(first, first + RETRIALS)).mean(1) for cell in behind}
    rows = [[*harm.Cell._fields, "accuracy", "balanced"]]
    for cell in (cell for cell, gap in again.items() if gap.min() < HARM):
        rows.append([*map(str, cell), *(f"{gap:+.2f}" for gap in again[cell])])
    show(f"Of {len(behind)} that were {HARM} behind, those that stay so on fresh seeds", rows)


def added_seconds(rows: int, classes: int) -> float:
    """What the loader adds to a step, over an epoch that it has planned and the start of one."""
    x, y = torch.randn(rows, 1), torch.arange(rows) % classes
    logits, steps = torch.randn(32, classes, requires_grad=True), rows // 32 + 2000

    def plain() -> None:
        for drawn in torch.randint(rows, (steps, 32)):
            torch.autograd.backward(cross_entropy(logits + x[drawn], y[drawn]))

    def taught() -> None:
        for inputs, labels in itertools.islice(itertools.chain(*[loader] * 9), steps):
            torch.autograd.backward(loader.loss(logits + inputs, labels))

    loader = TeacherLoader(TensorDataset(x, y), drop_last=True)
    return (timed(taught)[0] - timed(plain)[0]) / steps


def cost() -> None:
    rows = [["rows", "classes", "added to a step", "memory added"]]
    for size, classes in ((10_000, 10), (1_000_000, 10), (10_000, 100)):
        seconds, memory = with_peak_memory(added_seconds, size, classes)
        rows.append([f"{size:,}", f"{classes:,}", f"{1000 * seconds:.2f} ms", f"{memory:.0f} MB"])
    show("The loader's own cost, with batches of 32", rows)

    def seconds_of(method: str) -> float:
        run, start = Run(corrupted(fashion()), 1000, 0.003, 0), time.process_time()
        trained(run, lambda model, run: METHODS[method].losses(model, run, None))
        return time.process_time() - start

    ours, theirs = np.min([(seconds_of(TEACHER), seconds_of("plain")) for _ in range(3)], 0)
    print(f"A step on the Fashion network costs {ours / theirs:.2f} times a plain one.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=[*BUDGETS, "harm", "cost", "picture"])
    parser.add_argument("--out", type=Path, default=Path("results/networks"))
    parser.add_argument("--news", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    out, seeds = arguments.out, arguments.seeds
    if not arguments.news and {"weak", "crowd"} & {*arguments.sections}:
        parser.error("weak and crowd need --news")
    problems: dict[str, Callable[[], Problem]] = {
        "noisy": lambda: corrupted(fashion()),
        "clean": fashion,
        "confusable": confusable_letters,
        "weak": partial(news, arguments.news, out, True),
        "crowd": partial(news, arguments.news, out, False),
    }
    runs = {name: Measurements(out / f"{name}.jsonl", own, seeds) for name, own in problems.items()}
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # its first use imports much, which no method should pay for
    for section in arguments.sections:
        if section == "harm":
            harm_grid(out, seeds)
        elif section == "cost":
            cost()
        elif section == "picture":
            points: dict[str, Any] = {"noisy": defaultdict(list), "clean": defaultdict(list)}
            for name, own in points.items():
                for (method, _), found in scores(name, runs[name]).items():
                    own[method].append((found["seconds"].mean(), found["accuracy"].mean()))
            draw(points).savefig(out / "networks.png")
        else:
            compare(section, runs[section])


if __name__ == "__main__":
    main()
