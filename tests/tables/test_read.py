import gzip
import json
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

from betahat.errors import Invalid, TooLarge
from betahat.settings import Settings
from betahat.tables.schema import ReadOptions
from tests.tables.saving import arrow, column, parquet, short, workbook

XY = {"x": [1, 3, 5], "y": [2.5, 4.5, 6.5]}
BODY = "1,2.5\n3,4.5\n5,6.5\n"


@pytest.mark.parametrize(
    "content",
    [
        "Sales, by year\n\nx,y\n" + BODY,
        "Exported,2024-01-31\nSource,finance\n\nx,y\n" + BODY,
        "# made by a script, today\nx,y\n" + BODY + "# the end\n",
        "# a remark\n" * 500 + "x,y\n" + BODY,
        "# x y\n1 2.5\n3 4.5\n5 6.5\n",
        "# x,y\n" + BODY,
        "x,y,\n" + BODY,
        "x,y\n" + BODY.replace("\n", ",\n"),
        "x,y\n1,2.5\n,\n  \n\n3,4.5\n5,6.5\n,\n",
        '"x", "y"\n"1", "2.5"\n"3", "4.5"\n"5", "6.5"',
        "  x    y\r  1  2.5 \r  3  4.5\r  5  6.5",
        "Sales, north\nSales, south\nx;y\n1;2,5\n3;4,5\n5;6,5\n",
        "x y\n1 2,5\n3 4,5\n5 6,5\n",
        "x|y\n1|2.5\n3|4.5\n5|6.5\n",
        "```csv\nx,y\n" + BODY + "```\n",
        gzip.compress(b'{"x": 1, "y": 2.5}\n{"y": 4.5, "x": 3}\n\n{"x": "5", "y": 6.5}'),
        workbook(
            Notes=[["Read me"]],
            Data=[[], [None, "x", "y"], [None, 1, 2.5], [], [None, 3, "4.5"], [None, 5, 6.5]],
        ),
        arrow(XY, pa.ipc.new_file, "zstd"),
        parquet({"x": pa.array([1, 3, 5], pa.uint8()), "y": [Decimal("2.5"), Decimal("4.5"), Decimal("6.5")]}),
    ],
    ids=short,
)
def test_the_table_is_found_however_it_is_laid_out(load, content):
    assert load(content).values == XY


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("1,2,3\n4,5,6\n7,8,9\n", ["V0", "V1", "V2"]),
        ("1,2,\n4,5,\n", ["V0", "V1"]),
        ("1,,\n4,5,6\n7,8,9\n", ["V0", "V1", "V2"]),
        ("p,x,s\ne,x,s\np,b,y\ne,b,s\n", ["V0", "V1", "V2"]),
        ("more,2\n2,4\n4,4\nmore,2\n2,2\n4,2\n", ["V0", "V1"]),
        ("name,colour\nfig,green\nplum,blue\n", ["name", "colour"]),
        ("country,2019,2020\nPeru,5,6\nChad,7,8\n", ["country", "2019", "2020"]),
        ("0,1\n0.5,0.25\n0.75,0.5\n", ["0", "1"]),
        ("s,400,402,404,406,408\na,.1,.2,.3,.1,.5\n", ["s", "400", "402", "404", "406", "408"]),
        ("Title here\na b c\n1 2 x\n3 4 y\n", ["a", "b", "c"]),
        ("1900,2100\n1901,1500\n2300,2400\n", ["V0", "V1"]),
        ("#,x\n1,5\n2,7\n", ["#", "x"]),
        ("a,a,a_2,\n1,2,3,4\n", ["a", "a_3", "a_2", "V3"]),
        ("price\n1,5\n2,25\n", ["price"]),
        ("full name\nAda King\nAlan Turing\n", ["full name"]),
        ("address\n12 Main St\n14 High St\n", ["address"]),
        ("day\n31 Jan 2024\n1 Feb 2024\n", ["day"]),
        ("id,tags\n1,a;b\n2,c;d\n", ["id", "tags"]),
        ("PAR1,PAR2\n1,2\n", ["PAR1", "PAR2"]),
        ("[id],[x]\n1,2\n", ["[id]", "[x]"]),
    ],
)
def test_names_are_told_from_data(load, content, names):
    assert list(load(content).columns) == names


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,250.50", "-$3", "($4.50)", "12 %", "−2", "1e3"], [1250.5, -3, -4.5, 12, -2, 1000]),
        (["1.250,5 €", "1\u00a0234,5", "1.000", "7"], [1250.5, 1234.5, 1000, 7]),
        (["12,34,567", "1'234.5"], [1234567, 1234.5]),
        (["1", " NA ", "-", "?", "#DIV/0!", "none", ""], [1, *[None] * 6]),
        (["007", "12"], ["007", "12"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["07.5", "08"], [7.5, 8]),
        (["9007199254740993", "1"], ["9007199254740993", "1"]),
        (["9007199254740992", "1e20"], [2**53, 1e20]),
        (["EU", "NA", ""], ["EU", "NA", None]),
        (["Europe", "NA", "None", "-"], ["Europe", None, "None", "-"]),
        (["True", "FALSE", "true", "NA"], [True, False, True, None]),
        (["T", "F"], [True, False]),
        (["F", "F"], ["F", "F"]),
        (["yes", "no"], ["yes", "no"]),
        ([*"012" * 9, "3+", "3+"], [*"012" * 9, "3+", "3+"]),
        (["Zu\u0308rich ", "Zürich"], ["Zürich", "Zürich"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1/31/24 2:05 PM", "2/1/24 12:00 AM"], ["2024-01-31T14:05:00", "2024-02-01"]),
        (["01.02.2024", "3 March 2024", "Apr 5, 2024"], ["2024-02-01", "2024-03-03", "2024-04-05"]),
        (
            ["2024-01-01T00:30:00+01:00", "2024-06-01 12:00:00.25Z"],
            ["2023-12-31T23:30:00", "2024-06-01T12:00:00.250000"],
        ),
    ],
)
def test_cells_keep_their_meaning(load, cells, values):
    assert load(column(*cells)).values["c"] == values


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (column("1,234", "2,500"), {"decimal": ","}, [1.234, 2.5]),
        (column("1,234", "2,500"), {"decimal": "."}, [1234, 2500]),
        ("k;c\n0,5;1.234\n", {}, [1234]),
        (column("02/01/2024"), {"dayfirst": True}, ["2024-01-02"]),
        (column("02/01/2024"), {"dayfirst": False}, ["2024-02-01"]),
        (column("-999", "-999.0", "2"), {"missing": ["-999"]}, [None, None, 2]),
        (column("EU", "NA"), {"missing": ["NA"]}, ["EU", None]),
        (column("007", "8"), {"kind": ["c:numeric"]}, [7, 8]),
        (column("1", "2"), {"kind": ["c:categorical"]}, ["1", "2"]),
        (column("yes", "0"), {"kind": ["c:boolean"]}, [True, False]),
        (parquet({"c": [1.0, 2.5, None]}), {"kind": ["c:categorical"]}, ["1", "2.5", None]),
        (column("1", "2") + "Total\t3\nSource: us\n\n", {"skip_footer": 2}, [1, 2]),
        (column("1", "2").replace("0\t", "a\t") + "Total\t3\n", {"skip_footer": 0}, [1, 2, 3]),
        (arrow({"c": [1, 2, 3]}), {"skip_footer": 1}, [1, 2]),
        ("1:2\n3:4\n", {"delimiter": ":", "columns": "k,c"}, [2, 4]),
        ("5,6\n3,4\n", {"header": True, "columns": "k,c"}, [4]),
        ("k,c\n1,Łódź\n".encode("cp1250"), {"encoding": "cp1250"}, ["Łódź"]),
        (workbook(A=[["k", "c"], [1, 2]], B=[["k", "c"], [3, 4]]), {"sheet": "B"}, [4]),
    ],
    ids=short,
)
def test_options_settle_the_reading(load, content, options, values):
    assert load(content, **options).values["c"] == values


@pytest.mark.parametrize(
    ("content", "code", "named"),
    [
        ("", "empty_file", "empty"),
        ("x,y\n", "no_rows", "no rows"),
        ("[]", "no_rows", "no rows"),
        ("x,y\n1,2\n\n3\n", "ragged_row", "Line 4"),
        ("x,y\n1,2,3\n", "ragged_row", "Line 2"),
        ("order,x,y\n#1,2,3\n#2,3\n#3,4,5\n", "ragged_row", "Line 3"),
        (parquet({"a": [Decimal("1.500")], "b": ["2,5"]}), "mixed_decimal_marks", "'2,5'"),
        ("x,y,z\n1,2\n3,4\n", "ragged_row", "Line 2"),
        ('x,y\n1,"a\n2,b\n', "unclosed_quote", "line 2"),
        ('x,y\n1,"a\n2,"b"\n3,c"\n', "unclosed_quote", "line 2"),
        ('x,y\n"a\nb",1\nc,2\nd,3\n\ne,4O\n', "invalid_value", "'4O' at line 7"),
        ("1O,2,3\n4,5,6\n7,8,9\n1,5,2\n", "invalid_value", "header=true"),
        (column("1.5", "-inf"), "invalid_value", "'-inf' at line 3"),
        (column("1.5", "1e999"), "invalid_value", "'1e999' at line 3"),
        (parquet({"c": [1.5, np.inf]}), "invalid_value", "'inf' at row 1"),
        (arrow({"c": pa.array([2**62], pa.timestamp("s"))}), "invalid_value", "not a date"),
        (column("2024-02-28", "2024-02-30"), "invalid_value", "2024-02-30"),
        (column("1.5", "2,5"), "mixed_decimal_marks", "'2,5'"),
        ("a;b\n1.5;2,5\n2.5;3,5\n", "mixed_decimal_marks", "decimal"),
        (column("1.250", "890", delimiter=";"), "ambiguous_decimal", "'1.250'"),
        (column("13/01/2024", "01/13/2024"), "mixed_date_orders", "'01/13/2024'"),
        ("k,x\n" + "a,2\n" * 6 + ",12\n", "totals_row", "line 8"),
        (workbook(A=[["k", "c"], [1, 2]], B=[["k", "c"], [3, 4]]), "several_sheets", "'A', 'B'"),
        ('{"data": [{"x": 1}]}', "invalid_json", "wrapped"),
        ('{"x": 1}\n{"x": \n', "invalid_json", "Line 2"),
        ("[[1, 2]]", "invalid_json", "not an object"),
        ("<!DOCTYPE html><p>Sign in</p>", "unreadable_file", "web page"),
        (gzip.compress(BODY.encode())[:-9], "unreadable_file", "cut off"),
        (parquet(XY)[:-20], "unreadable_file", "cut off"),
    ],
    ids=short,
)
def test_a_broken_or_ambiguous_file_is_refused_by_name(load, content, code, named):
    with pytest.raises(Invalid) as refusal:
        load(content)
    assert refusal.value.code == code
    assert named in refusal.value.detail


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (column("Yes", "yes", "no"), "case_variants"),
        (column("12 kg", "14 kg"), "numbers_as_text"),
        (column("", ""), "empty_columns"),
        (column('"1,234"', delimiter=","), "guessed_decimal"),
        (column("Málaga", "Orléans").encode("cp1252"), "guessed_encoding"),
        ("x,x\n1,2\n", "renamed_columns"),
        ("Sales\nx,y\n" + BODY, "skipped_lines"),
        ("k,2019,2020\na,5,6\n", "guessed_header"),
    ],
)
def test_a_guess_is_owned_up_to(load, content, code):
    assert load(content).warnings == [code]


@pytest.mark.parametrize(
    ("content", "limit", "error", "code"),
    [
        (gzip.compress(b"x,y\n" + b"1,2\n" * 10**5), {"max_upload_bytes": 10**4}, TooLarge, "too_large"),
        (
            arrow({"x": np.zeros(10**5)}, compression="zstd"),
            {"max_upload_bytes": 10**4},
            TooLarge,
            "too_large",
        ),
        (parquet({"x": ["a" * 1000] * 1000}), {"max_upload_bytes": 10**5}, TooLarge, "too_large"),
        (workbook(A=[["x", "y"], [1, 2]]), {"max_document_bytes": 6000}, TooLarge, "too_large"),
        (json.dumps([{"x": 1}] * 100), {"max_document_bytes": 100}, TooLarge, "too_large"),
        ("a,b,c\n1,2,3\n", {"max_columns": 2}, Invalid, "too_many_columns"),
        (column("a" * 101), {"max_cell_bytes": 100}, Invalid, "cell_too_long"),
        ("a" * 1000, {"max_cell_bytes": 10, "max_columns": 2}, Invalid, "cell_too_long"),
        ('[{"x": [[1]]}]', {"max_json_depth": 3}, Invalid, "json_too_deep"),
        ("[" * 100_000, {}, Invalid, "json_too_deep"),
    ],
    ids=short,
)
def test_limits_hold(load, content, limit, error, code):
    with pytest.raises(error) as refusal:
        load(content, limit)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    "options",
    [{"encoding": "rot13"}, {"encoding": "nope"}, {"delimiter": "ab"}, {"kind": ["x:text"]}, {"sep": ","}],
)
def test_unusable_options_are_refused(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_microseconds_whatever_its_unit(load, unit):
    assert load(arrow({"c": pa.array([timedelta(seconds=2)], pa.duration(unit))})).values == {"c": [2_000_000]}


def test_a_misspelt_encoding_in_the_settings_is_refused_before_any_file_is_read():
    with pytest.raises(ValidationError, match="'cp1525' is not"):
        Settings(encodings="utf-8,cp1525")


def test_typed_decimals_keep_their_value_under_a_decimal_comma(load):
    assert load(parquet({"a": [Decimal("1.500")], "b": ["2,5"]}), decimal=",").values == {"a": [1.5], "b": [2.5]}


@pytest.mark.parametrize("rows_above", [0, 300])
@pytest.mark.parametrize(
    ("written", "cell", "escaped"),
    [
        (r'"say \"hi\", Joe"', 'say "hi", Joe', True),
        (r'"TV 42\""', 'TV 42"', True),
        (r'"a \" b\c"', r'a " b\c', True),
        (r'"C:\data\"', "C:\\data\\", None),
        (r'"{""a"": ""\""x\""""}"', r'{"a": "\"x\""}', None),
    ],
)
def test_a_backslash_escapes_a_quote_only_where_it_must(load, small_chunks, rows_above, written, cell, escaped):
    loaded = load(column(*['"plain"'] * rows_above, written, '"last"', delimiter=","))
    assert loaded.values["c"] == ["plain"] * rows_above + [cell, "last"]
    assert loaded.info.read_as.escaped_quotes is escaped


def test_a_misspelt_column_in_an_option_gets_a_suggestion(load):
    with pytest.raises(Invalid, match="Did you mean 'price'"):
        load("price\n1\n", kind=["prise:numeric"])


@pytest.mark.usefixtures("small_chunks")
class TestFarDownTheFile:
    ROWS = "".join(f"{10000 + row},{row}.5,{row},town\n" for row in range(300))
    START = "zip,x,n,city\n" + ROWS

    def test_a_late_row_decides_the_kind_of_the_whole_column(self, load):
        values = load(self.START + "00501,$7.25,0.5,town\n").values
        assert values["zip"] == [*map(str, range(10000, 10300)), "00501"]
        assert values["x"] == [*(row + 0.5 for row in range(300)), 7.25]
        assert values["n"] == [*range(300), 0.5]

    def test_the_encoding_is_taken_from_the_first_accent(self, load):
        loaded = load((self.START + "10001,1,1,Orléans\n").encode("cp1252"))
        assert (loaded.values["city"][-1], loaded.info.read_as.encoding) == ("Orléans", "cp1252")

    @pytest.mark.parametrize("row", ["1,2,3\n", "1,2O,3,a\n", '1,2,3,"a\n', "1,2,3,\udcff\n"])
    def test_a_fault_is_placed_on_its_line(self, load, row):
        content = self.START.replace("town", "Zürich", 1) + "\n" + row + self.ROWS
        with pytest.raises(Invalid, match=r"ine 303\b"):
            load(content.encode(errors="surrogateescape"))

    def test_a_first_accent_may_be_cut_by_a_block(self, load):
        assert load(("c\n" + "a" * 253 + "é\n").encode()).values["c"] == ["a" * 253 + "é"]

    def test_a_footer_may_span_chunks(self, load):
        assert load(self.START, skip_footer=100).values["n"] == list(range(200))


def test_blocks_have_the_stored_form(load):
    loaded = load("x,y,g\n" + "1,2,b\n,4,é\n5,6,\n7,8,Z\n" * 5, {"block_rows": 8})
    assert [len(block) for block in loaded.table.blocks] == [8, 8, 4]
    for block in loaded.table.blocks:
        assert block["x"].buffers()[0] is None
        assert block["y"].buffers()[1].address - block["x"].buffers()[1].address == 8 * len(block)
        assert block["g"].type == pa.dictionary(pa.int32(), pa.string())
        assert block["g"].dictionary.to_pylist() == ["Z", "b", "é"]
        assert np.isnan(block["x"][1].as_py())


def test_text_with_too_many_values_is_stored_plain(load, monkeypatch):
    monkeypatch.setattr("betahat.tables.levels.MOST_LEVELS", 2)
    loaded = load(column("a", "b ", "NA", "c"))
    assert loaded.table.schema.field("c").type == pa.string()
    assert loaded.values["c"] == ["a", "b", None, "c"]
    assert loaded.columns["c"].identifier


def test_typed_columns_keep_their_values(load):
    zone = timezone(timedelta(hours=2))
    columns = {
        "id": [2**53 + 1, 1],
        "code": pa.array([7, 8]).dictionary_encode(),
        "day": [date(2024, 1, 31), None],
        "at": [datetime(2024, 1, 1, 12, tzinfo=zone), None],
        "tags": [["a"], None],
    }
    assert load(arrow(columns)).values == {
        "id": ["9007199254740993", "1"],
        "code": ["7", "8"],
        "day": ["2024-01-31", None],
        "at": ["2024-01-01T10:00:00", None],
        "tags": ['["a"]', None],
    }


def test_only_row_labels_are_identifiers(load):
    names = ["", "customer_id", "PassengerId", "year", "paid", "price_index", "shop_id", "name", "group"]
    rows = [[*[row] * 6, row // 2, f"n{row}", f"g{row % 21}"] for row in range(50)]
    loaded = load("\n".join(",".join(map(str, row)) for row in [names, *rows]))
    marked = [column.name for column in loaded.info.columns if column.identifier]
    assert marked == ["V0", "customer_id", "PassengerId", "shop_id", "name"]
    assert not load("0,5\n1,7\n2,6\n").columns["V0"].identifier


def test_a_column_shows_only_the_fields_of_its_kind(load):
    x, g = (column.model_dump() for column in load("x,g\n1,b\n3,a\n,b\n").info.columns)
    common = {"identifier": False}
    assert x == common | {"name": "x", "kind": "numeric", "missing": 1, "integer": True} | {
        "mean": 2,
        "std": pytest.approx(2**0.5),
        "min": 1,
        "max": 3,
    }
    levels = [{"value": "b", "count": 2}, {"value": "a", "count": 1}]
    assert g == common | {"name": "g", "kind": "categorical", "missing": 0, "distinct": 2, "levels": levels}
