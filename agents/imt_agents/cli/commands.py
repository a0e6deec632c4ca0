"""The subcommands. Their docstrings are their help."""

import json as json_module
import shlex
from pathlib import Path
from typing import Any

from imt_agents.cli.arguments import (
    Classes,
    Count,
    Environment,
    Name,
    Pairs,
    Place,
    Scoring,
    parse,
    say,
)
from imt_agents.experiments.suite import SUITE
from imt_agents.ready import READY, command
from imt_agents.teachers.registry import TEACHERS
from imt_gym import ENVIRONMENTS, TeachingError
from imt_gym.capabilities import CAPABILITIES
from imt_gym.errors import parameters
from imt_gym.registry import PAIRS


def train(
    where: Environment,
    agent: Name = None,
    seed: Count = None,
    out: Place = None,
    resume: bool = False,
    steps: Count = None,
    set: Pairs = [],  # noqa: B006
    episodes: Count = None,
    json: bool = False,
) -> None:
    """Train a teacher, then score it against SGD, greedy and the best constant action.

    Args:
        agent: A name from `imt-gym list`, or file.py:Class. By default reinforce.
        seed: By default 0.
        out: The run folder. By default a new one under runs/.
        resume: Continue the run in --out from its last checkpoint.
        steps: The budget in environment steps, rounded up to whole updates. By default the
            agent's own.
        set: The agent's settings, as in --set gamma=0.99 learning_rate=0.01.
        episodes: How many unseen episodes to score on. By default 200; fewer for a network.
        json: Print the scores as JSON in place of the table.
    """
    from imt_agents.cli.display import show_scores, training_bar
    from imt_agents.teachers.origin import origin_of
    from imt_agents.training.training import train as run_training

    settings, env_kwargs = _settings(set, run_training), where.env_kwargs()
    with training_bar() as bar:
        try:
            teacher = run_training(
                agent,
                where.env,
                out,
                seed,
                env_kwargs,
                steps=steps,
                resume=resume,
                episodes=episodes,
                on_progress=bar.update,
                **settings,
            )
        except KeyboardInterrupt, OSError:
            if bar.folder:
                own = [] if agent is None or agent in TEACHERS else ["--agent", agent]
                words = shlex.join(["--resume", "--out", str(bar.folder), *own])
                say(f"To go on from the last checkpoint: imt-gym train {words}")
            raise
    folder = origin.folder if (origin := origin_of(teacher)) else Path()
    if episodes != 0:
        scores = json_module.loads((folder / "result.json").read_bytes())
        show_scores(scores | {"run": str(folder)}, json)
        say(f"Steps: {scores['steps_trained']:,}\nPlot:  {folder / 'curves.png'}")
    if hasattr(teacher, "learn") and not hasattr(teacher, "save"):
        say("The teacher has no save and load, so the folder holds no weights.")
    say(f"Run:   {folder}\nWatch: tensorboard --logdir {folder.parent}")


def evaluate(teacher: str, /, where: Environment, how: Scoring) -> None:
    """Score one teacher against SGD, greedy and the best constant action.

    Args:
        teacher: A run folder, a name from `imt-gym list`, or file.py:Class.
    """
    compare([teacher], where, how)


def compare(teachers: list[str], /, where: Environment, how: Scoring) -> None:
    """Score several teachers, and the baselines, on the same episodes.

    Args:
        teachers: Run folders, names from `imt-gym list`, or file.py:Class.
    """
    from imt_agents.cli.display import show_scores
    from imt_agents.evaluation import comparison

    if how.plot is not None:
        from imt_agents.evaluation.plots import check_plot, curves_figure, save_figure

        check_plot(how.plot, how.panels)
    settings = _settings(how.set, comparison.compare)
    compared = comparison.compare(
        teachers, where.env, how.episodes, how.seed, where.env_kwargs(), agent=how.agent, **settings
    )
    show_scores(compared.as_json(), how.json)
    if how.plot is not None:
        save_figure(curves_figure(compared.results, compared.title, how.panels or None), how.plot)


def gif(
    teachers: list[str],
    /,
    where: Environment,
    agent: Classes = [],  # noqa: B006
    seed: int = 0,
    frames: int = 40,
    out: Path = Path("episode.gif"),
) -> None:
    """Film one episode, with the teachers side by side. It takes evaluate's teachers and options.

    Args:
        frames: How many moments to show.
        out: The file to write.
    """
    from imt_agents.evaluation.animation import animate

    animate(teachers, out, where.env, seed, where.env_kwargs(), agent=agent, frames=frames)
    print(out)


def list_(json: bool = False) -> None:
    """List the environments and the agents.

    Args:
        json: Print every id and name as JSON.
    """
    summaries = {name: entry.summary for name, entry in TEACHERS.items()}
    ready = {name: command(name) for name in READY}
    if json:
        print(
            json_module.dumps(
                {"environments": list(ENVIRONMENTS), "agents": summaries, "ready": ready}, indent=2
            )
        )
        return
    print("Environments. With a task of your own, use IMT/<Capability>-v0 and --task.")
    for capability in CAPABILITIES:
        tasks = [task for task, (capabilities, _) in PAIRS.items() if capability in capabilities]
        others = f"also {', '.join(tasks[1:])}" if tasks[1:] else ""
        print(f"  IMT/{capability}-{tasks[0]}-v0".ljust(32), others)
    print("\nAgents. One of your own is file.py:Class or module:Class.")
    for name, summary in summaries.items():
        print(f"  {name:<19}{summary}")
    print(f"\nBenchmark problems: {', '.join(SUITE)}.")
    print("\nReady teachers, each with the command that trained it.")
    for name, made_by in ready.items():
        print(f"  {name:<19}{made_by}")


def _settings(pairs: list[list[str]], function: Any) -> dict[str, Any]:
    settings = parse(pairs)
    for name in settings.keys() & parameters(function).keys():
        raise TeachingError(f"{name} is not a setting of the agent. Give it as --{name}.")
    return settings
