"""The thesis's figures, redone. docs/thesis.md compares the findings."""

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.plots import curves_figure, save_figure
from imt_agents.evaluation.result import Result
from imt_agents.evaluation.scoring import evaluate
from imt_agents.experiments.tables import write_text
from imt_agents.runs.folder import json_text
from imt_agents.teachers.greedy.teacher import Greedy
from imt_gym import TeachingError
from imt_gym.env.render import Plane
from imt_gym.errors import check_choice
from imt_gym.files import check_outputs

SEEDS = 10
FREE = {"constraint": "none"}


class Experiments:
    """Each figure is a method. Teachers that several figures share are run once."""

    def __init__(self, moons: Any) -> None:
        self.moons = moons
        self.results: dict[str, Result] = {}
        self.scores: dict[str, dict[str, dict[str, float]]] = {}

    def run(self, agent: Any, capability: str, task: Any, **options: Any) -> Result:
        key = repr((agent, capability, task, options))
        if key not in self.results:
            env_id = f"IMT/{capability}-v0"
            self.results[key] = evaluate(agent, env_id, SEEDS, env_kwargs={"task": task, **options})
        return self.results[key]

    def plot(self, title: str, results: dict[str, Result]) -> Figure:
        self.scores[title] = {name: result.summary() for name, result in results.items()}
        return curves_figure(results, title)

    def baselines(self, task: Any) -> dict[str, Result]:
        imt = self.run("greedy", "Select", task, candidates="all")
        return {"SGD": self.run("sgd", "Label", task), "IMT": imt}

    def capabilities(self, title: str, task: Any, **options: Any) -> Figure:
        kinds = {"LAST": "LabelSynthesis", "DHT": "InputSynthesis", "Joint": "JointSynthesis"}
        made = {name: self.run("greedy", kind, task, **options) for name, kind in kinds.items()}
        return self.plot(title, self.baselines(task) | made)

    def label_map(self) -> Figure:
        """The unconstrained label that LAST would give each training input, at the start."""
        setup = EnvSetup("IMT/LabelSynthesis-v0", {"task": self.moons, **FREE, "features": ()})
        task = setup.tasks[0]
        if task.student.kind != "logistic" or task.x_train.shape[1] != 2:
            raise TeachingError("Figure 2.6 needs a logistic task with two features.")
        episodes, plane = setup.episodes(2000), Plane(task)
        episodes.reset(0)
        episodes.step(Greedy(setup.spec).act(episodes.observe(), episodes.view()))
        x, y = (part[:, 0] for part in episodes.last_batch()[:2])
        figure = Figure(figsize=(6.4, 4.2), dpi=110, layout="constrained")
        axes, size = figure.subplots(), np.abs(y).max()
        dots = axes.scatter(x[:, 0], x[:, 1], c=y, cmap="coolwarm", vmin=-size, vmax=size, s=14)
        lines = {"student": (task.w0, "-"), "target": (task.w_star, "--")}
        for name, (w, style) in (lines | {"equal logits": (task.w0 - task.w_star, ":")}).items():
            logits = plane.outputs(task, w, *plane.grid)[0]
            axes.contour(*plane.grid, logits, [0], colors="k", linestyles=style)
            axes.plot([], [], "k", ls=style, label=name)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        axes.set_title("Figure 2.6: LAST's unconstrained labels at the first step")
        figure.colorbar(dots, label="synthesised label")
        return figure

    def least_squares(self) -> Figure:
        made = {
            "LAST": self.run("greedy", "LabelSynthesis", "Diabetes", **FREE),
            "IMT + LAST": self.run("imt_last", "JointSynthesis", "Diabetes", **FREE),
        }
        title = "Least squares (after Liu et al. 2021), on Diabetes"
        return self.plot(title, self.baselines("Diabetes") | made)

    def trained(self, agent: str, capability: str, **options: Any) -> Any:
        from imt_agents.training.training import train

        with tempfile.TemporaryDirectory() as folder:
            options["task"] = self.moons
            return train(agent, f"IMT/{capability}-v0", folder, 0, options, episodes=0)

    def parameterised_last(self) -> Figure:
        results = self.baselines(self.moons)
        results["greedy LAST"] = self.run("greedy", "LabelSynthesis", self.moons)
        for name, agent, capability in (
            ("LAST by unrolling", "unrolled", "LabelSynthesis"),
            ("LAST by policy gradient", "reinforce", "Label"),
        ):
            results[name] = evaluate(self.trained(agent, capability), episodes=SEEDS)
        return self.plot("Parameterised LAST (after Liu et al. 2021), with soft labels", results)

    def rescalers(self) -> Figure:
        def run(agent: str, **settings: Any) -> Result:
            options = {"task": self.moons, **FREE}
            return evaluate(agent, "IMT/LabelSynthesis-v0", SEEDS, env_kwargs=options, **settings)

        results = {name: run(name) for name in ("proportional", "armijo")}
        results["proportional, sharp"] = run("proportional", sharp=True)
        title = "LAST as a rescaler of the gradient, on half-moon"
        return self.plot(title, {"SGD": self.run("sgd", "Label", self.moons)} | results)

    @cached_property
    def learned(self) -> dict[str, Result]:
        """Both recipes, trained from w0 and from random starts, and all scored from w0."""
        results = {}
        for recipe, agent in (("thesis's recipe", "unrolled_thesis"), ("ours", "unrolled")):
            for starts, init in (("w0", "fixed"), ("random starts", "random")):
                teacher = self.trained(agent, "InputSynthesis", init=init, **FREE)
                result = evaluate(teacher, episodes=SEEDS, env_kwargs={"init": "fixed"})
                results[f"{recipe}, trained on {starts}"] = result
        return results

    def parameterised(self) -> Figure:
        greedy = {"greedy DHT": self.run("greedy", "InputSynthesis", self.moons, **FREE)}
        learned = {name: result for name, result in self.learned.items() if name.endswith("w0")}
        title = "Figure 3.1: parameterised DHT on half-moon"
        return self.plot(title, self.baselines(self.moons) | greedy | learned)


FIGURES: dict[str, Callable[[Experiments], Figure]] = {
    "2.2": lambda e: e.capabilities("Figure 2.2: unconstrained, half-moon", e.moons, **FREE),
    "2.3": lambda e: e.capabilities("Figure 2.3: constrained, half-moon", e.moons),
    "2.4": lambda e: e.capabilities("Figure 2.4: unconstrained, MNIST", "Mnist35", **FREE),
    "2.5": lambda e: e.capabilities("Figure 2.5: constrained, MNIST", "Mnist35"),
    "2.6": Experiments.label_map,
    "least-squares": Experiments.least_squares,
    "parameterised-last": Experiments.parameterised_last,
    "rescalers": Experiments.rescalers,
    "3.1": Experiments.parameterised,
    "3.2": lambda e: e.plot(
        "Figure 3.2: the starts seen in training; all scored from w0", e.learned
    ),
}


def reproduce(
    out: str | os.PathLike[str],
    figures: Sequence[str] = (),
    task: Any = "Moons",
    on_figure: Callable[[Path], None] | None = None,
) -> dict[str, dict[str, dict[str, float]]]:
    """Write the figures (by default all) and scores.json to `out`. `task` replaces Moons."""
    for name in figures:
        check_choice("figure", name, FIGURES)
    paths = {name: Path(out) / f"figure-{name}.png" for name in figures or FIGURES}
    check_outputs([*paths.values(), Path(out) / "scores.json"])
    experiments = Experiments(task)
    for name, path in paths.items():
        save_figure(FIGURES[name](experiments), path)
        if on_figure:
            on_figure(path)
    write_text(Path(out) / "scores.json", json_text(experiments.scores))
    return experiments.scores
