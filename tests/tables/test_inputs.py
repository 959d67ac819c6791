import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.tables.inputs import Expected, read_cells, read_inputs, read_stored_inputs
from betahat.tables.schema import ReadAs, ReadOptions
from tests.tables.saving import arrow, parquet, workbook

NUMBER, FLAG, DAY = Expected("numeric"), Expected("boolean"), Expected("datetime")
PLAIN = ReadAs(format="csv", delimiter=",", decimal=".")
GERMAN = ReadAs(format="csv", delimiter=";", decimal=",", dayfirst=True, missing=["-999"])


def read(content, expected, keep=(), trained_as=PLAIN, **options):
    body = pa.py_buffer(content.encode() if isinstance(content, str) else content)
    return read_inputs(body, expected, keep, ReadOptions(**options), trained_as, Settings())


def listed(cells):
    return [None if cell != cell else cell for cell in cells.to_pylist()]


ROW = {"extra": "?", "on": False, "size": 1.0, "zip": "007", "day": date(2024, 1, 2), "x": 3}


@pytest.mark.parametrize(
    "content",
    [
        "extra,on,size,zip,day,x\n?,FALSE,1.0,007,2024-01-02,3",
        "Title\nx;day;zip;size;on\n3,0;2 Jan 2024; 007 ;1,0;no\n",
        json.dumps(ROW, default=str),
        parquet({name: [value] for name, value in ROW.items()}),
        arrow({name: [value] for name, value in ROW.items()}),
        workbook(Sheet=[list(ROW), list(ROW.values())]),
    ],
    ids=["csv", "semicolons", "json", "parquet", "arrow", "xlsx"],
)
def test_one_row_reads_the_same_in_every_format(content):
    expected = {
        "x": NUMBER,
        "zip": Expected("categorical", ["007", "7"]),
        "size": Expected("categorical", ["1", "2"]),
        "on": FLAG,
        "day": DAY,
    }
    row = {"x": 3.0, "zip": "007", "size": "1", "on": False, "day": datetime(2024, 1, 2)}
    assert read(content, expected).values.to_pylist() == [row]
    for name, value in json.loads(json.dumps(ROW, default=str)).items():
        if name in expected:
            assert read_cells(name, [value], expected[name], PLAIN).to_pylist() == [row[name]]


@pytest.mark.parametrize(
    ("expected", "trained_as", "cells", "values"),
    [
        (NUMBER, PLAIN, [1, "3.5", None, "NA", "007", "1,234"], [1, 3.5, None, None, 7, 1234]),
        (NUMBER, GERMAN, ["1,234", -999, 1.234], [1.234, None, 1.234]),
        (NUMBER, GERMAN, ["3.5"], [3.5]),
        (FLAG, PLAIN, [True, "false", 0, "T", None], [True, False, False, True, None]),
        (DAY, GERMAN, ["02/01/2024", None], [datetime(2024, 1, 2), None]),
        (
            Expected("categorical", ["1", "7"]),
            PLAIN,
            [1, 1.0, "1.0", "007", 2.0],
            ["1", "1", "1", "007", "2"],
        ),
        (Expected("categorical", ["1.0", "TRUE"]), PLAIN, [1, True], ["1.0", "TRUE"]),
        (Expected("categorical", ["EU", "NA"]), PLAIN, ["NA", "", None], ["NA", None, None]),
        (Expected("categorical", ["male"]), PLAIN, ["NA", " male", "Male"], [None, "male", "male"]),
        (Expected("categorical", [str(2**53)]), PLAIN, [2**53 + 1], [str(2**53 + 1)]),
        (Expected("categorical", ["a"]), PLAIN, [None], [None]),
        (DAY, PLAIN, [], []),
        (Expected("categorical", ["Lyon", "LYON"]), PLAIN, ["Lyon", "LYON", "lyon"], ["Lyon", "LYON", "lyon"]),
        (Expected("categorical", ["'40-49'", "<=50K"]), PLAIN, ["40-49", "<=50K."], ["'40-49'", "<=50K"]),
        (Expected("categorical", ["No", "Yes"]), PLAIN, [True, "FALSE"], ["Yes", "No"]),
        (Expected("categorical", ["0", "1", "2"]), PLAIN, [True], ["true"]),
        (Expected("numeric", zero_to_one=True), PLAIN, [True, "FALSE", 0.5, None], [1, 0, 0.5, None]),
        (Expected("numeric", [0, 1]), PLAIN, [True, 0], [1, 0]),
        (Expected("numeric", [0.1, 2**24]), PLAIN, [float(np.float32(0.1)), 2**24 + 1], [0.1, 2**24 + 1]),
        (Expected("numeric", [float(np.float32(0.1))]), PLAIN, [0.1, 0.2], [float(np.float32(0.1)), 0.2]),
        (NUMBER, ReadAs(format="csv", missing_words=["Unknown"]), ["Unknown", 2], [None, 2]),
    ],
)
def test_cells_are_read_with_the_models_kinds_alone_or_together(expected, trained_as, cells, values):
    assert listed(read_cells("c", cells, expected, trained_as)) == values
    assert [listed(read_cells("c", [cell], expected, trained_as))[0] for cell in cells] == values


@pytest.mark.parametrize(
    ("expected", "cell"),
    [
        (FLAG, "maybe"),
        (FLAG, 2),
        (NUMBER, "abc"),
        (NUMBER, True),
        (NUMBER, 10**400),
        (NUMBER, np.inf),
        (NUMBER, [1]),
        (DAY, 5),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_cell_is_refused_with_its_column_and_row(expected, cell):
    with pytest.raises(Invalid, match=r"'c' .* row 1\b") as refusal:
        read_cells("c", [None, cell], expected, PLAIN)
    assert refusal.value.code == "invalid_value"


def test_training_settles_what_a_file_leaves_open():
    inputs = read("x;y;day\n1.234;-999;02/01/2024\n", {"x": NUMBER, "y": NUMBER, "day": DAY}, trained_as=GERMAN)
    assert inputs.values.to_pylist() == [{"x": 1234, "y": None, "day": datetime(2024, 1, 2)}]
    with pytest.raises(Invalid, match="dayfirst"):
        read("day\n02/01/2024\n", {"day": DAY})


def test_a_typed_decimal_is_not_read_with_the_training_files_mark():
    content = parquet({"x": [Decimal("1.500")]})
    assert read(content, {"x": NUMBER}, trained_as=GERMAN).values.to_pydict() == {"x": [1.5]}


def test_a_file_that_shows_its_own_mark_is_believed():
    for content in ("x;k\n1.234;a\n2.5;b\n", "x,k\n1.234,a\n", "x\n1.234\n2.5\n"):
        assert read(content, {"x": NUMBER}, trained_as=GERMAN).values["x"][0].as_py() == 1.234


@pytest.mark.parametrize("content", ["a,b\n", "V0,V1\na,b\n"])
def test_a_model_trained_without_a_header_takes_files_with_or_without_one(content):
    assert read(content, {"V1": Expected("categorical", ["b"])}).values.to_pydict() == {"V1": ["b"]}


def test_an_absent_input_is_named_with_the_nearest_column():
    with pytest.raises(Invalid, match=r"needs 'area'.*Did you mean 'arae'") as refusal:
        read("arae,b\n1,2\n", {"area": NUMBER, "b": NUMBER})
    assert refusal.value.code == "missing_input"


def test_a_wrong_cell_in_a_file_is_placed_on_its_line_and_other_columns_are_not_judged():
    content = "x,junk\n1,1\n2,2\n\n3O,3\n4,4O\n"
    with pytest.raises(Invalid, match="'3O' at line 5"):
        read(content, {"x": NUMBER})
    assert read(content.replace("3O", "3"), {"x": NUMBER}).values["x"].to_pylist() == [1, 2, 3, 4]


def test_a_row_of_missing_values_still_gets_its_place():
    assert listed(read("x,y\nNA,NA\n1,2\n", {"x": NUMBER}).values["x"]) == [None, 1]
    assert listed(read('x\n""\n1\n', {"x": NUMBER}).values["x"]) == [None, 1]


def test_kept_columns_come_as_written():
    inputs = read("id,x\n007,1.50\nNA,2\n", {"x": NUMBER}, keep=["id", "x"])
    assert inputs.kept.to_pydict() == {"id": ["007", "NA"], "x": ["1.50", "2"]}
    assert inputs.values.to_pydict() == {"x": [1.5, 2]}
    assert read(arrow({"id": [2**60], "x": [1.0]}), {"x": NUMBER}, keep=["id"]).kept["id"].to_pylist() == [2**60]
    with pytest.raises(Invalid, match="`keep` names 'di'"):
        read("id,x\n1,2\n", {"x": NUMBER}, keep=["di"])


def test_a_model_without_inputs_learns_the_number_of_rows():
    assert len(read("x,y\n1,2\n3,4\n", {}).values) == 2


@pytest.mark.usefixtures("small_chunks")
def test_whole_numbers_and_fractions_may_lie_in_different_chunks():
    values = read("x,y\n" + "1,2\n" * 300 + "0.5,2\n", {"x": NUMBER, "y": NUMBER}).values
    assert values.to_pydict() == {"x": [1] * 300 + [0.5], "y": [2] * 301}


def test_arrow_floats_are_not_copied():
    body = pa.py_buffer(arrow({"x": np.ones(100, np.float32)}))
    (cells,) = read_inputs(body, {"x": NUMBER}, [], ReadOptions(), PLAIN, Settings()).values["x"].chunks
    assert cells.type == pa.float32()
    assert body.address <= cells.buffers()[1].address < body.address + body.size


@pytest.mark.parametrize(
    ("content", "names"),
    [("x,y\n1,2\n,\n3,4\n,\n", "xy"), ("x\n1\n\n3\n\n", "x"), (workbook(Sheet=[["x", "y"], [1, 2], [], [3, 4]]), "xy")],
)
def test_an_empty_row_among_inputs_keeps_its_place(content, names):
    assert listed(read(content, dict.fromkeys(names, NUMBER)).values["x"]) == [1, None, 3]


def test_a_fault_after_an_empty_row_is_found_on_its_line():
    for content, names in (("x,y\n1,2\n,\n3z,4\n", "xy"), ("x\n1\n\n3z\n", "x")):
        with pytest.raises(Invalid, match="line 4"):
            read(content, dict.fromkeys(names, NUMBER))


def test_a_row_without_even_an_id_is_left_out_with_a_warning():
    inputs = read("id,x\na,1\n,\nb,3\n", {"x": NUMBER})
    assert listed(inputs.values["x"]) == [1, 3]
    assert [warning.code for warning in inputs.warnings] == ["empty_rows"]


def test_json_text_reads_the_same_in_any_batch():
    for others in ([], ["2.5"], ["2,5"]):
        assert read_cells("x", ["1.234", *others], NUMBER, GERMAN)[0].as_py() == 1.234
    assert read_cells("day", ["03/02/2020"], DAY, GERMAN)[0].as_py() == datetime(2020, 2, 3)
    with pytest.raises(Invalid, match="02/13/2020"):
        read_cells("day", ["03/02/2020", "02/13/2020"], DAY, GERMAN)


def test_words_in_a_file_are_missing_only_where_an_upload_would_take_them_so():
    inputs = read("x,y\n1908,:\nUnknown,:\n1921,:\n", {"x": NUMBER, "y": NUMBER})
    assert inputs.values.to_pydict() == {"x": [1908, None, 1921], "y": [None] * 3}
    assert [(warning.code, warning.columns) for warning in inputs.warnings] == [("words_as_missing", ["x", "y"])]
    with pytest.raises(Invalid, match="'Lyon' at line 2"):
        read("x,y\nLyon,1\nNice,2\n", {"x": NUMBER})


def test_a_name_that_could_mean_either_of_two_columns_matches_neither():
    with pytest.raises(Invalid, match="needs 'age'"):
        read("AGE,Age\n1,2\n", {"age": NUMBER})
    assert read("AGE,age\n1,2\n", {"age": NUMBER}).values.to_pydict() == {"age": [2]}


def test_a_kept_column_may_be_an_input_under_the_files_spelling():
    inputs = read("AGE,n\n07,2\n", {"age": NUMBER}, keep=["AGE"])
    assert (inputs.values.to_pydict(), inputs.kept.to_pydict()) == ({"age": [7]}, {"AGE": ["07"]})


def test_libsvm_rows_need_not_mention_every_input():
    assert read("0 1:0.5\n", {"V1": NUMBER, "V3": NUMBER}).values.to_pydict() == {"V1": [0.5], "V3": [0]}


def test_a_stored_table_is_read_in_place(load):
    loaded = load("x,town,month\n1,Lyon,2024-01\n2,NICE,2024-02\n")
    # A model may have months as levels, by the `kind` option.
    expected = {"x": NUMBER, "town": Expected("categorical", ["Lyon", "Nice"])}
    expected["month"] = Expected("categorical", ["2024-01", "2024-02"])
    values = read_stored_inputs(loaded.table, loaded.info.read_as, expected, [], PLAIN, Settings()).values
    assert values.to_pydict() == {"x": [1, 2], "town": ["Lyon", "Nice"], "month": ["2024-01", "2024-02"]}
    mapped = loaded.table.buffer
    for name in ("x", "town"):
        assert mapped.address <= values[name].chunk(0).buffers()[1].address < mapped.address + mapped.size


def test_a_title_or_a_first_row_of_missing_values_is_not_taken_for_a_header():
    assert read("Age,\nage,n\n7,1\n", {"age": NUMBER}).values.to_pydict() == {"age": [7]}
    trained_as = ReadAs(format="csv", missing_words=["withheld"])
    inputs = read("x,y\nwithheld,withheld\n1,2\n3,4\n", {"x": NUMBER, "y": NUMBER}, trained_as=trained_as)
    assert inputs.values["x"].to_pylist() == [None, 1, 3]


def test_a_total_among_rows_to_predict_is_scored_with_a_warning():
    content = "town,x\nEly,1\nRye,2\nTotal,3\n"
    inputs = read(content, {"x": NUMBER})
    assert (len(inputs.values), [warning.code for warning in inputs.warnings]) == (3, ["totals_row"])
    assert read(content, {"x": NUMBER}, skip_footer=1).values.to_pydict() == {"x": [1, 2]}
