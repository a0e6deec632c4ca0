"""`train`: from an agent's name to a run folder and the best teacher found."""

import itertools
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import torch  # noqa: F401  (loaded, so that it is seeded and kept to one thread)

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.comparison import against_baselines
from imt_agents.evaluation.estimates import announce, seconds_per_step
from imt_agents.evaluation.plots import curves_figure, save_figure
from imt_agents.evaluation.resolving import DEFAULT_ENV, resolve_teacher
from imt_agents.evaluation.rollouts import default_episodes, episode_count
from imt_agents.make_env import MakeEnv
from imt_agents.protocol import Learner, Saveable
from imt_agents.runs.folder import RunFolder, as_json, json_text, locked, write_json
from imt_agents.seeds import seeded
from imt_agents.teachers.building import BuiltTeacher, make_teacher
from imt_agents.teachers.code import described
from imt_agents.teachers.importing import beside
from imt_agents.teachers.origin import BuiltinTeacher, Origin, remember
from imt_agents.teachers.registry import TEACHERS, agent_name, as_agent, source_file
from imt_agents.threads import one_torch_thread
from imt_agents.training.logger import TensorBoardLogger
from imt_agents.training.monitor import (
    EVALUATIONS,
    BudgetSpent,
    Hooks,
    Monitor,
    OnCheckpoint,
    OnProgress,
)
from imt_agents.training.resuming import resumed
from imt_gym import TeachingError
from imt_gym.errors import check_count
from imt_gym.files import write_output

DEFAULT_AGENT, DEFAULT_STEPS = "reinforce", 1_000_000


@one_torch_thread()
def train(
    agent: str | type | None = None,
    env_id: str | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    env_kwargs: dict[str, Any] | None = None,
    *,
    steps: int | None = None,
    resume: bool = False,
    episodes: int | None = None,
    on_progress: OnProgress | None = None,
    on_checkpoint: OnCheckpoint | None = None,
    enforce_steps: bool = False,
    **settings: Any,
) -> Any:
    """Train a teacher, and return its best checkpoint.

    Args:
        agent: A built-in name, "file.py:Class" or a class. By default "reinforce".
        env_id: By default "IMT/Label-Moons-v0".
        out: The run folder. By default a new one under runs/.
        seed: By default 0.
        env_kwargs: Options of the environment.
        steps: The budget in environment steps. By default the agent's own.
        resume: Continue the run in `out`, and take whatever is left out from there.
        episodes: How many unseen episodes it is scored on at the end; 0 for none.
        on_progress: Called with the steps done and in all, the latest scores and the run folder.
        on_checkpoint: Called with the steps taken and the teacher, each time that it is scored.
        enforce_steps: Stop a learner at `steps`, even within an update.
        settings: The agent's own.
    """
    agent = agent and as_agent(agent)
    if resume:
        if out is None:
            raise TeachingError("Name the run to resume: --out DIR (out=...).")
        agent, setup, settings, steps = resumed(
            RunFolder(out), agent, env_id, seed, env_kwargs or {}, settings, steps
        )
    else:
        agent, setup = (
            agent or DEFAULT_AGENT,
            EnvSetup(env_id or DEFAULT_ENV, env_kwargs, seed or 0),
        )

    if episodes != 0:
        episode_count(setup, episodes)
    with seeded(setup.seed):
        built = make_teacher(agent, setup, settings, stored=resume)
        config = _config(agent_name(agent), built, steps)
        run = RunFolder(new_folder(config["agent"], setup.title) if out is None else out)
        remember(built.teacher, Origin(built.setup, built.settings, run.path))
        if not resume:
            run.create(config, built.setup)
        with locked(run.path), beside(built.teacher):
            write_json(run.path / "config.json", run.config() | {"steps": config["steps"]})
            try:
                _run(run, built, config, episodes, Hooks(on_progress, on_checkpoint), enforce_steps)
            except Exception as error:
                progress = run.progress()
                if not (resume or isinstance(error, OSError) or (progress and progress.last)):
                    run.discard()
                raise
    return built.teacher


def new_folder(agent: str, title: str) -> Path:
    """Claim runs/<environment>-<agent>-<n> for the first n that is free."""
    stem = f"{title.split()[0].rpartition('/')[2].removesuffix('-v0')}-{agent.rpartition(':')[2]}"
    for number in itertools.count(1):
        folder = Path("runs") / f"{stem}-{number}"
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def _run(
    run: RunFolder,
    built: BuiltTeacher,
    config: dict[str, Any],
    episodes: int | None,
    hooks: Hooks,
    enforce_steps: bool,
) -> None:
    teacher, setup, total = built.teacher, built.setup, config["steps"]
    progress = run.progress()
    if progress is not None and isinstance(teacher, Saveable):
        run.restore(teacher, "last")
    if episodes != 0 or progress is None or progress.last < total:
        run.withdraw_result()
    with closing(TensorBoardLogger(run.path, progress.last if progress else -1)) as logger:
        logger.describe(config)
        _announce(built, total - (progress.last if progress else 0), episodes)
        monitor = Monitor(teacher, setup, run, logger, total, hooks, enforce_steps)
        if progress is None:
            monitor.evaluate(picture=not total)
        if isinstance(teacher, Learner) and monitor.step < total:
            with suppress(BudgetSpent):
                make_env = MakeEnv(setup, monitor.step, monitor.count)
                teacher.learn(make_env, total - monitor.step, monitor)
            monitor.finish()
        if isinstance(teacher, Saveable):
            run.restore(teacher, "best")
        if episodes == 0:
            return
        name = config["agent"].rpartition(":")[2]
        candidate = resolve_teacher(teacher, None, None, setup.seed)
        comparison = against_baselines([candidate._replace(name=name)], episodes, announced=False)
    save_figure(curves_figure(comparison.results, setup.title), run.path / "curves.png")
    with write_output(run.path / "result.json") as file:
        file.write(json_text(comparison.as_json() | {"steps_trained": monitor.step}).encode())


def _announce(built: BuiltTeacher, steps: int, episodes: int | None) -> None:
    teacher, setup, settings = built
    scored = episode_count(setup, episodes) if episodes != 0 else 0
    each = seconds_per_step(
        teacher, setup, settings.get("students", 1) if isinstance(teacher, BuiltinTeacher) else 8
    )
    # Checkpoints and the baselines are scored too.
    episodes_in_all = (EVALUATIONS * bool(steps) + 3) * default_episodes(setup) // 4 + 7 * scored
    seconds = 1.3 * each * (steps + episodes_in_all * setup.lesson.steps)
    announce("This run", seconds, "Fewer steps or episodes would shorten it.")


def _config(name: str, built: BuiltTeacher, steps: int | None) -> dict[str, Any]:
    teacher, setup, settings = built
    if not isinstance(teacher, Learner):
        steps = 0
    elif steps is None:
        steps = getattr(teacher, "default_steps", DEFAULT_STEPS)
    check_count("steps", steps, 0, 10**15)
    options = {key: value for key, value in vars(setup.config).items() if value is not None}
    options |= options.pop("capability_options")
    options["features"] = setup.lesson.features
    config: dict[str, Any] = {
        "agent": name,
        "settings": described(settings),
        "env": setup.env_id,
        "options": options,
    }
    if name not in TEACHERS:
        config["agent_file"] = str(source_file(type(teacher)) or "")
    as_json(config)  # refuses what a run folder cannot hold
    return config | {"seed": setup.seed, "steps": steps}
