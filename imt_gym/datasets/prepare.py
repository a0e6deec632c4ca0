"""From raw arrays to a sound task: scaling, the default settings, and w*."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from imt_gym.datasets.checks import MAX_HORIZON, as_finite, as_labels, as_weights, check_size
from imt_gym.datasets.labels import as_column, encode_labels, find_classes
from imt_gym.datasets.rates import default_lr, mean_sq_norm, one_digit, regression_lr
from imt_gym.errors import TeachingError, as_names, check_choice, check_count, check_number
from imt_gym.students import STUDENTS, Linear, Student, make_student, module_outputs
from imt_gym.students.fit import fit_target

if TYPE_CHECKING:
    from torch.nn import Module

DEFAULT_L2 = 0.01
MAX_VALIDATION_ROWS = 1000


class Scaler(NamedTuple):
    """What was subtracted from, and then divided into, the features and the regression target."""

    x_mean: np.ndarray
    x_scale: np.ndarray
    y_mean: float
    y_scale: float


class Choices(TypedDict, total=False):
    """What may be chosen for a new task. docs/tasks.md gives the rule for each default."""

    x_val: ArrayLike | None
    """Validation inputs, in place of a fifth of the training rows."""
    y_val: ArrayLike | None
    student: "str | Student | Module | None"
    """A name such as "mlp", a `torch.nn.Module` or a `Student`."""
    labels: Literal["classes", "numbers"] | None
    keep: str | Sequence[str]
    """Columns of a DataFrame that must not be dropped."""
    bias: bool
    """False leaves a linear student without one."""
    lr: float | None
    horizon: int
    """The number of updates in an episode."""
    batch_size: int
    l2: float | None
    """torch's `weight_decay`."""
    w0: ArrayLike | None
    """The student's start, flat."""
    w_star: ArrayLike | None
    """The target, flat."""
    init_std: float | None
    """The standard deviation of a random start."""
    standardize: bool | None


def task_fields(
    x_train: Any, y_train: Any, x_test: Any, y_test: Any, choices: Choices
) -> dict[str, Any]:
    """The fields of a `Task`, with every default filled in."""
    for name in choices:
        check_choice("keyword", name, Choices.__annotations__)
    student, labels, horizon = (
        choices.get("student"),
        choices.get("labels"),
        choices.get("horizon", 1000),
    )
    lr, l2, init_std = choices.get("lr"), choices.get("l2"), choices.get("init_std")
    w0, w_star, standardize = choices.get("w0"), choices.get("w_star"), choices.get("standardize")
    check_count("horizon", horizon, 1, MAX_HORIZON)
    splits = {
        "train": (x_train, y_train),
        "test": (x_test, y_test),
        "val": (choices.get("x_val"), choices.get("y_val")),
    }
    notes: list[str] = []
    as_is = w0 is not None or w_star is not None
    if hasattr(x_train, "columns"):
        from imt_gym.datasets.tables.features import encode_frames

        encoded = encode_frames(
            [x for x, _ in splits.values()], as_names(choices.get("keep", ())), as_is, notes
        )
        splits = {name: (x, splits[name][1]) for name, x in zip(splits, encoded, strict=True)}
    xs, raw_ys = _read_splits(splits)
    rows, features = xs["train"].shape
    labels = labels or ("classes" if getattr(y_train, "dtype", None) == "category" else None)
    classes = find_classes(raw_ys["train"], labels, student, module_outputs(student, features))
    ys = {split: encode_labels(f"y_{split}", y, classes) for split, y in raw_ys.items()}
    check_size(rows, features, "x_train", len(classes))
    model = make_student(student, features, len(classes), choices.get("bias", True))
    notes.append(f"student: {model.kind}" + (f", {len(classes)} classes" if classes else ""))
    if not (classes or labels or (raw_ys["train"] % 1).any()):
        notes.append("the labels are whole numbers; if they are classes, pass labels='classes'")

    scaler = Scaler(np.zeros(features), np.ones(features), 0.0, 1.0)
    if standardize or (standardize is None and not as_is):
        scaler = _standardize(xs, ys, regression=not classes)
        notes.append("features standardised on the training split")
    x, y = as_finite("x_train", xs["train"]), ys["train"]

    if l2 is None:
        l2 = DEFAULT_L2 if w_star is None and isinstance(model, Linear) else 0.0
        notes.append(f"l2 = {l2:g}")
    check_number("l2", l2, 0, 1e6)
    if model.kind not in STUDENTS:
        _check_gives_logits(model, x, y)
    start = as_weights("w0", model.start() if w0 is None else w0, model.size)
    tries_rates = lr is None and model.kind in STUDENTS and not classes
    if w_star is None or tries_rates:
        optimum = _sound_target(model, x, as_labels(y, model), start, l2)
    if tries_rates:
        lr, share = regression_lr(model, x, y, start, optimum, horizon, l2)
        notes.append(f"lr = {lr:g}, at which SGD covers about {max(share, 0):.0%} of the way")
    elif lr is None:
        lr = default_lr(model, x, horizon, l2)
        notes.append(f"lr = {lr:g}")
    if w_star is None:
        w_star = optimum
        notes.append(f"w* fitted, {np.linalg.norm(w_star - start):.3g} away from w0")

    held_out = np.empty(0, np.int64)
    if not len(xs["val"]):
        count = min(max(rows // 5, 1), MAX_VALIDATION_ROWS)
        held_out = np.sort(np.random.default_rng(0).permutation(rows)[:count])
        xs["val"], ys["val"] = x[held_out], y[held_out]
    return dict(  # noqa: C408
        x_train=x,
        y_train=y,
        x_test=xs["test"],
        y_test=ys["test"],
        x_val=xs["val"],
        y_val=ys["val"],
        held_out=held_out,
        student=model,
        w0=start,
        w_star=w_star,
        lr=lr,
        horizon=horizon,
        batch_size=choices.get("batch_size", 1),
        l2=l2,
        init_std=default_init_std(model, x, start) if init_std is None else init_std,
        scaler=scaler,
        classes=classes,
        notes=tuple(notes),
    )


def table_fields(
    table: Any,
    target: str,
    drop: str | Sequence[str],
    categorical: str | Sequence[str],
    header: bool | None,
    decimal: str | None,
    choices: Choices,
) -> dict[str, Any]:
    from imt_gym.datasets.tables.cells import fold
    from imt_gym.datasets.tables.splitting import examples, test_rows

    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    notes: list[str] = []
    keep, categorical = as_names(choices.get("keep", ())), as_names(categorical)
    drop = [name for name in as_names(drop) if fold(name) not in map(fold, keep)]
    x, y = examples(table, str(target), drop, categorical, header, decimal, notes)
    keep += tuple(name for name in categorical if fold(name) in map(fold, x.columns))
    told = choices.get("labels") or ("classes" if y.dtype == "category" else None)
    labels = as_column(str(target), y)
    classes = find_classes(labels, told, choices.get("student"), None)
    groups = encode_labels("y", labels, classes) if classes else np.zeros(len(y), int)
    if lonely := [repr(classes[k]) for k in np.flatnonzero(np.bincount(groups) == 1)]:
        notes.append(f"only one row, kept for training, in class {', '.join(lonely[:5])}")
    tested = test_rows(groups)
    notes.append(f"{(~tested).sum():,} rows for training, {tested.sum():,} for testing")
    splits = x[~tested], y[~tested], x[tested], y[tested]
    del x
    fields = task_fields(*splits, choices | {"keep": keep})
    return fields | {"notes": (*notes, *fields["notes"])}


def default_init_std(student: Student, x: np.ndarray, w0: np.ndarray) -> float:
    """The size of w0's entries or, if it is zero, the size that gives outputs of about ±2."""
    size = float(np.sqrt(np.mean(w0**2)))
    if not isinstance(student, Linear):
        size /= 2  # a network's random start is a perturbation of w0
    return one_digit(size or 2 / np.sqrt(mean_sq_norm(x) + 1))


def _read_splits(
    splits: dict[str, tuple[Any, Any]],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Checked copies of each split's inputs and labels. An absent split is empty."""
    xs: dict[str, np.ndarray] = {}
    ys: dict[str, np.ndarray] = {}
    for split, (x, y) in splits.items():
        if (x is None) != (y is None) or (x is None and split == "train"):
            raise TeachingError(f"Give both x_{split} and y_{split}.")
        if x is None:
            x, y = xs["train"][:0], ys["train"][:0]
        shape = getattr(x, "shape", ())
        if len(shape) == 2:
            check_size(*shape)
        x = as_finite(f"x_{split}", x, 1e150)
        if x.ndim != 2 or not x.shape[1] or x.shape[1] != xs.get("train", x).shape[1]:
            raise TeachingError(
                f"x_{split} has shape {x.shape}. Give (rows, features), the same features in "
                "every split."
            )
        xs[split], ys[split] = np.array(x, np.float64, order="C"), as_column(f"y_{split}", y)
        if len(x) != len(ys[split]):
            raise TeachingError(f"x_{split} has {len(x)} rows, but y_{split} has {len(ys[split])}.")
    return xs, ys


def _standardize(xs: dict[str, np.ndarray], ys: dict[str, np.ndarray], regression: bool) -> Scaler:
    """Scale every split in place, by the training split's statistics."""
    train = xs["train"]
    mean = train.mean(0)
    constant = train.min(0) == train.max(0)
    for x in xs.values():
        x -= mean
    scale = np.where(constant, 1.0, np.sqrt(np.einsum("md,md->d", train, train) / len(train)))
    y_mean, y_scale = (ys["train"].mean(), ys["train"].std()) if regression else (0.0, 1.0)
    for split in xs:
        xs[split] /= scale
        if regression:
            ys[split] = (ys[split] - y_mean) / y_scale
    return Scaler(mean, scale, float(y_mean), float(y_scale))


def _sound_target(
    student: Student, x: np.ndarray, y: np.ndarray, w0: np.ndarray, l2: float
) -> np.ndarray:
    w_star = fit_target(student, x, y, w0, default_lr(student, x, 1000, l2), l2)
    if isinstance(student, Linear) and student.loss.classes and not l2:
        outputs = student.outputs(w_star[:, None], x.T[:, :, None])
        if student.loss.margin(outputs, y.T[:, :, None]).min() > 0:
            raise TeachingError(
                "The classes are separable, so with l2=0 there is no finite w*. "
                "Leave l2 at its default, or give w_star."
            )
    return w_star


def _check_gives_logits(student: Student, x: np.ndarray, y: np.ndarray) -> None:
    """Refuse a network whose outputs stay within [0, 1] whatever its weights are."""
    if not student.loss.classes and 0 <= y.min() <= y.max() <= 1:
        return
    weights = np.random.default_rng(0).standard_normal((student.size, 8)) * np.geomspace(0.1, 5, 8)
    inputs = x[:16].T[:, :, None].astype(student.dtype)
    outputs = student.forward(weights.astype(student.dtype), inputs).outputs
    if not ((outputs < 0) | (outputs > 1 + 1e-5)).any():
        raise TeachingError(
            "The student's outputs all lie between 0 and 1, as after a sigmoid or softmax. Leave "
            "that last layer out: a student gives logits, or for regression the number itself."
        )
