"""A JSON array of objects, or JSON Lines.

Any record may bring a new key or a new type of value, so the file is parsed to its end before it has columns. Python's
values show the keys and their types. Arrow then parses, on threads, each piece of the file that holds more of the same.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from betahat.errors import Invalid
from betahat.json_text import DECODING_ERRORS
from betahat.tables.cells import as_text
from betahat.tables.formats.json_layouts import SHAPE, JsonArray, JsonLines, Run, broken
from betahat.tables.formats.source import (
    Part,
    Reading,
    Source,
    column_of,
    has_fraction,
    type_for,
    without_last,
)
from betahat.tables.formats.text import Text
from betahat.tables.numbers import LARGEST_EXACT, as_matrix, large_rows
from betahat.tables.parallel import ordered_map

Record = dict[str, Any]

RUNS_A_PIECE = 16
BATCH_VALUES, LEAST_BATCH_ROWS = 100_000, 16
# Records with different keys would make a table far larger than the file.
FREE_CELLS, MOST_CELLS_A_VALUE = 10_000_000, 100
# What a column of a batch takes, apart from its cells.
BYTES_AN_ARRAY = 1024


class LongInteger:
    """Stands for the type of an integer past 2**53, all of whose digits only text keeps."""


class RecordSource(Source):
    def __init__(self, text: Text, reading: Reading) -> None:
        self.reading = reading
        self.is_array = text.start.lstrip().startswith(b"[")
        self.layout: JsonArray | JsonLines = JsonArray(text) if self.is_array else JsonLines(text)
        self.mark = reading.options.decimal or "."
        # The types of each key's values, and the schema that asks Arrow for more of the same, if there is one.
        self.types: dict[str, set[type]] = {}
        self.schema: pa.Schema | None = None
        # What only matters of a key if its column is asked for.
        self.with_fractions: set[str] = set()
        self.with_half_characters: set[str] = set()
        self.rows = self.values = 0
        self.kept = _kept_if_small(self._batches(), reading.settings.max_document_bytes)
        super().__init__(reading, text.described("json" if self.is_array else "jsonl"), list(self.types))
        self.bad_lines = self.layout.skipped_lines
        self.keys = dict(zip(self.names, self.types, strict=True))

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        keys = [self.keys[name] for name in names]
        if self.with_half_characters.intersection(keys):
            raise _half_character()
        if self.with_fractions.intersection(keys):
            self.read_as.decimal = self.mark
        schema = pa.schema((key, type_for(self.types[key])) for key in keys)
        batches = self._batches() if self.kept is None else self.kept
        for batch in without_last(batches, self.reading.options.skip_footer or 0):
            yield partial(self._table, batch, schema, names)

    def _table(self, batch: pa.RecordBatch, schema: pa.Schema, names: Sequence[str]) -> pa.Table:
        """The batch's columns with the types that the whole file gives them."""
        if batch.schema == schema:
            return pa.Table.from_batches([batch.rename_columns(names)])
        present = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = []
        for field in schema:
            cells = present[field.name] if field.name in present else pa.nulls(len(batch))
            if field.type == pa.string() and cells.type == pa.float64() and has_fraction(cells.to_pylist()):
                self.read_as.decimal = self.mark
            columns.append(as_text(cells, self.mark) if field.type == pa.string() else cells.cast(field.type))
        return pa.table(columns, names=names)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """All the records, each batch with the keys and types that it has itself."""
        self.rows = 0
        runs = self.layout.runs()
        pieces = iter(lambda: list(islice(runs, RUNS_A_PIECE)), [])
        threads = self.reading.settings.threads
        # The first run goes alone, to show the keys.
        first = [(list(islice(runs, 1)), None)]
        later = ordered_map(lambda piece: (piece, self._more_of_the_same(piece)), pieces, threads)
        for piece, cells in chain(first, later):
            if cells is not None:
                self.rows, self.values = self.rows + len(cells), self.values + len(cells) * cells.num_columns
                yield cells
                continue
            decoded = list(map(_decoded, piece))
            yield from map(self._batch_of, _in_batches(self._records(piece, decoded)))
            if self.layout.reads_to_end and None in decoded:
                return

    def _more_of_the_same(self, piece: list[Run]) -> pa.RecordBatch | None:
        """The records of a piece, if Arrow can read them with the keys and types that are known."""
        schema, texts = self.schema, [run.text for run in piece if run.text]
        if schema is None or len(texts) < len(piece):
            return None
        documents = b"".join(chain.from_iterable((b'{"run":[', text, b"]}\n") for text in texts))
        # Arrow would fill in every absent key, before we could count them.
        if np.count_nonzero(np.frombuffer(documents, np.uint8) == ord("{")) * len(schema) > len(documents):
            return None
        try:
            runs = pyarrow.json.read_json(
                pa.py_buffer(documents),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(documents) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.schema({"run": pa.list_(pa.struct(schema))}), unexpected_field_behavior="error"
                ),
            )["run"].chunk(0)
        except pa.ArrowInvalid:
            return None
        lengths, records = pc.list_value_length(runs).to_pylist(), runs.flatten()
        if len(lengths) != len(piece) or records.null_count or not all(map(Run.may_hold, piece, lengths)):
            return None
        cells = pa.RecordBatch.from_struct_array(records)
        # Only Python tells 1e16 from an integer that was rounded to it.
        is_exact = all(
            LongInteger in self.types[key] and schema.field(key).type == pa.int64() for key in _large_columns(cells)
        )
        return cells if is_exact else None

    def _records(self, piece: list[Run], decoded: list[list[Any] | None]) -> Iterator[Record]:
        row = self.rows
        try:
            for run, items in zip(piece, decoded, strict=True):
                for item in self.layout.items(run) if items is None else items:
                    if not isinstance(item, dict):
                        raise Invalid("invalid_json", f"Row {row} (counting from 0) is not an object. {SHAPE}")
                    if row == 0 and not self.is_array and _holds_table(item):
                        raise Invalid("invalid_json", f"The table is wrapped in an object. {SHAPE}")
                    yield item
                    row += 1
                if items is None and self.layout.reads_to_end:
                    return
        except RecursionError:
            raise self._too_deep() from None
        except json.JSONDecodeError as error:
            raise broken(error, error.lineno) from error
        except ValueError as error:
            raise Invalid("invalid_json", "A number has thousands of digits. Write it as text.") from error

    def _batch_of(self, records: list[Record]) -> pa.RecordBatch:
        """Python's records as a batch. Their keys and types are noted."""
        keys = dict.fromkeys(chain.from_iterable(records))
        for key in keys:
            self.types.setdefault(key, set())
        self.rows, self.values = self.rows + len(records), self.values + sum(map(len, records))
        self.reading.check_width(len(self.types))
        if self.rows * len(self.types) > max(FREE_CELLS, MOST_CELLS_A_VALUE * self.values):
            raise Invalid("invalid_json", f"The records have hardly any keys in common. {SHAPE}")
        try:
            "".join(keys).encode()
        except UnicodeEncodeError as error:
            raise _half_character() from error
        columns = {key: self._column(key, [record.get(key) for record in records]) for key in keys}
        self.schema = _schema_for(self.types)
        # Empty records are rows too, and a batch needs a column to have a length.
        return pa.record_batch(columns or {"": pa.nulls(len(records))})

    def _column(self, key: str, values: list[Any]) -> pa.Array:
        types = set(map(type, values)) - {type(None)}
        if list in types or dict in types:
            self._check_depth(values)
        if int in types:
            integers = [value for value in values if type(value) is int]
            if max(max(integers), -min(integers)) > LARGEST_EXACT:
                types.add(LongInteger)
        self.types[key] |= types
        if float in types and type_for(types) == pa.string() and has_fraction(values):
            self.with_fractions.add(key)
        try:
            return column_of(values, types, self.mark)
        except UnicodeEncodeError:
            self.with_half_characters.add(key)
            return pa.nulls(len(values))

    def _check_depth(self, values: list[Any]) -> None:
        level = [value for value in values if isinstance(value, list | dict)]
        enclosing = 2 if self.is_array else 1
        for _ in range(self.reading.settings.max_json_depth - enclosing):
            inner = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
            level = [item for item in inner if isinstance(item, list | dict)]
            if not level:
                return
        raise self._too_deep()

    def _too_deep(self) -> Invalid:
        most = self.reading.settings.max_json_depth
        return Invalid("json_too_deep", f"The JSON is nested more than {most} deep. {SHAPE}")


def _kept_if_small(batches: Iterable[pa.RecordBatch], most_bytes: int) -> list[pa.RecordBatch] | None:
    """Go through all the batches. If they take over `most_bytes` they are let go, and must be parsed again."""
    kept, size = [], 0
    for batch in batches:
        kept.append(batch)
        size += batch.get_total_buffer_size() + BYTES_AN_ARRAY * batch.num_columns
        if size > most_bytes:
            kept.clear()
    return kept if size <= most_bytes else None


def _in_batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, values = [], 0
    for record in records:
        batch.append(record)
        values += len(record) + 1
        if values >= BATCH_VALUES and len(batch) >= LEAST_BATCH_ROWS:
            yield batch
            batch, values = [], 0
    if batch:
        yield batch


def _decoded(run: Run) -> list[Any] | None:
    """The run's items, if it is strict JSON."""
    with suppress(*DECODING_ERRORS):
        if run.text is not None and run.may_hold(len(items := msgspec.json.decode(b"[%b]" % run.text))):
            return items
    return None


def _schema_for(types: dict[str, set[type]]) -> pa.Schema | None:
    """What Arrow is to expect. It cannot read a key whose values are nested or of mixed types."""
    fields = {}
    for key, found in types.items():
        fields[key] = type_for(found - {LongInteger}) if found else pa.null()
        if fields[key] == pa.string() and found != {str}:
            return None
    return pa.schema(fields) if fields else None


def _large_columns(cells: pa.RecordBatch) -> list[str]:
    plain = (pa.int64(), pa.float64())
    numbers = cells.select([index for index, found in enumerate(cells.schema.types) if found in plain])
    return [numbers.field(index).name for index in large_rows(as_matrix(numbers))] if numbers.num_columns else []


def _holds_table(record: Record) -> bool:
    """Whether an object is a wrapper such as {"data": [...]}, or holds whole columns."""
    nested = [value for value in record.values() if isinstance(value, list | dict)]
    return 0 < len(nested) == len(record) or any(isinstance(record.get(key), list) for key in ("data", "rows"))


def _half_character() -> Invalid:
    return Invalid("invalid_json", "A \\u escape gives only half of a character. Save the file as UTF-8.")
