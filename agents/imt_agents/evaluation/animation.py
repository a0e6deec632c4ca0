"""An episode as a GIF, with several teachers side by side."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from imt_agents.evaluation.resolving import TeacherLike, resolve_teachers
from imt_agents.evaluation.tuning import setup_for
from imt_agents.protocol import next_actions
from imt_agents.runs.identity import Classes
from imt_agents.seeds import Purpose, first_seed, seeded
from imt_agents.teachers.importing import beside
from imt_gym.arrays import to_numpy
from imt_gym.env.render import Renderer
from imt_gym.errors import check_count
from imt_gym.files import check_outputs, write_output


def animate(
    teachers: Sequence[TeacherLike],
    path: str | os.PathLike[str],
    env_id: str | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    *,
    agent: Classes = None,
    frames: int = 40,
) -> None:
    """Film one episode, with the teachers side by side.

    Args:
        teachers: Each as `evaluate` takes it.
        path: The GIF to write.
        env_id: By default a trained teacher's own, or else "IMT/Label-Moons-v0".
        seed: Chooses the episodes.
        env_kwargs: Options of the environment.
        agent: For run folders of teachers of your own, their classes.
        frames: How many moments to show.
    """
    check_count("frames", frames, 2, 1000)
    check_outputs([Path(path)])
    films = []
    for name, teacher, setup in resolve_teachers(teachers, env_id, env_kwargs, seed, agent):
        episodes, renderer = setup_for(teacher, setup).episodes(1), Renderer(name)
        episodes.reset(first_seed(Purpose.EVALUATION, seed))
        shown = set(np.linspace(0, setup.lesson.steps, frames).round().tolist())
        trail: list[np.ndarray] = []
        film = [renderer.frame(episodes, 0, trail)]
        with seeded(seed), beside(teacher):
            for step in range(1, setup.lesson.steps + 1):
                trail.append(to_numpy(episodes.sq_distance()))
                episodes.step(next_actions(teacher, episodes))
                if step in shown:
                    film.append(renderer.frame(episodes, 0, trail))
        films.append(film)
    images = [Image.fromarray(np.hstack(row)) for row in zip(*films, strict=True)]
    # One palette for every frame keeps the file small.
    palette = images[-1].quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    with write_output(path) as file:
        durations = [120] * len(rest) + [2500]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
