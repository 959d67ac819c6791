import bz2
import gzip
import io
import lzma
import resource
import zipfile
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
import xlwt

from betahat.errors import BetahatError, Invalid, TooLarge
from betahat.tables.memory import releasing_memory
from tests.tables.saving import parquet, short, workbook

TABLE = {"x": [0, 1.5, None], "soil": ["clay", "sand", "clay"]}
FRAME = pd.DataFrame(TABLE)
CSV = b"x,soil\n0,clay\n1.5,sand\n,clay\n"
ARFF = b"% Plots\n@RELATION plots\n@attribute x real\n@attribute soil {clay,sand}\n@data\n0,clay\n1.5,sand\n?,clay\n"


def written(write, **options):
    write(sink := io.BytesIO(), **options)
    return sink.getvalue()


def archive(files):
    with zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return sink.getvalue()


def xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Plots")
    for position, (name, cells) in enumerate(TABLE.items()):
        for row, cell in enumerate([name, *cells]):
            sheet.write(row, position, cell)
    return written(book.save)


SAVED = {
    "arff": ARFF,
    "stata 114": written(FRAME.astype({"soil": "category"}).to_stata, write_index=False, version=114),
    "stata 118": written(FRAME.to_stata, write_index=False, version=118),
    "xls": xls(),
    "ods": written(FRAME.to_excel, index=False, engine="odf"),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": archive({"plots/t.csv": CSV, "__MACOSX/plots/._t.csv": b"\0", "README.txt": b"Plots"}),
    "zipped workbook": archive({"t.xlsx": written(FRAME.to_excel, index=False)}),
    "gzipped parquet": gzip.compress(parquet(TABLE)),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_table(load, name):
    assert load(SAVED[name]).values == TABLE


def test_sas_files_are_read_and_spss_is_refused_by_name(load, tmp_path):
    pyreadstat.write_xport(FRAME, transport := tmp_path / "t.xpt", file_format_version=5)
    pyreadstat.write_sas7bdat(FRAME, native := tmp_path / "t.sas7bdat")
    pyreadstat.write_sav(FRAME, spss := tmp_path / "t.sav")
    assert load(transport).values == load(native).values == TABLE
    with pytest.raises(Invalid, match="is an SPSS file"):
        load(spss)


@pytest.mark.parametrize("name", SAVED)
def test_a_damaged_file_gives_a_table_or_a_refusal(load, name):
    content, rng = SAVED[name], np.random.default_rng(0)
    with pytest.raises(Invalid):
        load(content[: len(content) // 2])
    for _ in range(6):
        damaged = bytearray(content)
        damaged[rng.integers(len(content))] ^= 0x55
        with suppress(BetahatError):
            assert load(bytes(damaged)).info.rows > 0


def test_sas_transport_keeps_last_rows_with_blank_text(load, tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "note": ["eight ch", "", "", ""]})
    pyreadstat.write_xport(frame, transport := tmp_path / "t.xpt", file_format_version=5)
    assert load(transport).values == {"x": [1, 2, 3, 4], "note": ["eight ch", None, None, None]}


@pytest.mark.parametrize("version", [114, 118])
def test_stata_values_may_share_a_label_or_have_none(load, version):
    frame = pd.DataFrame({"vote": [1, 8, 9, 2, None], "age": [30.5, 41, 99, 52, 63]})
    labels = {"vote": {1: "yes", 2: "no", 8: "unsure", 9: "unsure"}, "age": {99: "refused"}}
    loaded = load(written(frame.to_stata, write_index=False, version=version, value_labels=labels))
    assert loaded.values == {"vote": ["yes", "unsure", "unsure", "no", None], "age": [30.5, 41, None, 52, 63]}


def test_sas_transport_dates_are_dates(load, tmp_path):
    frame = pd.DataFrame({"day": [date(2024, 1, 5), date(1950, 1, 1), None], "at": [datetime(2024, 1, 5, 1, 2, 3)] * 3})
    pyreadstat.write_xport(frame, transport := tmp_path / "t.xpt", file_format_version=5)
    assert load(transport).values == {"day": ["2024-01-05", "1950-01-01", None], "at": ["2024-01-05T01:02:03"] * 3}


def test_a_zip_file_that_is_empty_or_packed_by_deflate64_is_refused_as_such(load):
    with pytest.raises(Invalid, match="archive is empty"):
        load(archive({}))
    packed = bytearray(archive({"t.csv": CSV}))
    packed[8] = packed[packed.index(b"PK\x01\x02") + 10] = 9  # the method, in both of the file's headers
    with pytest.raises(Invalid, match="Deflate64"):
        load(bytes(packed))


@pytest.mark.parametrize("time", ["13:00 AM", "10:00+99:00", "10:00+01:75"])
def test_a_time_that_no_clock_shows_is_refused(load, time):
    with pytest.raises(Invalid, match="not a date"):
        load(f"at,n\n2024-01-05 {time},1\n")


def test_arff_keeps_what_looks_like_a_character_reference(load):
    assert load(ARFF.replace(b"sand", b"a&#55296;")).values["soil"] == ["clay", "a&#55296;", "clay"]


def test_arff_quotes_and_comments_may_come_in_any_row(load):
    content = r"""@relation plots
@attribute "plot size" real % in acres
@attribute soil {clay, 'wet, red sand', 'fuller\'s earth', '5 %'}
@attribute seen date
@attribute sown date "dd.MM.yyyy 'um' HH:mm"
@data
1,clay,2024-01-31T10:00:00,?
2, 'wet, red sand' ,?,'02.03.2024 um 09:30' % it's a guess
3,'fuller\'s earth',?,?
4,"5 %",?,?
"""
    assert load(content).values == {
        "plot size": [1, 2, 3, 4],
        "soil": ["clay", "wet, red sand", "fuller's earth", "5 %"],
        "seen": ["2024-01-31T10:00:00", None, None, None],
        "sown": [None, "2024-03-02T09:30:00", None, None],
    }


def test_arff_keeps_letters_beyond_ascii(load):
    assert load(ARFF.replace(b"sand", "grès".encode())).values["soil"] == ["clay", "grès", "clay"]


def test_libsvm_has_zeros_where_an_index_is_absent(load):
    values = load("+1 1:0.5 3:1\n-1 2:7 # a remark\n").values
    assert values == {"label": [1, -1], "V1": [0.5, 0], "V2": [0, 7], "V3": [1, 0]}
    assert load("1 12:30\n2 13:45\n", delimiter="space").values["V1"] == ["12:30", "13:45"]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (gzip.compress(b"X\n\0\0\0\x03\0\x04"), "an R data file"),
        (written(lambda sink: np.save(sink, np.eye(2))), "a NumPy array"),
        (written(FRAME.to_pickle), "a Python pickle"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"%PDF-1.7", "a PDF document"),
        (ARFF + b"2,sand,{5}\n", "line 9 has more values"),
        (b"@relation r\n@attribute a real\n@attribute b real\n@data\n1\t2\n3\t4\t5\n", "line 6 has more values"),
        (ARFF + b"2\n", "fewer values"),
        (ARFF + b"2,'wet sand'\n", "wet sand"),
        (ARFF.replace(b"{clay,sand}", b"string"), "String attributes"),
    ],
    ids=short,
)
def test_a_format_that_is_not_read_is_named(load, content, named):
    with pytest.raises(Invalid, match=named):
        load(content)


def test_an_archive_of_several_tables_needs_one_named(load):
    content = archive({"train.csv": CSV, "test.csv": b"x\n1\n"})
    with pytest.raises(Invalid, match=r"'train.csv', 'test.csv'.*`member`"):
        load(content)
    assert load(content, member="train.csv").values == TABLE


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (archive({"t.csv": b"x\n" + b"1\n" * 10**5}), {"max_upload_bytes": 10**4}),
        (b"1 90000:1\n" * 100, {"max_document_bytes": 10**6}),
        (ARFF, {"max_document_bytes": 50}),
        (SAVED["stata 118"], {"max_document_bytes": 50}),
    ],
    ids=short,
)
def test_limits_hold_in_every_format(load, content, limit):
    with pytest.raises(TooLarge):
        load(content, limit)


def test_merged_cells_of_a_two_level_index_are_filled(load):
    index = pd.MultiIndex.from_product([["north", "south"], [2023, 2024]], names=["region", "year"])
    values = load(written(pd.DataFrame({"n": [1, 2, 3, 4]}, index).to_excel)).values
    assert values == {"region": ["north", "north", "south", "south"], "year": [2023, 2024] * 2, "n": [1, 2, 3, 4]}


def test_merged_headings_name_the_columns_below_them(load):
    columns = pd.MultiIndex.from_product([["a", "b"], ["min", "max"]])
    values = load(written(pd.DataFrame([[1, 2, 3, 4], [5, 6, 7, 9]], columns=columns).to_excel)).values
    assert values == {"V0": [0, 1], "a min": [1, 5], "a max": [2, 6], "b min": [3, 7], "b max": [4, 9]}


def test_a_merged_title_stays_a_title_and_a_table_may_start_anywhere(load):
    book = openpyxl.Workbook()
    for place, cell in {"C3": "Plots", "C4": "x", "D4": "y", "C5": "a", "D5": 1, "D6": 2}.items():
        book.active[place] = cell
    book.active.merge_cells("C3:D3")
    book.active.merge_cells("C5:C6")
    assert load(written(book.save)).values == {"x": ["a", "a"], "y": [1, 2]}


def with_sheet_text(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as packed:
        return archive({name: packed.read(name).replace(old, new) for name in packed.namelist()})


def test_formulas_need_stored_results(load):
    content = with_sheet_text(workbook(A=[["x", "y"], [2, "=A2*2"]]), b"<v></v>", b"<v />")
    for result in (b"<v />", b"<v>0</v>"):
        with pytest.raises(Invalid, match="cell B2, have no stored results"):
            load(with_sheet_text(content, b"<v />", result))
    assert load(with_sheet_text(content, b"<v />", b"<v>4</v>")).values == {"x": [2], "y": [4]}


def test_a_stray_cell_cannot_take_the_servers_memory(load):
    def with_stray_cell(place):
        book = openpyxl.load_workbook(io.BytesIO(workbook(A=[["x", "y"], [1, 2], [3, 4]])))
        book.active[place] = "checked by me"
        return written(book.save)

    assert load(with_stray_cell("A1048576")).values == {"x": [1, 3], "y": [2, 4]}
    with pytest.raises(TooLarge, match="stray cell"):
        load(with_stray_cell("XFD1048576"))


def test_parquet_int96_dates_are_as_written(load):
    table = pa.table({"until": [datetime(9999, 12, 31)]})
    content = written(lambda sink: pyarrow.parquet.write_table(table, sink, use_deprecated_int96_timestamps=True))
    assert load(content).values == {"until": ["9999-12-31"]}


@pytest.mark.parametrize("marker", ["-999.9", "99999999"])
def test_a_marker_matches_its_32_bit_float(load, marker):
    content = parquet({"x": np.array([float(marker), 2], np.float32)})
    assert load(content, missing=[marker]).values == {"x": [None, 2]}


def test_a_parquet_page_that_fails_its_checksum_is_refused(load):
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    content = written(lambda sink: pyarrow.parquet.write_table(pa.table({"x": [1.5, 2.5]}), sink, **options))
    with pytest.raises(Invalid, match="checksum"):
        load(content.replace(np.float64(2.5).tobytes(), np.float64(3.5).tobytes()))


def test_the_index_that_pandas_records_is_an_identifier(load):
    frame = pd.DataFrame({"n": [5, 6, 7, 9]}, pd.Index([0, 1, 0, 1], name="line"))
    assert [found.identifier for found in load(written(frame.to_parquet)).info.columns] == [False, True]


def test_a_table_too_wide_to_convert_at_once_reads_the_same(load, monkeypatch):
    monkeypatch.setattr("betahat.tables.formats.delimited.MOST_COLUMNS_AT_ONCE", 2)
    values = load("a,b,c,d,e\n1,x,007,,2.5\n2,y,008,4,NA\n").values
    assert values == {"a": [1, 2], "b": ["x", "y"], "c": ["007", "008"], "d": [None, 4], "e": [2.5, None]}


@pytest.mark.parametrize("room", [20_000, 70_000], ids=["staging", "converting"])
def test_a_full_disk_leaves_no_file_open_or_mapped(load, tmp_path, room):
    (source := tmp_path / "source.csv").write_text("share\n" + "1%\n" * 10_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as failure, releasing_memory():
            load(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    held = [file.path for file in [*psutil.Process().open_files(), *psutil.Process().memory_maps()]]
    assert failure.value.__traceback__
    assert [path for path in held if Path(path).is_relative_to(tmp_path)] == []
