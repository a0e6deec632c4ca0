"""A taught student, for use outside the environment."""

import json
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from imt_gym import Task, TeachingError
from imt_gym.arrays import is_sparse, shared, to_numpy
from imt_gym.classroom import State
from imt_gym.datasets.encoder import Encoder
from imt_gym.datasets.source import Source
from imt_gym.datasets.splits import Scaler
from imt_gym.datasets.task_file import read_arrays
from imt_gym.files import atomic_write
from imt_gym.students import STUDENTS, Linear, Loss, Mlp, Student, make_student
from imt_gym.students.base import Carried, run
from imt_gym.students.losses import loss_for

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline
    from torch.nn import Module

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class TaughtStudent:
    """A student at the end of an episode. It holds none of the training data.

    `rows` may be a DataFrame, a table's file or dicts, whose columns are matched by name; or an
    array like the one that the task was made from.
    """

    encoder: Encoder
    classes: tuple[Any, ...]
    """As the user spelt them, in the order of the outputs. Empty for regression."""
    loss: Loss
    weights: np.ndarray
    """Flat, like a task's `w0`, and for the scaled features."""
    model: Any
    """A `Student`; or a `torch.nn.Module` that has these weights, in evaluation mode."""
    carried: Carried = ()
    whole_numbers: bool = False
    """Whether its inputs are ids."""

    @staticmethod
    def of(task: Task, end: State, place: int) -> TaughtStudent:
        """The one at `place` among the students in `end`."""
        weights, model = to_numpy(end.weights[:, place]).copy(), task.student
        carried = tuple(to_numpy(part)[..., place : place + 1] for part in end.carried)
        taught: Any = model
        if model.kind == "module":
            from imt_agents.taught.modules import taught_module

            taught, carried = taught_module(model, weights, carried), ()
        source = task.source._replace(train_rows=None, test_rows=None)
        encoder = Encoder(source, task.scaler, task.x_train.shape[1:])
        ids = task.input_dtype == "int64"
        return TaughtStudent(encoder, task.classes, model.loss, weights, taught, carried, ids)

    def predict(self, rows: Any) -> np.ndarray:
        """A label for each row, as the user spelt it; for regression, in the target's own units."""
        outputs, scaler = self._outputs(rows), self.encoder.scaler
        if not self.classes:
            return outputs[0].astype(np.float64) * scaler.y_scale + scaler.y_mean
        places = outputs.argmax(0) if len(outputs) > 1 else (outputs[0] > 0).astype(int)
        return np.array(self.classes)[places]

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Each row's probability of each of `classes`, (rows, classes)."""
        if not self.classes:
            raise TeachingError("This student predicts numbers, not classes. Use predict.")
        chances = self.loss.predict(self._outputs(rows)).T
        return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances

    def to_torch(self) -> Module:
        """A module from raw rows to logits or, for regression, to the target's own units.

        A tensor is read as numbers that are encoded but not yet scaled. `module.network` is the
        student alone.
        """
        from imt_agents.taught.modules import OnRawRows, as_module

        network = as_module(self.model, self.weights)
        return OnRawRows(network, self.encoder, self.whole_numbers).eval()

    def to_sklearn(self) -> Pipeline:
        """A fitted pipeline from raw rows to labels, for a linear student."""
        from sklearn.linear_model import LinearRegression, LogisticRegression
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import FunctionTransformer

        if not isinstance(self.model, Linear):
            raise TeachingError("Only a linear student converts to scikit-learn. Use to_torch.")
        matrix, bias = self.model.split(self.weights[:, None])
        matrix, bias = (
            matrix[..., 0].copy(),
            bias.ravel().copy() if len(bias) else np.zeros(len(matrix)),
        )
        if self.classes:
            last = LogisticRegression()
            if len(matrix) == 2:  # scikit-learn has one output for two classes
                matrix, bias = np.diff(matrix, axis=0), np.diff(bias)
            last.coef_, last.intercept_, last.classes_ = matrix, bias, np.array(self.classes)
        else:
            last, (*_, mean, scale) = LinearRegression(), self.encoder.scaler
            last.coef_, last.intercept_ = matrix[0] * scale, bias[0] * scale + mean
        last.n_features_in_ = self.model.features
        first = FunctionTransformer(self.encoder, feature_names_out=self.encoder.feature_names)
        names = [column.name for column in self.encoder.source.columns]
        first.n_features_in_ = len(names) or self.model.features
        if names:
            first.feature_names_in_ = np.array(names, object)
        return Pipeline([("encode", first), ("student", last)])

    def save(self, path: str | PathLike[str]) -> None:
        """Write an .npz of plain arrays, for `imt_agents.load_student`."""
        with atomic_write(path) as file:
            np.savez(file, **self.arrays())

    def arrays(self) -> dict[str, Any]:
        """What `save` writes."""
        ours, state = isinstance(self.model, Student), {}
        if not ours:
            state = {f"state.{k}": to_numpy(v) for k, v in self.model.state_dict().items()}
        about = {
            "student": self.model.kind if ours else "module",
            "bias": getattr(self.model, "bias", True) if ours else True,
            "hidden": self.model.hidden if isinstance(self.model, Mlp) else None,
            "classes": self.classes,
            "outputs": self.loss.outputs,
            "shape": self.encoder.shape,
            "whole_numbers": self.whole_numbers,
            "source": self.encoder.source.described(),
        }
        state |= {f"carried.{place}": part for place, part in enumerate(self.carried)}
        header = {"student_format": FORMAT_VERSION, "about": json.dumps(about)}
        return header | {"weights": self.weights} | self.encoder.scaler._asdict() | state

    def _outputs(self, rows: Any) -> np.ndarray:
        """(K, rows)"""
        model = self.model
        if not isinstance(model, Student):
            from imt_agents.taught.modules import OnRawRows

            return OnRawRows(model, self.encoder, self.whole_numbers).outputs(rows).T
        x = self.encoder(rows)
        if not len(x):
            return np.zeros((self.loss.outputs, 0))
        if is_sparse(x):
            from imt_gym.datasets.sparse import sparse_student

            model = sparse_student(model)
        inputs = shared(x.astype(model.dtype, copy=False))
        return run(model, self.weights[:, None], inputs, self.carried).outputs[..., 0]


def load_student(path: str | PathLike[str], student: Any = None) -> TaughtStudent:
    """Read a student that `TaughtStudent.save` or `imt-gym export` wrote. Nothing is unpickled.

    Args:
        path: The .npz file.
        student: A module or `Student` of your own. A file holds no code, so give it again.
    """
    arrays = read_arrays(path, "student")
    if "student_format" not in arrays:
        raise TeachingError(f"{path} is not a student's file. `imt-gym export RUN` writes one.")
    if arrays["student_format"] > FORMAT_VERSION:
        raise TeachingError(f"{path} is from a later imt-gym. Upgrade imt-gym.")
    about, weights = json.loads(str(arrays["about"])), arrays["weights"]
    classes, features = tuple(about["classes"]), len(arrays["x_mean"])
    loss = loss_for(len(classes), about["outputs"])

    def named(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    model: Any = student
    if about["student"] == "mlp":
        model = Mlp(features, loss, about["hidden"])
    elif about["student"] in STUDENTS:
        model = make_student(about["student"], features, len(classes), about["bias"])
    elif student is None:
        raise TeachingError(
            f"The student in {path} is your own code, which a file does not hold. Load it with "
            "load_student(path, student=your_model)."
        )
    elif about["student"] == "module":
        from imt_agents.taught.modules import with_state

        model = with_state(student, named("state."))
    y_mean, y_scale = float(arrays["y_mean"]), float(arrays["y_scale"])
    scaler = Scaler(arrays["x_mean"], arrays["x_scale"], y_mean, y_scale)
    encoder = Encoder(Source.read(about["source"], {}), scaler, tuple(about["shape"]))
    carried = tuple(named("carried.").values())
    return TaughtStudent(encoder, classes, loss, weights, model, carried, about["whole_numbers"])
