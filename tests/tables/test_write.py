import csv
import io
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

from betahat.tables.stored import read_block, slice_rows
from betahat.tables.write import arrow_chunks, csv_chunks, records


def written(columns):
    batch = pa.record_batch(columns)
    return list(csv.reader(io.StringIO(b"".join(csv_chunks([batch], batch.schema)).decode(), newline="")))


@pytest.mark.parametrize("coded", [False, True])
def test_csv_text_cannot_become_a_formula(coded):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1"]
    cells = pa.array([*risky, "-1", "a=b", "a=b"])
    header, *rows = written({"=name": cells.dictionary_encode() if coded else cells, "x": [-1.5] * 9})
    assert header == ["'=name", "x"]
    assert rows == [[text, "-1.5"] for text in [*("'" + text for text in risky), "-1", "a=b", "a=b"]]


def test_csv_has_plain_numbers_iso_dates_and_empty_gaps():
    columns = {'a,"b"': [12345678901.0, np.nan], "day": [datetime(2024, 1, 2), None], "on": [True, None]}
    assert written(columns) == [['a,"b"', "day", "on"], ["12345678901", "2024-01-02", "true"], ["", "", ""]]
    assert written({"x": [np.nan, 1.0]}) == [["x"], [""], ["1"]]


def test_an_arrow_stream_reads_back():
    batch = pa.record_batch({"g": pa.array(["a", None]).dictionary_encode(), "x": [1.5, 2.5]})
    for batches in ([], [batch, batch]):
        assert list(pa.ipc.open_stream(b"".join(arrow_chunks(batches, batch.schema)))) == batches


def test_records_are_strict_json():
    batch = pa.record_batch({"x": [2.0, np.nan, np.inf], "at": [datetime(2024, 1, 2, 3, 4), None, None]})
    first, *rest = records(batch)
    assert repr(first) == "{'x': 2, 'at': '2024-01-02T03:04:00'}"
    assert rest == [{"x": None, "at": None}] * 2


@pytest.mark.parametrize(("offset", "limit"), [(0, 0), (0, 4), (3, 6), (8, 100), (10, 5), (10**30, 5)])
def test_slices_cross_blocks(load, offset, limit):
    table = load("x\n" + "\n".join(map(str, range(10))), {"block_rows": 4}).table
    found = [row["x"] for batch in slice_rows(table, offset, limit) for row in records(batch)]
    assert found == list(range(10))[offset : offset + limit]


def test_a_block_can_be_read_alone(load):
    table = load("x\n1\n2\n3\n", {"block_rows": 2}).table
    assert read_block(table.path, 1).to_pydict() == {"x": [3]}
