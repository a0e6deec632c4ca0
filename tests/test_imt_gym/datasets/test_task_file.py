import dataclasses
import io
import pickle
import zipfile

import numpy as np
import pytest
from support import LINEAR, data, network, small_task

from imt_gym import Task, TeachingError
from imt_gym.datasets.task_file import task_arrays

X, Y = data("logistic")


@pytest.mark.parametrize("kind", [*LINEAR, "mlp", "module"])
def test_a_saved_task_loads_whole(kind):
    task = small_task(kind)
    task.save("task.npz")
    if kind == "module":
        with pytest.raises(TeachingError, match="student=your_model"):
            Task.load("task.npz")
    loaded = Task.load("task.npz", student=network() if kind == "module" else None)
    for name in {field.name for field in dataclasses.fields(Task)} - {"target"} | {"w_star"}:
        if name != "student" or kind != "module":
            np.testing.assert_equal(getattr(loaded, name), getattr(task, name))


def test_a_plain_npz_is_a_task_file():
    np.savez("t.npz", x_train=X, y_train=Y, w0=np.ones(4), lr=np.array([0.3]), horizon=7.0)
    task = Task.load("t.npz")
    assert (task.lr, task.horizon, task.w0.tolist()) == (0.3, 7, [1] * 4)
    np.testing.assert_equal(task.x_train, X)


class Bomb:
    def __reduce__(self):
        return open, ("exploded", "w")


def test_bad_task_files_are_named_and_run_no_code(tmp_path):
    small_task().save("whole.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "whole.npz").read_bytes()[:2000])
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(Bomb()))
    np.savez("objects.npz", x_train=np.array([Bomb()]), y_train=Y)
    np.savez("foreign.npz", weights=X)
    np.savez("misspelt.npz", x_train=X, y_train=Y, wstar=np.ones(4))
    np.savez("newer.npz", **task_arrays(vars(small_task())) | {"format_version": 99})
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("x_train.npy", header.getvalue())
    causes = {
        "absent": "no task file",
        "cut": "cannot be read",
        "pickle": "cannot be read",
        "objects": "cannot be read",
        "foreign": "x_train",
        "misspelt": "Did you mean 'w_star'",
        "newer": "Upgrade imt-gym",
        "huge": "limit",
    }
    for name, cause in causes.items():
        with pytest.raises(TeachingError, match=cause):
            Task.load(f"{name}.npz")
    assert not (tmp_path / "exploded").exists()
