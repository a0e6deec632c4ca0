"""From raw arrays to a sound task: scaling, the default settings, and w*."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from imt_gym.arrays import is_sparse, shared
from imt_gym.datasets.checks import MAX_HORIZON, as_labels, as_weights, check_size, flat
from imt_gym.datasets.labels import ONE_OUTPUT, as_column, encode_labels, find_classes
from imt_gym.datasets.rates import default_lr, mean_sq_norm, one_digit, regression_lr
from imt_gym.datasets.sampling import TEST, VALIDATION, groups_of, set_aside
from imt_gym.datasets.source import Reading, Source
from imt_gym.datasets.splits import Scaler, as_inputs, read_splits, sample_of, standardize
from imt_gym.datasets.target import Target
from imt_gym.errors import TeachingError, as_names, check_choice, check_count, check_number
from imt_gym.students import (
    STUDENTS,
    Linear,
    Loss,
    Student,
    as_model,
    has_embeddings,
    make_student,
    properties,
)
from imt_gym.students.fit import fit_target
from imt_gym.students.losses import class_shares
from imt_gym.torch_modes import outside_callers_modes

if TYPE_CHECKING:
    from torch.nn import Module

DEFAULT_L2 = 0.01
MAX_VALIDATION_ROWS = 1000


class Choices(TypedDict, total=False):
    """What may be chosen for a new task. docs/tasks.md gives the rule for each default."""

    x_val: ArrayLike | None
    """Validation inputs, in place of a fifth of the training rows."""
    y_val: ArrayLike | None
    student: str | Student | Module | None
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
    target_model: Module | None
    """A target in output space, of any architecture, in place of w*."""
    init_std: float | None
    """The standard deviation of a random start."""
    standardize: bool | None


@outside_callers_modes
def task_fields(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    y_test: Any,
    choices: Choices,
    styles: dict[str, dict[str, Any]] | None = None,
) -> dict[str, Any]:
    """The fields of a `Task`, with every default filled in. `styles` are a typed table's."""
    for name in choices:
        check_choice("keyword", name, Choices.__optional_keys__)
    labels, horizon = choices.get("labels"), choices.get("horizon", 1000)
    lr, l2, init_std = choices.get("lr"), choices.get("l2"), choices.get("init_std")
    w0, w_star, teacher = choices.get("w0"), choices.get("w_star"), choices.get("target_model")
    check_count("horizon", horizon, 1, MAX_HORIZON)
    if w_star is not None and teacher is not None:
        raise TeachingError("Give w_star or target_model, not both.")
    if teacher is not None and choices.get("standardize"):
        raise TeachingError("target_model expects its inputs as they are. Leave standardize unset.")
    validation = choices.get("x_val"), choices.get("y_val")
    splits = {"train": (x_train, y_train), "test": (x_test, y_test), "val": validation}
    notes: list[str] = []
    as_is = any(given is not None for given in (w0, w_star, teacher))
    as_is |= has_embeddings(choices.get("student"))
    source = Source()
    if hasattr(x_train, "columns"):
        from imt_gym.datasets.tables.features import encode_frames

        keep = as_names(choices.get("keep", ()))
        frames = [x for x, _ in splits.values()]
        encoded, columns = encode_frames(frames, keep, as_is, notes, styles or {})
        source = Source(columns)
        splits = {name: (x, splits[name][1]) for name, x in zip(splits, encoded, strict=True)}
    xs, raw_ys = read_splits(splits)
    rows, features = flat(xs["train"]).shape
    labels = labels or ("classes" if getattr(y_train, "dtype", None) == "category" else None)
    student: Any = choices.get("student")
    if is_sparse(xs["train"]):
        from imt_gym.datasets import sparse

        if teacher is not None or hasattr(student, "parameters"):
            raise TeachingError("Sparse inputs need a linear student, and no target_model.")
    else:
        sample = sample_of(xs["train"]) if rows else xs["train"]
        student, teacher = as_model(student, sample), as_model(teacher, sample)
    outputs = student.signature.outputs if hasattr(student, "signature") else None
    classes = find_classes(raw_ys["train"], labels, student, outputs)
    if teacher is not None:  # its outputs are in the order of np.unique and ImageFolder
        classes = tuple(sorted(classes))
    ys = {split: encode_labels(f"y_{split}", y, classes) for split, y in raw_ys.items()}
    model = make_student(student, features, len(classes), choices.get("bias", True))
    if is_sparse(xs["train"]):
        model = sparse.sparse_student(model)
        sparse.check_labels(xs["train"], len(classes))
    else:
        check_size(rows, features, "x_train", len(classes), wide=outputs is not None)
    _check_models(student, teacher, model.loss, ys["train"])
    ys = {split: y[:, -model.loss.outputs :] if y.ndim == 2 else y for split, y in ys.items()}
    notes.append(f"student: {model.kind}" + (f", {len(classes)} classes" if classes else ""))
    if not (classes or labels or (raw_ys["train"] % 1).any()):
        notes.append("the labels are whole numbers; if they are classes, pass labels='classes'")

    as_is = as_is or (outputs is not None and _expects_raw(model, xs["train"], ys["train"]))
    scaled = not as_is if choices.get("standardize") is None else choices["standardize"]
    if scaled and "real_inputs" not in properties(model).provides:
        raise TeachingError("The module takes whole-number ids, which cannot be standardised.")
    precision = np.float64 if scaled or outputs is None else model.dtype
    xs = {name: x if is_sparse(x) else np.array(x, precision, order="C") for name, x in xs.items()}
    scaler = Scaler(np.zeros(features), np.ones(features), 0.0, 1.0)
    if scaled:
        scaler = standardize(xs, ys, regression=not classes)
        notes += ["features standardised on the training split"] * (not is_sparse(xs["train"]))
    x, y = as_inputs("x_train", xs["train"]).astype(model.dtype, copy=False), ys["train"]

    if is_sparse(x):
        l2 = sparse.sparse_l2(x) if l2 is None and w_star is None else l2
        lr = sparse.sparse_lr(model, x) if lr is None else lr
        large = ((scaler.x_mean != 0) | (scaler.x_scale != 1)).sum()
        notes.append(f"sparse features, {large:,} large ones scaled; lr = {lr:g}, l2 = {l2 or 0:g}")
    if l2 is None:
        l2 = DEFAULT_L2 if w_star is None and isinstance(model, Linear) else 0.0
        notes.append(f"l2 = {l2:g}")
    check_number("l2", l2, 0, 1e6)
    start = as_weights("w0", model.start() if w0 is None else w0, model.size)
    target = Target(fit=partial(sound_target, model, x, y, start, l2), model=teacher)
    if lr is None and model.kind in STUDENTS and not classes:
        lr, share = regression_lr(model, flat(x), y, start, target.weights()[0], horizon, l2)
        notes.append(f"lr = {lr:g}, at which SGD covers about {max(share, 0):.0%} of the way")
    elif lr is None:
        lr = default_lr(model, flat(x), horizon, l2)
        notes.append(f"lr = {lr:g}")
    if w_star is None and teacher is None and isinstance(model, Linear):  # a network's can wait
        notes.append(f"w* fitted, {np.linalg.norm(target.weights()[0] - start):.3g} away from w0")
        target.fit = None

    held_out = np.empty(0, np.int64)
    if not len(xs["val"]):
        count = min(rows // 5, MAX_VALIDATION_ROWS)
        held_out = set_aside(groups_of(y, len(classes)), count, VALIDATION)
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
        target=target,
        lr=lr,
        horizon=horizon,
        batch_size=choices.get("batch_size", 1),
        l2=l2,
        init_std=default_init_std(model, flat(x), start) if init_std is None else init_std,
        scaler=scaler,
        source=source,
        classes=classes,
        notes=tuple(notes),
    )


def table_fields(
    table: Any,
    reading: Reading,
    drop: str | Sequence[str],
    categorical: str | Sequence[str],
    decimal: str | None,
    choices: Choices,
) -> dict[str, Any]:
    from imt_gym.datasets.tables.cells import fold
    from imt_gym.datasets.tables.examples import examples

    if isinstance(target := reading.target, list | tuple):
        raise TeachingError(f"target is {target!r}. {ONE_OUTPUT}")
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    notes: list[str] = []
    keep, categorical = as_names(choices.get("keep", ())), as_names(categorical)
    drop = [name for name in as_names(drop) if fold(name) not in map(fold, keep)]
    styles: dict[str, dict[str, Any]] = {}
    reading = reading._replace(target=str(target))
    x, y, rows = examples(table, reading, drop, categorical, decimal, notes, styles)
    keep += tuple(name for name in categorical if fold(name) in map(fold, x.columns))
    told = choices.get("labels") or ("classes" if y.dtype == "category" else None)
    labels = as_column(str(target), y)
    classes = find_classes(labels, told, choices.get("student"), None)
    groups = encode_labels("y", labels, classes) if classes else np.zeros(len(y), int)
    sizes = np.bincount(groups)
    if lonely := [repr(classes[k]) for k in np.flatnonzero(sizes == 1)]:
        notes.append(f"only one row, kept for training, in class {', '.join(lonely[:5])}")
    fifths = (sizes // 5).clip(sizes > 1).sum()
    tested = np.isin(np.arange(len(y)), set_aside(groups, fifths, TEST))
    notes.append(f"{(~tested).sum():,} rows for training, {tested.sum():,} for testing")
    splits = x[~tested], y[~tested], x[tested], y[tested]
    del x
    fields = task_fields(*splits, choices | {"keep": keep}, styles)
    source = fields["source"]._replace(
        train_rows=rows[~tested], test_rows=rows[tested], reading=reading
    )
    return fields | {"notes": (*notes, *fields["notes"]), "source": source}


def default_init_std(student: Student, x: np.ndarray, w0: np.ndarray) -> float:
    """The size of w0's entries or, if it is zero, the size that gives outputs of about ±2."""
    size = float(np.sqrt(np.mean(w0**2)))
    if not isinstance(student, Linear):
        size /= 2  # a network's random start is a perturbation of w0
    return one_digit(size or 2 / np.sqrt(mean_sq_norm(x) + 1))


def sound_target(
    student: Student, x: np.ndarray, y: np.ndarray, w0: np.ndarray, l2: float
) -> tuple[np.ndarray, np.ndarray | None]:
    x, y = flat(x), as_labels(y, student)
    lr = 0.0 if isinstance(student, Linear) else default_lr(student, x, 1000, l2)
    w_star, buffers = fit_target(student, x, y, w0, lr, l2)
    if isinstance(student, Linear) and student.loss.classes and not l2:
        outputs = student.outputs(w_star[:, None], shared(x))
        if student.loss.margin(outputs, y.T[:, :, None]).min() > 0:
            raise TeachingError(
                "The classes are separable, so with l2=0 there is no finite w*. "
                "Leave l2 at its default, or give w_star."
            )
    return w_star, buffers


def _expects_raw(student: Any, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether a module takes images, sequences or ids, scales them, or was trained on these."""
    if x.ndim > 2 or student.input_gain < 0.01:
        return True
    rows = slice(None, None, -(-len(x) // 256))
    labels, outputs = as_labels(y[rows], student).T, student.model(x[rows]).T
    shares = class_shares(labels.T)
    guessing = -shares @ np.log(shares.clip(1e-9)) if student.loss.classes else labels.var() / 2
    return bool(student.loss.value(outputs, labels).mean() < guessing / 2)


def _check_models(student: Any, target: Any, loss: Loss, y: np.ndarray) -> None:
    """Refuse a module that gives probabilities, or a target whose outputs are not the student's."""
    if target is not None and not hasattr(target, "signature"):
        raise TeachingError(f"target_model must be a torch.nn.Module, not {type(target).__name__}.")
    if target is not None and target.signature.outputs != loss.outputs:
        raise TeachingError(
            f"target_model has {target.signature.outputs} outputs, and the student {loss.outputs}."
        )
    for name, model in (("student", student), ("target_model", target)):
        fits = not loss.classes and 0 <= y.min() <= y.max() <= 1
        if hasattr(model, "signature") and not fits and model.gives_probabilities():
            raise TeachingError(
                f"The {name}'s outputs all lie between 0 and 1, as after a sigmoid or softmax. "
                "Leave that last layer out: it must give logits, or for regression the number."
            )
