"""An episode as a GIF, with several teachers side by side."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from imt_agents.entrants import enter_all
from imt_agents.importing import beside
from imt_agents.playing import take_turn
from imt_agents.runs.identity import Classes
from imt_agents.seeds import Purpose, first_seed, seeded
from imt_gym.arrays import Array, to_numpy
from imt_gym.errors import check_count
from imt_gym.files import check_outputs, write_output
from imt_gym.render import Renderer


def animate(
    teachers: list[Any],
    path: str | os.PathLike[str],
    env_id: str | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    *,
    agent: Classes = None,
    frames: int = 40,
) -> None:
    """Each teacher, as `evaluate` takes it, teaches the same episode."""
    check_count("frames", frames, 2, 1000)
    check_outputs([Path(path)])
    films = []
    for name, teacher, course in enter_all(teachers, env_id, env_kwargs, seed, agent):
        students, renderer = course.episodes(1), Renderer(name)
        students.reset(first_seed(Purpose.EVALUATION, seed))
        shown = set(np.linspace(0, course.lesson.steps, frames).round().tolist())
        trail: list[Array] = []
        film = [renderer.frame(students, 0, trail)]
        with seeded(seed), beside(teacher):
            for step in range(1, course.lesson.steps + 1):
                trail.append(to_numpy(students.sq_distance()))
                take_turn(teacher, students)
                if step in shown:
                    film.append(renderer.frame(students, 0, trail))
        films.append(film)
    images = [Image.fromarray(np.hstack(row)) for row in zip(*films, strict=True)]
    # One palette for every frame keeps the file small.
    palette = images[-1].quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    with write_output(path) as file:
        durations = [120] * len(rest) + [2500]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
