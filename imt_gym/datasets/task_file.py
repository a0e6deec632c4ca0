"""Task files: `.npz` archives of plain arrays, read without unpickling."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from imt_gym.arrays import is_sparse, read_only
from imt_gym.datasets.checks import MAX_VALUES, as_finite, as_weights
from imt_gym.datasets.prepare import sound_target, task_fields
from imt_gym.datasets.source import Source
from imt_gym.datasets.splits import Scaler, sample_of
from imt_gym.datasets.target import Target
from imt_gym.errors import TeachingError, check_choice
from imt_gym.students import STUDENTS, Mlp, as_model, make_student
from imt_gym.torch_modes import outside_callers_modes

FORMAT_VERSION = 2
DATA = ("x_train", "y_train", "x_test", "y_test", "x_val", "y_val", "w0")
INPUTS = ("x_train", "x_test", "x_val")
NUMBERS = ("lr", "horizon", "l2", "init_std", "batch_size")


def task_arrays(task: Mapping[str, Any]) -> dict[str, Any]:
    """Everything that a task file holds, from a task's fields."""
    student = task["student"]
    about = {
        "student": student.kind,
        "bias": getattr(student, "bias", True),
        "hidden": getattr(student, "hidden", None),
        "classes": task["classes"],
        "notes": task["notes"],
        "source": task["source"].described(),
    }
    fields = {name: task[name] for name in (*DATA, *NUMBERS, "held_out")}
    fields |= {"train_rows": task["source"].train_rows, "test_rows": task["source"].test_rows}
    if is_sparse(task["x_train"]):
        from imt_gym.datasets.sparse import to_arrays

        for name in INPUTS:
            fields |= to_arrays(name, fields.pop(name))
    target = task["target"]
    # A w* that nobody has read is left out, if it can be fitted later from what is saved.
    if target.known or not target.is_fitted_from(
        *(task[n] for n in ("x_train", "y_train", "w0", "l2"))
    ):
        fields |= dict(zip(("w_star", "target_buffers"), target.weights(), strict=True))
    if target.in_outputs:
        fields["target_outputs"] = target.outputs(task["x_train"])
    if student.kind == "module":
        fields["fixed_state"] = student.model.fixed_state()
    fields = {name: value for name, value in fields.items() if value is not None}
    described = {"format_version": FORMAT_VERSION, "about": json.dumps(about)}
    return {**fields, **task["scaler"]._asdict(), **described}


@outside_callers_modes
def read_task[T](path: str | PathLike[str], student: Any, build: Callable[..., T]) -> T:
    """`build`, called with the fields of the file's task."""
    arrays: Any = read_arrays(path)
    try:
        numbers = {name: _number(name, arrays.pop(name)) for name in NUMBERS if name in arrays}
        if "format_version" in arrays:
            return build(**_saved_task(arrays, student, numbers["l2"]), **numbers)
        for name in arrays:  # a misspelt w_star must not be quietly refitted
            check_choice("array", name, (*DATA, "w_star", *NUMBERS))
        x, y = arrays.pop("x_train"), arrays.pop("y_train")
        tests = arrays.pop("x_test", None), arrays.pop("y_test", None)
        return build(**task_fields(x, y, *tests, arrays | numbers | {"student": student}))
    except KeyError as error:
        raise TeachingError(f"{path} is not a task file: it lacks {error}.") from error
    except (TypeError, ValueError) as error:
        raise TeachingError(f"{path}: {error}") from error


def _saved_task(arrays: dict[str, np.ndarray], student: Any, l2: float) -> dict[str, Any]:
    version = _number("format_version", arrays["format_version"])
    if version > FORMAT_VERSION:
        raise TeachingError(
            f"it has format version {version}, and this imt-gym reads up to {FORMAT_VERSION}. "
            "Upgrade imt-gym."
        )
    about = json.loads(str(arrays["about"]))
    if student is None and about["student"] not in STUDENTS:
        raise TeachingError(
            "its student is your own code, which a task file does not hold. "
            "Load it with Task.load(path, student=your_model) and pass that task."
        )
    features, classes = len(arrays["x_mean"]), tuple(about["classes"])
    given = (
        as_model(student, sample_of(arrays["x_train"])) if student is not None else about["student"]
    )
    if "fixed_state" in arrays and hasattr(given, "signature"):
        given.set_fixed_state(arrays["fixed_state"])
    model = make_student(given, features, len(classes), about["bias"])
    if isinstance(model, Mlp) and student is None:
        model = Mlp(features, model.loss, about["hidden"])
    if "x_train_indptr" in arrays:
        from imt_gym.datasets.sparse import from_arrays, sparse_student

        model = sparse_student(model)
        arrays |= {name: from_arrays(name, arrays, features) for name in INPUTS}
    y_mean, y_scale = float(arrays["y_mean"]), float(arrays["y_scale"])
    scaler = Scaler(arrays["x_mean"], arrays["x_scale"], y_mean, y_scale)
    made = {"student": model, "scaler": scaler, "classes": classes, "notes": tuple(about["notes"])}
    made["source"] = Source.read(about["source"], arrays) if "source" in about else _lost(about)
    x, y = arrays["x_train"], arrays["y_train"]
    target = made["target"] = Target(fit=partial(sound_target, model, x, y, arrays["w0"], l2))
    if "w_star" in arrays:
        w_star = read_only(as_weights("w_star", arrays["w_star"], model.size))
        target.known = w_star, arrays.get("target_buffers")
    if "target_outputs" in arrays:
        if arrays["target_outputs"].shape != (len(x), model.loss.outputs):
            raise TeachingError("its target_outputs do not fit x_train.")
        target.seen = x, as_finite("target_outputs", arrays["target_outputs"])
    return {name: arrays[name] for name in (*DATA, "held_out")} | made


def _lost(about: dict[str, Any]) -> Source:
    """Format 1 kept no source. Only its notes say whether the rows were split off a table."""
    split = any("rows for training" in note for note in about["notes"])
    return Source(lost=("column names", *["row numbers"] * split))


def read_arrays(path: str | PathLike[str], what: str = "task") -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_declared_size(archive)
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except FileNotFoundError:
        raise TeachingError(f"There is no {what} file at {path}.") from None
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise TeachingError(
            f"{path} cannot be read as a {what} file ({error}). It must be a whole .npz of plain "
            f"arrays{', with x_train and y_train' * (what == 'task')}."
        ) from error


def _check_declared_size(archive: zipfile.ZipFile) -> None:
    """Refuse from the headers alone, before NumPy allocates what they declare."""
    total = 0
    for name in archive.namelist():
        with archive.open(name) as member:
            old = np.lib.format.read_magic(member) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            shape, _, dtype = read(member)
        total += math.prod(shape) * max(1, dtype.itemsize // 8)
    if total > 2 * MAX_VALUES:
        raise ValueError(f"it declares {total:,} values, and the limit is {2 * MAX_VALUES:,}")


def _number(name: str, array: np.ndarray) -> Any:
    if array.size != 1 or array.dtype.kind not in "iuf":
        raise TeachingError(f"{name} must be a single number.")
    value = array.item()
    return int(value) if name in ("horizon", "batch_size") and value % 1 == 0 else value
