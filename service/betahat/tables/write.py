"""Tables on their way out: CSV, an Arrow stream and JSON records."""

import math
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from betahat.tables.cells import as_text
from betahat.tables.dates import iso
from betahat.tables.numbers import LARGEST_EXACT
from betahat.tables.stored import MICROSECONDS_A_DAY

CHUNK_CELLS = 500_000
FORMULA = r"^(?:[\t\r]|\s*[-+=@＝＋－＠])"
SIGNED_NUMBER = r"^[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"
# From here on Arrow writes floats with an exponent, which ill suits a whole number such as an id.
LONG_NUMBER = 1e10


def csv_chunks(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[bytes]:
    """UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    names = _defused(pa.array(schema.names, pa.string())).to_pylist()
    yield (",".join(map(_quoted, names)) + "\n").encode()
    options = pyarrow.csv.WriteOptions(include_header=False)
    for batch in batches:
        rows = max(1, CHUNK_CELLS // max(1, batch.num_columns))
        for start in range(0, len(batch), rows):
            columns = [_for_csv(cells) for cells in batch.slice(start, rows).columns]
            if len(columns) == 1 and columns[0].null_count:
                # An empty line would be taken for no row at all.
                columns = [as_text(columns[0]).fill_null("")]
            sink = BytesIO()
            pyarrow.csv.write_csv(pa.record_batch(columns, names=names), sink, options)
            yield sink.getvalue()


def arrow_chunks(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[bytes]:
    """An Arrow IPC stream."""
    sink = BytesIO()
    with pa.ipc.new_stream(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def records(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Rows of strict JSON values."""
    names = batch.schema.names
    return [dict(zip(names, row, strict=True)) for row in zip(*map(json_values, batch.columns), strict=True)]


def json_values(cells: pa.Array) -> list[Any]:
    """A column's values: None for NaN and infinity, ints for whole floats, ISO 8601 for dates."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        return [_json_number(value) for value in cells.to_pylist()]
    if pa.types.is_timestamp(cells.type):
        return [None if stamp is None else iso(stamp) for stamp in _microseconds(cells).to_pylist()]
    return (cells if _is_exact(cells.type) else as_text(cells)).to_pylist()


def _is_exact(arrow_type: pa.DataType) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type)


def _json_number(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) <= LARGEST_EXACT else value


def _microseconds(stamps: pa.Array) -> pa.Array:
    return stamps.cast(pa.timestamp("us"), safe=False).cast(pa.int64())


def _for_csv(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64()) if cells.type == pa.float16() else cells
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        largest = pc.max(pc.abs(cells)).as_py() or 0
        if LONG_NUMBER <= largest <= LARGEST_EXACT and pc.all(pc.equal(pc.floor(cells), cells)).as_py():
            return cells.cast(pa.int64())
        return cells
    if pa.types.is_timestamp(cells.type):
        stamps = _microseconds(cells)
        known = stamps.drop_null().to_numpy()
        if not (known % MICROSECONDS_A_DAY).any():
            return stamps.cast(pa.timestamp("us")).cast(pa.date32())
        return stamps.cast(pa.timestamp("us")).cast(pa.timestamp("us" if (known % 10**6).any() else "s"))
    if pa.types.is_dictionary(cells.type) and len(cells.dictionary) < len(cells):
        return _defused(as_text(cells.dictionary)).take(cells.indices)
    return cells if _is_exact(cells.type) else _defused(as_text(cells))


def _defused(text: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(text, FORMULA)
    if not risky.true_count:
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, SIGNED_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _quoted(name: str) -> str:
    plain = name and not any(mark in name for mark in ',;"\t\r\n')
    return name if plain else '"' + name.replace('"', '""') + '"'
