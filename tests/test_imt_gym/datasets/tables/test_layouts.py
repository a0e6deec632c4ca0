"""Files with more in them than a header and its rows. Each also goes to the student it trained."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from imt_agents import evaluate, load_student
from imt_gym import Task, TeachingError

ROWS = np.arange(40)
FRAME = pd.DataFrame(
    {
        "depth": (2 + ROWS / 9).round(3),
        "town": np.resize(["north", "south", "west"], 40),
        "bought": np.where(ROWS % 7 < 3, "yes", "no"),
    }
)
HEADER, *LINES = FRAME.to_csv(index=False, float_format="%.3f").splitlines()


def written(lines, encoding="utf-8"):
    Path("t.csv").write_text("\n".join(lines), encoding=encoding)
    return "t.csv"


def student_of(task):
    result = evaluate(
        "sgd", "IMT/Select-v0", 1, env_kwargs={"task": task, "horizon": 20}, record=True
    )
    result.student(0).save("student.npz")
    return load_student("student.npz")


def assert_clean(path, target="bought", **options):
    task, clean = Task.from_table(path, target, **options), Task.from_table(FRAME, "bought")
    np.testing.assert_allclose(task.x_train, clean.x_train)
    assert task.classes == clean.classes
    np.testing.assert_allclose(
        student_of(task).predict_proba(path), student_of(clean).predict_proba(FRAME)
    )
    return " ".join(task.notes)


@pytest.mark.filterwarnings("ignore:.*hold no example")
@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, "metres,Response,Response", *LINES],
        [HEADER, "How deep?,Where?,Did you?", "{q1},{q2},{q3}", *LINES],
        [HEADER, "metres,,", *LINES],
        ["depth,2031,2031", HEADER, *LINES],
        ["depth,town,2031", HEADER, *LINES],
        [HEADER, *LINES[:9], HEADER, *LINES[9:]],
        [HEADER, *LINES, "Total,,", "Source: our survey,2031,"],
        [HEADER, *LINES[:20], "Second half,,", *LINES[20:], "166.667,Total,no"],
        [HEADER + ",remark", *(line + "," for line in LINES[:9]), *LINES[9:]],
        [HEADER + ",remark", *LINES],
        [HEADER + ",,", *(line + ",," + "ask again" * (n == 5) for n, line in enumerate(LINES))],
    ],
)
def test_a_layout_gives_the_clean_task_and_the_clean_answers(lines):
    assert_clean(written(lines))


def test_lines_that_get_no_answer_are_named_and_rows_with_no_label_get_one():
    student = student_of(Task.from_table(FRAME, "bought"))
    with pytest.warns(UserWarning, match=r"no answer for line\(s\) 4,"):
        assert len(student.predict(written([HEADER, LINES[0], "3.1,east,", "Total,,"]))) == 2
    with pytest.raises(TeachingError, match="'3x' on line 2"):
        student.predict(written(["depth,town", "3x,north", "3.1,south"]))


def test_files_with_no_header_or_with_namesakes_go_to_their_students():
    assert_clean(written(LINES), "2", header=False)
    assert_clean(written([HEADER.replace("town", "depth"), *LINES]))


def test_rows_that_stop_early_keep_the_last_cells_of_the_others():
    lines = [line + ",late" * (n % 4 == 0) for n, line in enumerate(LINES)]
    task = Task.from_table(written([HEADER + ",remark", *lines]), "bought")
    assert set(task.source.columns[2].levels) == {"late", None} and len(task.source.test_rows) == 7


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.active.append(["Results by depth", "and town"])
    for title, frame in sheets.items():
        sheet = book.create_sheet(title)
        for row in [frame.columns, *frame.to_numpy()]:
            sheet.append(list(row))
        sheet["E20"] = "ask again"
    book.save("t.xlsx")
    return "t.xlsx"


def test_a_table_on_a_later_sheet_is_found_or_named():
    assert "read the sheet 'Data'" in assert_clean(workbook(Data=FRAME))
    assert "margin" in assert_clean(workbook(Old=FRAME[:30], New=FRAME), sheet="New")
    with pytest.raises(TeachingError, match=r"Unknown sheet 'news'. Did you mean 'New'"):
        Task.from_table("t.xlsx", "bought", sheet="news")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ("да", "нет")),
        ("cp932", ("あ", "、")),
        ("utf-16-le", ("no", "yes")),
        ("cp1252", ("sí", "é")),
    ],
)
def test_an_encoding_is_told_guessed_aloud_or_refused(encoding, words):
    frame = FRAME.assign(town=np.resize(words, 40), bought=np.resize(words, 40))
    path = written(frame.to_csv(index=False).splitlines(), encoding)
    task = Task.from_table(path, "bought", encoding=encoding)
    assert set(task.classes) == set(words) and "guessed" not in " ".join(task.notes)
    try:
        said = " ".join(Task.from_table(path, "bought").notes)
    except TeachingError as error:
        said = str(error)
    assert "UTF-8" in said
    student = student_of(task)
    np.testing.assert_allclose(student.predict_proba(path), student.predict_proba(frame))
    if encoding != "utf-16-le":
        path = written(frame.to_csv(index=False).splitlines())
        np.testing.assert_allclose(student.predict_proba(path), student.predict_proba(frame))


def test_a_wrong_encoding_is_named():
    path = written([HEADER, *LINES, "3.1,Zürich,no"], "cp1252")
    for encoding, cause in (("ascii", "neither UTF-8 nor ascii"), ("klingon", "unknown encoding")):
        with pytest.raises(TeachingError, match=cause):
            Task.from_table(path, "bought", encoding=encoding)


@pytest.mark.parametrize("other", ["4,5", "4.5", "1,234.5", "a,b", "7"])
@pytest.mark.parametrize("separator", "\t;")
def test_another_column_never_changes_a_columns_numbers(other, separator):
    table = FRAME.assign(other=np.resize([other, "6"], 40))
    table.to_csv("t.csv", sep=separator, index=False, float_format="%.3f")
    try:
        assert Task.from_table("t.csv", "bought").scaler.x_mean[0] < 10
    except TeachingError as error:
        assert "--decimal" in str(error) and (other == "4,5" or separator == ";")


def test_infinity_in_the_first_row_is_no_sum():
    with pytest.raises(TeachingError, match=r"inf.* on line 2"):
        Task.from_table(written([HEADER, "inf,north,no", *LINES]), "bought")


@pytest.mark.parametrize("labels", [('pizza 12"', 'pizza 16"'), ('12"', "12'"), ('"a"', "b")])
def test_labels_keep_their_quotes(labels):
    table = FRAME.assign(bought=np.resize(labels, 40))
    table.to_csv("t.csv", index=False)
    for given in (table, "t.csv"):
        assert Task.from_table(given, "bought").classes == labels


def test_arrows_categories_are_categories():
    town = pd.arrays.ArrowExtensionArray(pa.array(FRAME.town.tolist()).dictionary_encode())
    FRAME.assign(town=town).to_parquet("t.parquet")
    assert_clean("t.parquet")


def test_the_pipeline_names_its_columns_and_features():
    pipeline = student_of(Task.from_table(FRAME, "bought")).to_sklearn()
    assert (pipeline.n_features_in_, list(pipeline.feature_names_in_)) == (2, ["depth", "town"])
    assert sorted(pipeline[:-1].get_feature_names_out()) == [
        "depth",
        "town=north",
        "town=south",
        "town=west",
    ]
