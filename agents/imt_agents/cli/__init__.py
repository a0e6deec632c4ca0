"""The `imt-gym` command. Each subcommand imports what it needs only when it runs."""

import io
import sys
from collections.abc import Callable, Sequence

import tyro

from imt_agents.cli import commands, experiments, results
from imt_gym import TeachingError

COMMANDS: dict[str, Callable[..., None]] = {
    "train": commands.train,
    "evaluate": commands.evaluate,
    "compare": commands.compare,
    "export": results.export,
    "explain": results.explain,
    "benchmark": experiments.benchmark,
    "sweep": experiments.sweep,
    "reproduce": experiments.reproduce,
    "distil": experiments.distil,
    "gif": commands.gif,
    "list": commands.list_,
}


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):  # on Windows, a pipe cannot carry λ or ‖
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="imt-gym",
            description="Train, score and compare teachers for iterative machine teaching.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (TeachingError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
