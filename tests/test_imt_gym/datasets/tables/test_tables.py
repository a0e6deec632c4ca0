"""Users' tables, as they are really saved."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from imt_gym import Task, TeachingError
from imt_gym.datasets.tables.cells import fold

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


def read(text, encoding="utf-8", target="outcome", **options):
    Path("data.csv").write_bytes(text.encode(encoding))
    return Task.from_table("data.csv", target, **options)


def raw(task):
    """Every row's features, in the table's own units."""
    return np.vstack([task.x_train, task.x_test]) * task.scaler.x_scale + task.scaler.x_mean


def with_column(values, name="extra", **options):
    """The task when one more column holds these values over and over, and that column's notes."""
    task = read(FRAME.assign(**{name: np.resize(values, 50)}).to_csv(index=False), **options)
    return raw(task)[:, 5:], " ".join(note for note in task.notes if name in note)


def edited(line, change):
    lines = CLEAN.splitlines()
    lines[line - 1] = change(lines[line - 1])
    return "\n".join(lines)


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
    np.testing.assert_allclose(np.sort(raw(task)[:, 0]), np.sort(FRAME.income))
    np.testing.assert_allclose(np.sort(raw(task)[:, 2:].sum(0)), np.sort(FRAME.city.value_counts()))
    np.testing.assert_allclose([task.x_train.mean(0), task.x_train.std(0) - 1], 0, atol=1e-9)
    assert read(CLEAN, target="income").student.kind == "least_squares"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "cp1252"),
        (spelled("£{}".format), "cp1252"),
        (FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n"), "utf-16"),
        ('"Customers\nof 2020, by outcome"\n' + CLEAN.replace("ratio", '"ratio\n(net)"'), "utf-8"),
        ("Target,outcome\n" + CLEAN + "Source: our own survey\n", "utf-8"),
        (CLEAN + ",,,Source: our own survey\n", "utf-8"),
        (edited(20, lambda line: CLEAN.splitlines()[0] + "\n" + line), "utf-8"),
        (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), "utf-8"),
        (CLEAN.replace("\n", ",,\n", 1), "utf-8"),
        (FRAME.to_csv(index=False, quoting=1).replace('","', '", "'), "utf-8"),
        (CLEAN.replace("Oslo", 'Oslo"', 1), "utf-8"),
        (CLEAN + f"{FRAME.income.sum()},{FRAME.ratio.sum()},,left\n", "utf-8"),
        (CLEAN + f"{FRAME.income.mean()},0.5,Average,left\n", "utf-8"),
        (CLEAN + "Total,3,,left\n", "utf-8"),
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


def test_every_format_gives_the_same_task():
    FRAME.to_parquet("data.parquet")
    FRAME.to_excel("data.xlsx", index=False, startrow=2, startcol=1)
    Path("data.csv.gz").write_bytes(gzip.compress(CLEAN.encode("cp1252")))
    for table in (
        "data.parquet",
        "data.xlsx",
        "data.csv.gz",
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
        (FRAME.to_csv().replace("outcome", "outcomes"), "utf-8", "have: income, ratio"),
        (CLEAN.replace("ratio", "Outcome"), "utf-8", "Several columns"),
        ("", "utf-8", "no header"),
        (CLEAN, "utf-16-le", "NUL"),
        (CLEAN.splitlines()[0], "utf-8", "no rows"),
        (edited(9, lambda line: line + ",1"), "utf-8", "Line 9 has 5 cells, not 4"),
        (edited(2, lambda line: "1," + line), "utf-8", "Line 2 has 5 cells, not 4"),
        (edited(9, lambda line: line.split(",", 1)[1]), "utf-8", "Line 9 has 3 cells"),
        ("A title\n\n" + edited(9, lambda line: '"' + line), "utf-8", "Line 11 .* quotes"),
        (edited(9, lambda line: ',"'.join(line.rsplit(",", 1))), "utf-8", "Line 9 has a stray"),
        (CLEAN.replace(",Oslo", ',"Oslo', 2), "utf-8", "stray quote"),
        (edited(9, lambda line: "," + line).replace("\n", ",\n"), "utf-8", "Line 9"),
        (CLEAN.replace("\n", "\n1,", 99), "utf-8", "Line 2 has more cells"),
        (spelled("{:,.0f}".format).replace(".", ""), "utf-8", "on line 2 may have a decimal"),
        (edited(9, lambda line: '"1,5"' + line[line.index(",") :]), "utf-8", "'1,5' on line 9"),
        (edited(9, lambda line: line.replace(",", "%,", 1)), "utf-8", "mixed units.* line 9"),
        (CLEAN.split("\n", 1)[1], "utf-8", "header=False"),
        (CLEAN.replace(str(FRAME.ratio[7]), "about 2"), "utf-8", "but also 'about 2' on line 9"),
        (CLEAN.replace(str(FRAME.ratio[7]), "inf"), "utf-8", "infinity on line 9"),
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
    np.testing.assert_allclose(np.sort(raw(task), axis=0), np.array(rows)[:, :2])
    with pytest.raises(TeachingError, match="--decimal"):
        read(whole := "income;height;y\n" + "\n".join(lines).replace(",", ""), target="y")
    assert raw(read(whole, target="y", decimal=",")).max() == pytest.approx(2875)
    assert raw(read(whole, target="y", decimal="."))[:, 0].min() == pytest.approx(1)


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


@pytest.mark.parametrize("name", ["data.xls", "data.json", "data.feather"])
def test_an_unsupported_format_is_named(name):
    FRAME.to_feather(name) if "json" not in name else FRAME.to_json(name, orient="records")
    with pytest.raises(TeachingError, match=f"the {Path(name).suffix} format"):
        Task.from_table(name, "outcome")


@pytest.mark.parametrize(("point", "thousands", "separator"), [",.;", ".,\t"])
def test_a_column_is_typed_from_all_of_its_cells(point, thousands, separator):
    rents = np.r_[np.resize(range(400, 999), 30_000), 1005, 1200]
    kids = [*np.resize(["1", "2"], 30_001), "more"]
    lines = (
        separator.join([f"{rent:_}".replace("_", thousands), f"{rent % 7}{point}5", kid])
        for rent, kid in zip(rents, kids, strict=True)
    )
    task = read("\n".join([separator.join(["rent", "area", "kids"]), *lines]), target="kids")
    np.testing.assert_allclose(np.sort(raw(task)[:, 0]), np.sort(rents))
    assert task.classes == ("1", "2", "more")


def test_a_file_with_no_header_is_read_by_position():
    body = FRAME.to_csv(index=False, header=False)
    assert_same(read(body, target="3", header=False), read(CLEAN))
    assert_same(read("0,1,2,3\n" + body, target="3"), read(CLEAN))
    with pytest.raises(TeachingError, match="header=False"):
        read("1,5,3,0\n" + body, target="3")
    assert_same(read("1,5,0,3\n" + body, target="3", header=True), read(CLEAN))


def test_an_error_cell_is_a_missing_value():
    value = str(FRAME.ratio[7])
    task = read(CLEAN.replace(value, "#DIV/0!"))
    assert_same(task, read(CLEAN.replace(value, "")))
    assert "filled 1 missing value(s) of 'ratio' with its median" in task.notes


def test_line_numbers_count_the_lines_inside_quotes():
    text = edited(9, lambda line: line + ",1").replace("New York", '"New\nYork"', 1)
    with pytest.raises(TeachingError, match="Line 10 has"):
        read(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "dropped"),
    [
        ("year", range(1970, 2020), False),
        ("temperature", range(50), False),
        ("price_index", range(100, 150), False),
        ("Reynolds number", np.arange(50) * 7919 + 10**4, False),
        ("invoice", np.arange(50) * 7919 + 10**4, False),
        ("invoice", range(1, 51), True),
        ("amount paid", RNG.permutation(5000)[:50], False),
        ("price", RNG.permutation(10**6)[:50] + 10**4, False),
        ("PassengerId", [*range(1, 50), 7], True),
        ("customer no", [*range(1001, 1050), 1007], True),
        ("member", range(500_001, 500_051), True),
        ("ticket", [f"PC {i}" if i % 4 == 0 else str(i) for i in range(1600, 1650)], True),
    ],
)
def test_identifiers_are_dropped_and_features_are_not(name, values, dropped):
    features, notes = with_column(list(values), name)
    assert (features.shape[1], "identifier" in notes and "dropped" in notes) == (
        1 - dropped,
        dropped,
    )
    assert with_column(list(values), name, keep=name)[0].shape[1] > 0


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (["2020-01-31", "2021-05-02"], "dates"),
        (["31.01.2020", "02.05.2021"], "dates"),
        (["1/31/2020 10:00", "5/2/2021 11:30"], "dates"),
        (["31 Jan 2020", "May 2, 2021"], "dates"),
        (
            [f"I would, on the whole,\ngive it {i}" + ", yes" * (i % 3) for i in range(50)],
            "free text",
        ),
    ],
)
def test_dates_and_free_text_are_reported_as_dropped(values, reason):
    features, notes = with_column(values)
    assert not features.size and "dropped" in notes and reason in notes


def test_a_date_that_is_kept_becomes_days():
    features, _ = with_column(["2020-01-31", "2020-02-03"], keep="extra")
    assert set(features.round(6).ravel()) == {0, 3}


@pytest.mark.parametrize(
    ("values", "count"),
    [
        (["a", "A", "b"], 3),
        (["mW", "MW", "kWh"], 3),
        (["AABB", "AaBb", "aabb"], 3),
        (["yes", "Yes", "NO", "no"], 2),
        (["McDonald", "MCDONALD", "Smith"], 2),
    ],
)
def test_case_is_folded_only_where_it_means_nothing_and_either_is_noted(values, count):
    features, notes = with_column(values)
    assert features.shape[1] == count and repr(values[1]) in notes


def test_codes_stay_apart():
    codes = ["250.1", "250.10", "250", "008", "8", "NA"]
    assert with_column(codes, categorical="extra")[0].shape[1] == 6
    assert with_column([*map(str, range(100, 112)), "V45", "E849"])[0].shape[1] == 14
    assert "leading zeros" in with_column(["008", "8", "12"])[1]


def test_the_category_dtype_means_categories():
    frame = FRAME.assign(zip=pd.Categorical(np.resize([10115, 20095, 80331], 50)))
    assert Task.from_table(frame, "outcome").x_train.shape[1] == 5 + 3
    frame = FRAME.assign(outcome=pd.Categorical(np.resize(range(25), 50)))
    assert Task.from_table(frame, "outcome").classes == tuple(range(25))


def test_any_parquet_column_is_read_or_reported():
    odd = {"lists": [[1, 2]] * 50, "none": pd.array([None] * 50, "Int64")}
    FRAME.assign(**odd, day=pd.date_range("2020-01-01", periods=50)).to_parquet("data.parquet")
    task = Task.from_table("data.parquet", "outcome")
    assert_same(task, read(CLEAN))
    assert sum(note.startswith("dropped") for note in task.notes) == 3


def test_a_copy_of_the_target_draws_a_note():
    assert "copy the target" in with_column((FRAME.outcome == "left").astype(int))[1]
    assert "copy the target" in with_column(FRAME.income / 12, target="income")[1]
    assert "copy the target" not in " ".join(read(CLEAN).notes)


def test_one_name_works_where_a_list_is_expected():
    assert_same(read(CLEAN, drop="city"), read(CLEAN, drop=["city"]))


def raw_columns(task):
    return np.sort(task.scaler.x_mean + task.scaler.x_scale * np.r_[task.x_train, task.x_test], 0).T


@pytest.mark.parametrize("label", ["Total", "Total {}", "Subtotal {}", "New {} Total"])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_are_left_out_but_a_category_called_total_is_not(label, above):
    lines = ["v,region,y"]
    for region in ("North", "South"):
        rows = [f"{v}.5,{region},{'ab'[v % 2]}" for v in range(50)]
        total = [f"1250,{label.format(region)},a"]
        lines += total + rows if above else rows + total
    Path("t.csv").write_text("\n".join([*lines, "2500,Total,a"]))
    assert raw_columns(Task.from_table("t.csv", "y"))[0].max() == pytest.approx(49.5)
    losses = pd.DataFrame({"v": np.arange(60) + 0.5, "damage": ["Total", "Part", "None"] * 20})
    assert raw_columns(Task.from_table(losses.assign(y=["a", "b"] * 30), "y")).shape[1] == 60


def test_a_cell_that_is_already_a_number_is_never_rescaled():
    frame = pd.DataFrame({"o": [1.125, 2.375, 3.625, 100] * 25, "y": ["a", "b"] * 50})
    frame["e"] = [f"{i},5" for i in range(100)]
    frame.to_excel("t.xlsx", index=False)
    for table in ("t.xlsx", frame.astype(object)):
        np.testing.assert_allclose(raw_columns(Task.from_table(table, "y"))[0], np.sort(frame.o))


def test_thousands_beside_tens_are_refused_and_a_word_among_levels_is_named():
    frame = pd.DataFrame({"v": ["12", "1.001", "97", "2.974"] * 10, "y": ["a", "b"] * 20})
    frame.to_csv("t.csv", sep="\t", index=False)
    with pytest.raises(TeachingError, match="ambiguous"):
        Task.from_table("t.csv", "y")
    notes = Task.from_table(frame.assign(v=[*"123" * 13, "x"]), "y").notes
    assert "read 'v' as categories, since it holds 'x'" in notes


def test_amounts_and_units_are_features_and_customer_numbers_are_not():
    values = np.random.default_rng(0).permutation(10**5)[:60] + 10**5
    names = "amount_paid", "AmountPaid", "lipid", "price_per_order", "CustomerNumber", "userid"
    frame = pd.DataFrame(dict.fromkeys(names, values)).assign(y=pd.cut(np.arange(60), 3))
    task = Task.from_table(frame.assign(weight=[f"{60 + i / 2} kg" for i in range(60)]), "y")
    assert len(task.classes) == 3 and task.x_train.shape[1] == 5
    np.testing.assert_allclose(raw_columns(task)[4], 60 + np.arange(60) / 2)
