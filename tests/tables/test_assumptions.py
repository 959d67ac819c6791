"""What an upload assumes, it says in a warning; and a model then reads that same file to the same values."""

import pyarrow as pa
import pytest

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.tables.inputs import Expected, read_inputs, read_stored_inputs
from betahat.tables.schema import ReadAs, ReadOptions
from betahat.tables.write import records
from tests.tables.saving import column, short, workbook

XY = {"x": [1, 3, 5], "y": [2.5, 4.5, 6.5]}
BODY = "1,2.5\n3,4.5\n5,6.5\n"
ROWS = [[1, 2.5], [3, 4.5], [5, 6.5]]
TOWNS = {"town": ["Ely", "Rye", "Hay"], "n": [1, 2, 3]}
TOWN_ROWS = "town,n\nEly,1\nRye,2\nHay,3\n"


def read_as_model_would(loaded, content):
    """The file's values, and the stored table's, as a model of all its columns reads them."""
    expected = {
        name: Expected(found.kind, {level.value for level in found.levels} if found.kind == "categorical" else ())
        for name, found in loaded.columns.items()
    }
    trained_as = ReadAs(**loaded.info.read_as.model_dump())
    body = pa.py_buffer(content.encode() if isinstance(content, str) else content)
    from_file = read_inputs(body, expected, [], ReadOptions(), trained_as, Settings())
    stored = read_stored_inputs(loaded.table, loaded.info.read_as, expected, [], trained_as, Settings())
    for inputs in (from_file, stored):
        rows = [row for batch in inputs.values.to_batches() for row in records(batch)]
        yield {name: [row[name] for row in rows] for name in expected}


def cells(*written):
    return {"k": list(range(len(written))), "c": list(written)}


CASES = [
    # Words among numbers and dates
    (column(1.5, ":", ":", ":", 2.5), {}, cells(1.5, None, None, None, 2.5), ["words_as_missing"]),
    (column(1908, "Unknown", 1921, 1950), {}, cells(1908, None, 1921, 1950), ["words_as_missing"]),
    (column(*range(11), *["no data"] * 20), {}, cells(*range(11), *[None] * 20), ["words_as_missing"]),
    (column(1, 1, 2, 2, "**"), {}, cells(1, 1, 2, 2, None), ["words_as_missing"]),
    (column("2024-01-05", "TBD", "2024-02-06"), {}, cells("2024-01-05", None, "2024-02-06"), ["words_as_missing"]),
    (column(4, 6, 4, 6, "rotary"), {}, cells("4", "6", "4", "6", "rotary"), ["numbers_as_text"]),
    (column("Up", "Heat", 300, "Jaws"), {}, cells("Up", "Heat", "300", "Jaws"), []),
    (column("３９．５", 2), {}, cells(39.5, 2), []),
    # Labels that only look like amounts
    (column("1Fam", "2fmCon", "1Story", "2Story"), {}, cells("1Fam", "2fmCon", "1Story", "2Story"), []),
    (column("1. Male", "2. Female"), {}, cells("1. Male", "2. Female"), []),
    (column("7590-VHVEG", "5575-GNVDE"), {}, cells("7590-VHVEG", "5575-GNVDE"), []),
    (column("9th", "10th", "11th"), {}, cells("9th", "10th", "11th"), []),
    # Units
    (column("15%", 0.2, "30%"), {}, cells(15, 0.2, 30), ["mixed_units"]),
    (column("$15", "€20", "$30"), {}, cells(15, 20, 30), ["mixed_units"]),
    (column("$15", "20%"), {}, cells(15, 20), ["mixed_units"]),
    (column("$15", 20, "US$30"), {}, cells(15, 20, 30), []),
    (column("15%", 0, "30%"), {}, cells(15, 0, 30), []),
    # Two-digit years
    (column("31.01.24", "15.02.24"), {}, cells("2024-01-31", "2024-02-15"), ["guessed_year"]),
    (column("31-01-24", "15-02-24"), {}, cells("2024-01-31", "2024-02-15"), ["guessed_year"]),
    (column("05-Jan-24"), {}, cells("2024-01-05"), ["guessed_year"]),
    (column("31.12.05", "31.12.24"), {}, cells("2005-12-31", "2024-12-31"), ["guessed_year"]),
    (column("31.01.05", "28.02.23"), {}, cells("2005-01-31", "2023-02-28"), ["guessed_year"]),
    (column("15.03.22", "15.12.24"), {}, cells("2022-03-15", "2024-12-15"), ["guessed_year"]),
    (column("14.03.01", "28.03.01"), {}, cells("2001-03-14", "2001-03-28"), ["guessed_year"]),
    (column("31-12-98", "31-12-00"), {}, cells("1998-12-31", "2000-12-31"), []),
    (column("01/15/24", "02/03/24"), {}, cells("2024-01-15", "2024-02-03"), []),
    (column("1/31/67", "7/4/85"), {}, cells("2067-01-31", "1985-07-04"), ["guessed_century"]),
    (column("21-03-05", "19-01-26"), {"yearfirst": False}, cells("2005-03-21", "2026-01-19"), []),
    (column("21-03-05", "19-01-28"), {"yearfirst": True}, cells("2021-03-05", "2019-01-28"), []),
    (
        column("98.12.31", "05/1/2", "24-Jan-31"),
        {"yearfirst": True},
        cells("1998-12-31", "2005-01-02", "2024-01-31"),
        [],
    ),
    # Months and quarters
    (column("2023-12", "2024/01", "2024M02"), {}, cells("2023-12-01", "2024-01-01", "2024-02-01"), []),
    (column("Mar 2024", "2024 APR", "05/2024"), {}, cells("2024-03-01", "2024-04-01", "2024-05-01"), []),
    (column("2024Q1", "2024-Q2", "Q4 2024"), {}, cells("2024-01-01", "2024-04-01", "2024-10-01"), []),
    (column("2009-10", "2010-11"), {}, cells("2009-10", "2010-11"), []),
    (column("2011-12", "2012-13"), {}, cells("2011-12", "2012-13"), []),
    (
        column("7/1/2023", "10/1/2023", "1/1/2024", "4/1/2024"),
        {},
        cells("2023-07-01", "2023-10-01", "2024-01-01", "2024-04-01"),
        ["guessed_date_order"],
    ),
    ("date,n\n45306,1\n45307,2\n", {}, {"date": [45306, 45307], "n": [1, 2]}, ["dates_as_numbers"]),
    # Letter case
    (column("LYON", "lyon", "LYON", "Lyon."), {}, cells(*["LYON"] * 4), ["case_variants"]),
    (column("LYON", "Lyon"), {}, cells("Lyon", "Lyon"), ["case_variants"]),
    (column("LYON", "Lyon"), {"keep_case": True}, cells("LYON", "Lyon"), []),
    (column("Co", "CO"), {}, cells("Co", "CO"), []),
    # Notes below the table
    ("x,y\n" + BODY + "1) One region was not surveyed.,\n", {}, XY, ["skipped_notes"]),
    ("x,y\n" + BODY + '\n"Provisional,\nand rounded"\nSource: ONS, 2024\n\n', {}, XY, ["skipped_notes"]),
    ("x,y\n" + BODY + "(3 rows)", {}, XY, ["skipped_notes"]),
    (TOWN_ROWS + ",\n,\nData from database: WDI,\nLast Updated: 12/20/2019,\n", {}, TOWNS, ["skipped_notes"]),
    (TOWN_ROWS + "New York,\n", {}, {"town": [*TOWNS["town"], "New York"], "n": [1, 2, 3, None]}, []),
    (TOWN_ROWS + "1) a note,\n", {"skip_footer": 0}, {"town": [*TOWNS["town"], "1) a note"], "n": [1, 2, 3, None]}, []),
    (TOWN_ROWS + "Total,6\n", {"skip_footer": 1}, TOWNS, []),
    (workbook(A=[["x", "y"], *ROWS, [], ["Source: a survey"]]), {}, XY, ["skipped_notes"]),
    (workbook(A=[["x", "y"], *ROWS, ["Total", 13.5]]), {"skip_footer": 1}, XY, []),
    # Further header rows
    ("x,y\nkg,m2\n" + BODY, {}, XY, ["extra_header"]),
    ("x,y\n,%\n" + BODY, {}, XY, ["extra_header"]),
    ("x,y\n,-\n" + BODY, {}, XY, ["extra_header"]),
    ("x,y\n1,m\n" + BODY, {"header_rows": 2}, XY, ["extra_header"]),
    ("x,y\n1,2.5\n" + BODY, {"header_rows": 2}, XY, ["extra_header"]),
    ("Size,Size\nx,y\n" + BODY, {}, XY, ["extra_header"]),
    ("a,b,b\n,min,max\n1,2,3\n4,5,6\n", {}, {"a": [1, 4], "b min": [2, 5], "b max": [3, 6]}, ["extra_header"]),
    (
        "id,a,b\n,Response,Response\n1,Yes,No\n2,No,No\n3,Yes,Yes\n4,No,No\n",
        {},
        {"id": [1, 2, 3, 4], "a": ["Yes", "No", "Yes", "No"], "b": ["No", "No", "Yes", "No"]},
        ["extra_header"],
    ),
    ("x,y\nkg,m\n" + BODY, {"header_rows": 1}, {name: [None, *XY[name]] for name in XY}, ["words_as_missing"]),
    ("x y\n-----\n1 2.5\n3 4.5\n5 6.5\n=====\n", {}, XY, []),
    ("x,y\n1,2.5\nx,y\n3,4.5\n5,6.5\n", {}, XY, ["repeated_header"]),
    (workbook(A=[["x", "y"], ["kg", "m"], *ROWS]), {}, XY, ["extra_header"]),
    # Bad rows
    ('x,y\n1,2.5\n2\n3,4.5\n4,"5\n7,8,9\n5,6.5\n', {"skip_bad_rows": True}, XY, ["skipped_rows"]),
    ("x,y\n" + BODY + "the end\n", {"skip_bad_rows": True, "skip_footer": 1}, XY, ["skipped_rows"]),
    (
        "c,n\nZürich,1\n".encode() + b"B\xffb,2\n" + '"São\nPaulo",3\n'.encode(),
        {"skip_bad_rows": True},
        {"c": ["Zürich", "São\nPaulo"], "n": [1, 3]},
        ["skipped_rows"],
    ),
    ('{"x": 1}\n{"x": \n{"x": 3}\n', {"skip_bad_rows": True}, {"x": [1, 3]}, ["skipped_rows"]),
    # Options that a model remembers
    (BODY, {"columns": "x,y"}, XY, []),
    ("a,b\n" + BODY, {"columns": "x,y"}, XY, []),
    ("x:y\n1:2.5\n3:4.5\n5:6.5\n", {"delimiter": ":"}, XY, []),
    (workbook(A=[["p", "q"], [1, 2]], B=[["x", "y"], *ROWS]), {"sheet": "B"}, XY, []),
    ("c,n\nм,1\nж,2\n".encode("koi8-r"), {"encoding": "koi8-r"}, {"c": ["м", "ж"], "n": [1, 2]}, []),
    # Single quotes
    ("'a, b',1\n'it''s',2\n", {}, {"V0": ["a, b", "it's"], "V1": [1, 2]}, []),
    ("'x' 'y'\n1 2.5\n3 4.5\n5 6.5\n", {}, XY, []),
    ("c,n\n'tis,1\nrock 'n' roll,2\n", {}, {"c": ["'tis", "rock 'n' roll"], "n": [1, 2]}, []),
]


@pytest.mark.parametrize(("content", "options", "values", "warnings"), CASES, ids=short)
def test_an_upload_says_what_it_assumed_and_a_model_reads_the_same(load, content, options, values, warnings):
    loaded = load(content, **options)
    assert (loaded.values, loaded.warnings) == (values, warnings)
    assert list(read_as_model_would(loaded, content)) == [values, values]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Zürich", "Málaga", "São Paulo"]),
        ("cp1250", ["Łódź", "Kraków", "Białystok"]),
        ("cp1251", ["цена", "возраст", "кузов"]),
        ("cp1253", ["Αθήνα", "πόλη", "τιμή"]),
        ("cp1254", ["Muğla", "Eskişehir", "Şanlıurfa"]),
        ("cp932", ["東京", "さいたま", "カメラ"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("cp950", ["臺北", "高雄", "縣市"]),
        ("gb18030", ["北京", "上海", "价格"]),
    ],
)
def test_a_few_words_among_many_digits_tell_the_alphabet(load, encoding, words):
    loaded = load(column(*words * 50).encode(encoding))
    assert (loaded.values["c"], loaded.warnings) == (words * 50, ["guessed_encoding"])
    one_row = column(words[1]).encode(encoding)
    assert next(read_as_model_would(loaded, one_row))["c"] == [words[1]]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"c,n\nRen\xe9e,1\nBo\x81b,2\nAl,3\n", "wrong_encoding"),
        ("c,n\nRenée,1\n".encode() + b"Bo\xe9b,2\nAl,3\n", "wrong_encoding"),
        ("c,n\nRenée,1\nBob\nAl,3\n", "ragged_row"),
        ('c,n\nRenée,1\n"Bob,2\nAl,3\n', "unclosed_quote"),
    ],
    ids=short,
)
def test_a_bad_row_is_named_and_the_option_offered_skips_it(load, content, code):
    with pytest.raises(Invalid, match=r"ine 3\b.*`skip_bad_rows=true`") as refusal:
        load(content)
    assert refusal.value.code == code
    loaded = load(content, skip_bad_rows=True)
    assert loaded.values == {"c": ["Renée", "Al"], "n": [1, 3]}
    assert "at line 3." in loaded.info.warnings[-1].message


def test_the_count_offered_for_a_total_takes_in_the_notes_below_it(load):
    content = TOWN_ROWS + "Total,6\n\nSource: a census\n"
    with pytest.raises(Invalid, match="out with `skip_footer=2`"):
        load(content)
    assert load(content, skip_footer=2).values == TOWNS


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_left_out_rows_do_not_shift_the_line_of_a_later_fault(load, end):
    lines = ["x,y", "kg,m", *["1,2"] * 200, "x,y", "7", *["3,4"] * 200, "5,6O", "Source: us"]
    with pytest.raises(Invalid, match="'6O' at line 405"):
        load(end.join(lines), skip_bad_rows=True)


def test_an_id_is_an_identifier_though_it_repeats(load):
    loaded = load(",customer_id,row,n\n0,7,1,5\n1,8,1,6\n0,7,2,7\n1,8,2,9\n")
    assert [name for name, found in loaded.columns.items() if found.identifier] == ["V0", "customer_id"]
