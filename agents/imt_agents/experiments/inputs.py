"""The files on which a job's result depends, so that it runs again when one of them changes."""

import os
import sys
import time
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from imt_agents.teachers.importing import LIBRARY_FOLDERS
from imt_gym.files import checksum

OURS = "imt_gym", "imt_agents"
SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
MONITORING_TOOL = 4
"""One of the two numbers that Python has not set aside for debuggers and profilers."""


class Reads:
    """Watches this process from now on.

    Python reports the files that it opens itself. Libraries such as safetensors, Arrow and SQLite
    open theirs natively, so a file also counts once its name has been passed to a function.
    """

    def __init__(self) -> None:
        self.began = time.time_ns()
        self.opened: set[str] = set()
        self.written: set[str] = set()
        self.named: set[str | bytes | Path] = set()
        sys.addaudithook(self._note_event)
        sys.monitoring.use_tool_id(MONITORING_TOOL, "imt-gym")
        call = sys.monitoring.events.CALL
        sys.monitoring.register_callback(MONITORING_TOOL, call, self._note_call)
        sys.monitoring.set_events(MONITORING_TOOL, call)

    def users_files(self) -> dict[str, str]:
        """Stop watching, and give a checksum of each. One that changed meanwhile matches none."""
        sys.monitoring.free_tool_id(MONITORING_TOOL)
        named = {_absolute(name) for name in self.named if os.path.isfile(name)}  # noqa: PTH113
        files = self.opened | (named - self.written)
        files = {source_from_cache(f) if "__pycache__" in f else f for f in files if _is_file(f)}
        files |= {file for name, file in _modules().items() if name.split(".")[0] not in OURS}
        ours = (str(Path(_modules()[name]).parent) + os.sep for name in OURS)
        others = (*LIBRARY_FOLDERS, *SYSTEM_FOLDERS, *ours)
        paths = [Path(file) for file in files if not file.startswith(others) and _is_file(file)]
        return {str(path): "" if self._has_changed(path) else checksum(path) for path in paths}

    def _has_changed(self, path: Path) -> bool:
        return (
            str(path) not in self.written and self.began < path.stat().st_mtime_ns < time.time_ns()
        )

    def _note_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (self.written if writes else self.opened).add(_absolute(arguments[0]))
        elif event == "subprocess.Popen":
            self.named.update(word for word in arguments[1] if isinstance(word, str | Path))

    def _note_call(self, code: Any, offset: int, function: Any, first: Any) -> Any:
        if not issubclass(type(first), str | bytes | Path):
            return sys.monitoring.DISABLE  # this call is never reported again, and costs nothing
        if isinstance(first, Path) or len(first) < 4096:
            self.named.add(first)
        return None


def libraries() -> dict[str, str]:
    """A checksum of each of our own modules, and of each library's version."""
    files = set()
    for name, file in _modules().items():
        if name.split(".")[0] in OURS or ("." not in name and file.startswith(LIBRARY_FOLDERS)):
            files.add(Path(file))
        if "." not in name:  # a library's folder of metadata is named by its version
            files.update(Path(file).parent.parent.glob(f"{name}-*.dist-info/METADATA"))
    return {str(file): checksum(file) for file in sorted(files) if file.is_file()}


def _modules() -> dict[str, str]:
    files = {n: getattr(m, "__dict__", {}).get("__file__") for n, m in sys.modules.copy().items()}
    return {name: file for name, file in files.items() if file and not name.endswith("main__")}


def _absolute(name: Any) -> str:
    return os.path.abspath(os.fsdecode(name))  # noqa: PTH100  (it must not touch the disk)


def _is_file(name: str) -> bool:
    return Path(name).is_file()
