"""Users' tables, as they are really saved."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from imt_gym import Task, TeachingError
from imt_gym.datasets.columns import fold

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "income": RNG.normal(40_000, 9000, 50).round(2),
        "ratio": RNG.normal(size=50).round(4),
        "city": RNG.choice(["Zürich", "Oslo", "New York"], 50),
        "outcome": RNG.choice(["stayed", "left"], 50),
    }
)
CLEAN = FRAME.to_csv(index=False)


def read(text, encoding="utf-8", target="outcome"):
    Path("data.csv").write_bytes(text.encode(encoding))
    return Task.from_table("data.csv", target)


def spelled(form, **options):
    return FRAME.assign(income=FRAME.income.map(form)).to_csv(index=False, **options)


def assert_same(task, expected):
    for name in ("x_train", "y_train", "x_test", "y_test", "w_star"):
        np.testing.assert_allclose(getattr(task, name), getattr(expected, name), atol=1e-7)
    assert tuple(map(fold, task.classes)) == expected.classes
    np.testing.assert_allclose(task.scaler.x_mean, expected.scaler.x_mean)


def test_a_table_is_split_encoded_and_scaled():
    task = read(CLEAN)
    assert (task.classes, task.student.kind) == (("left", "stayed"), "logistic")
    assert (
        np.bincount(task.y_test).tolist()
        == (FRAME.outcome.value_counts().sort_index() // 5).tolist()
    )
    raw = np.vstack([task.x_train, task.x_test]) * task.scaler.x_scale + task.scaler.x_mean
    np.testing.assert_allclose(np.sort(raw[:, 0]), np.sort(FRAME.income))
    np.testing.assert_allclose(np.sort(raw[:, 2:].sum(0)), np.sort(FRAME.city.value_counts()))
    np.testing.assert_allclose([task.x_train.mean(0), task.x_train.std(0) - 1], 0, atol=1e-9)
    assert read(CLEAN, target="income").student.kind == "least_squares"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "cp1252"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace("\n", "\n\n,,,\n"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace(",", " , "), "utf-8"),
        (CLEAN.upper(), "utf-8"),
        (CLEAN.replace("Oslo", "OSLO ", 3).replace("left", "Left", 2), "utf-8"),
        ("Customers, by outcome\n\nOutcome,,,\n" + CLEAN, "utf-8"),
        (FRAME.to_csv(index=False, sep="\t"), "utf-8"),
        (FRAME.to_csv(index=False, sep=";", decimal=","), "utf-8"),
        (FRAME.to_csv(), "utf-8"),
        (
            CLEAN.replace("ü", "u\u0308", 1).replace("left", "left.", 1).replace("1", "１", 9),
            "utf-8",
        ),
        (re.sub(r"-([\d.]+)", r"\1-", CLEAN), "utf-8"),
        (spelled("${:,.2f}".format), "utf-8"),
        (
            spelled(lambda value: f"{value:_.2f}".replace(".", ",").replace("_", "."), sep=";"),
            "utf-8",
        ),
    ],
)
def test_a_file_as_users_save_it_gives_the_clean_result(text, encoding):
    assert_same(read(text, encoding), read(CLEAN))


def test_parquet_and_dataframes_give_the_same_task():
    FRAME.to_parquet("data.parquet")
    for table in (
        "data.parquet",
        FRAME,
        FRAME.astype({"city": "category"}).set_axis(range(99, 149)),
    ):
        assert_same(Task.from_table(table, "Outcome"), read(CLEAN))


def test_from_arrays_encodes_a_test_frame_like_the_training_frame():
    x, y = FRAME.drop(columns="outcome"), FRAME.outcome
    unseen = x[:5][["city", "ratio", "income"]].assign(city=[*x.city[:4], "Lima"])
    task = Task.from_arrays(x, y, unseen, y[:5])
    np.testing.assert_allclose(task.x_test[:4], task.x_train[:4])
    np.testing.assert_allclose(
        task.x_test[4, 2:] * task.scaler.x_scale[2:] + task.scaler.x_mean[2:], 0, atol=1e-12
    )


def test_awkward_columns_are_handled_and_named():
    frame = FRAME.assign(row=range(50), email=[f"u{i}@x" for i in range(50)], site="A", one=1.0)
    frame = frame.assign(customerId=RNG.permutation(10**6)[:50])
    frame.loc[[1, 2], "ratio"] = frame.loc[3, "city"] = frame.loc[4, "outcome"] = None
    frame.loc[5, "outcome"] = "moved"
    task = Task.from_table(frame, "outcome")
    notes = "\n".join(task.notes)
    for name in ("row", "email", "customerId"):
        assert f"dropped {name!r}" in notes
    assert "'site': it is constant" in notes and "'one': it is constant" in notes
    assert "filled 2 missing value(s) of 'ratio'" in notes and "1 row(s) with no outcome" in notes
    assert "class 'moved'" in notes and 1 in task.y_train and 1 not in task.y_test
    assert len(task.x_train) + len(task.x_test) == 49


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN.replace("outcome", "outcomes"), "utf-8", "Did you mean 'outcomes'"),
        (FRAME.to_csv().replace("outcome", "outcomes"), "utf-8", "from: income, ratio"),
        (CLEAN.replace("ratio", "Outcome"), "utf-8", "Several columns"),
        (CLEAN, "utf-16", "not UTF-8"),
        ("", "utf-8", "no header"),
        (CLEAN.splitlines()[0], "utf-8", "no rows"),
        (CLEAN.replace("New York", "York, New", 1), "utf-8", "more cells"),
        (spelled("{:,.0f}".format), "utf-8", "is the comma a decimal mark"),
        (CLEAN.replace(str(FRAME.ratio[7]), "about 2"), "utf-8", "but also 'about 2'"),
        (CLEAN.replace(str(FRAME.ratio[7]), "inf"), "utf-8", "infinity"),
        (CLEAN.replace("left", "stayed"), "utf-8", "only one class"),
    ],
)
def test_what_cannot_be_read_safely_is_named(text, encoding, cause):
    with pytest.raises(TeachingError, match=cause):
        read(text, encoding)


def test_too_large_a_file_is_refused_before_it_is_read():
    with Path("huge.csv").open("w") as file:
        file.write(CLEAN + CLEAN.split("\n", 1)[1] * 3)
        file.truncate(10**10)  # sparse, so it takes no room
    with pytest.raises(TeachingError, match="limits"):
        Task.from_table("huge.csv", "outcome")


def test_dots_are_thousands_where_commas_are_decimals():
    rows = [(income, 1.5 + i / 100, i % 2) for i, income in enumerate(range(500, 3000, 125))]
    lines = [
        f"{income:_};{height:.2f};{y}".replace(".", ",").replace("_", ".")
        for income, height, y in rows
    ]
    task = read("income;height;y\n" + "\n".join(lines), target="y")
    raw = np.vstack([task.x_train, task.x_test]) * task.scaler.x_scale + task.scaler.x_mean
    np.testing.assert_allclose(np.sort(raw, axis=0), np.array(rows)[:, :2])
    with pytest.raises(TeachingError, match="is the dot a decimal mark"):
        read("income;height;y\n" + "\n".join(lines).replace(",", ""), target="y")


@pytest.mark.parametrize("classes", [("+", "-"), ("+", "-", "0"), ("AS", "EU", "NA"), ("a", "B")])
def test_classes_that_look_missing_are_kept_as_they_are_spelled(classes):
    labels = np.resize(classes, 50)
    task = read(FRAME.assign(outcome=labels).to_csv(index=False))
    assert task.classes == classes == Task.from_arrays(FRAME[["ratio"]], labels).classes
    assert len(task.y_train) + len(task.y_test) == 50


def test_given_weights_keep_every_column_of_a_dataframe():
    x = pd.DataFrame({"t": np.arange(50.0), "ratio": FRAME.ratio, "one": 1.0})
    np.testing.assert_equal(
        Task.from_arrays(x, FRAME.outcome, w_star=[1, 2, 3], bias=False).x_train, x.to_numpy()
    )


def test_columns_can_be_dropped_or_made_categorical():
    frame = FRAME.assign(postcode=np.resize([2139, 94305, 10001], 50))
    task = Task.from_table(frame, "outcome", drop=["City", "income"], categorical=["postcode"])
    assert task.x_train.shape[1] == 1 + 3 and frame.postcode.dtype == int
