"""Parquet and Arrow, whose columns come with types."""

import json
import struct
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid
from betahat.tables.formats.source import PIECE_CELLS, Part, Reading, Source, without_last
from betahat.tables.schema import Format, ReadAs

PIECE_TEXT_BYTES = 16 << 20


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise Invalid("unreadable_file", f"The file is damaged or cut off ({reason}). Send it again.") from error


class _ColumnarSource(Source):
    def __init__(self, schema: pa.Schema, format: Format, reading: Reading) -> None:
        super().__init__(reading, ReadAs(format=format), schema.names)
        self.coded = _coded(schema)
        self.categories = {self.names[index] for index in self.coded}
        index_names = _pandas_index(schema)
        self.index_columns = {
            name for name, field in zip(self.names, schema.names, strict=True) if field in index_names
        }
        # Decimals are read by way of their text, where 1.500 must not pass for thousands.
        if any(pa.types.is_decimal(found) and found.scale > 0 for found in schema.types):
            self.read_as.decimal = reading.options.decimal or "."

    @abstractmethod
    def _batches(self) -> Iterator[pa.RecordBatch]: ...

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        positions = {name: position for position, name in enumerate(self.names)}
        chosen = [positions[name] for name in names]
        size = 0
        with _refusing_damage():
            for batch in without_last(self._batches(), self.reading.options.skip_footer or 0):
                # Arrow trusts offsets and indices, so bad ones would read beyond the file.
                batch.validate(full=True)
                table = pa.Table.from_batches([batch.select(chosen)])
                if table.column_names != names:
                    table = table.rename_columns(names)
                spelt_out = sum(_spelt_out_bytes(batch.column(position)) for position in self.coded)
                # Nulls and booleans take next to no room until they are stored.
                size += max(batch.get_total_buffer_size(), spelt_out, batch.num_rows * batch.num_columns)
                self.reading.check_bytes(size)
                rows = max(1, len(table) * PIECE_TEXT_BYTES // max(1, spelt_out))
                for start in range(0, len(table), rows):
                    yield partial(table.slice, start, rows)


def _pandas_index(schema: pa.Schema) -> set[str]:
    """The columns that were a data frame's index."""
    try:
        return {name for name in json.loads(schema.metadata[b"pandas"])["index_columns"] if isinstance(name, str)}
    except (TypeError, KeyError, ValueError, RecursionError):
        return set()


def _coded(schema: pa.Schema) -> list[int]:
    return [position for position, found in enumerate(schema.types) if isinstance(found, pa.DictionaryType)]


def _spelt_out_bytes(cells: pa.DictionaryArray) -> int:
    """The room that a column of codes takes as text, which one long value used often makes vast."""
    try:
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py()
    except pa.ArrowNotImplementedError:
        return 0


class ParquetSource(_ColumnarSource):
    def __init__(self, data: pa.Buffer, reading: Reading) -> None:
        import pyarrow.parquet

        # Spark's INT96 timestamps reach the year 9999, which nanoseconds cannot hold.
        open_file = partial(
            pyarrow.parquet.ParquetFile, coerce_int96_timestamp_unit="us", page_checksum_verification=True
        )
        with _refusing_damage():
            file = open_file(data)
            schema, metadata = file.schema_arrow, file.metadata
            super().__init__(schema, "parquet", reading)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            reading.check_bytes(sum(group.total_byte_size for group in groups))
            reading.check_bytes(metadata.num_rows * len(self.names))
            # Text is read as codes, so that it can be measured before it is spelt out.
            text = [field.name for field in schema if field.type in (pa.string(), pa.large_string(), pa.binary())]
            self.file = open_file(data, metadata=metadata, read_dictionary=text)
            self.coded = _coded(self.file.schema_arrow)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        return self.file.iter_batches(max(256, PIECE_CELLS // max(8, len(self.names))), use_threads=False)


class ArrowSource(_ColumnarSource):
    def __init__(self, data: pa.Buffer, reading: Reading) -> None:
        is_file = data[:6].to_pybytes() == b"ARROW1"
        with _refusing_damage():
            self.data = data
            self.open = pa.ipc.open_file if is_file else pa.ipc.open_stream
            # A damaged stream is reported when it is read; a file's footer need not parse as a message.
            with suppress(pa.ArrowInvalid, OSError, struct.error):
                size = 0
                for message in pa.ipc.MessageReader.open_stream(data[8:] if is_file else data):
                    size += _unpacked_bytes(message)
                    reading.check_bytes(size)
            super().__init__(self.open(data).schema, "arrow", reading)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        reader = self.open(self.data)
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            return map(reader.get_batch, range(reader.num_record_batches))
        return iter(reader)


def _unpacked_bytes(message: pa.ipc.Message) -> int:
    """What a compressed message grows to. pyarrow unpacks without asking, so this reads its flatbuffer.

    The fields are numbered as in the format's Message.fbs.
    """
    if message.type not in ("record batch", "dictionary"):
        return 0
    metadata, body = message.metadata, message.body

    def follow(table: int, field: int) -> int:
        """Where a field of a table points, or 0 if it is absent."""
        slots = table - struct.unpack_from("<i", metadata, table)[0]
        slot = 4 + 2 * field
        present = slot < struct.unpack_from("<H", metadata, slots)[0]
        offset = struct.unpack_from("<H", metadata, slots + slot)[0] if present else 0
        return table + offset + struct.unpack_from("<I", metadata, table + offset)[0] if offset else 0

    batch = follow(struct.unpack_from("<I", metadata)[0], 2)
    if message.type == "dictionary":
        batch = follow(batch, 1)
    buffers, compression = follow(batch, 2), follow(batch, 3)
    if not compression:
        return 0
    (count,) = struct.unpack_from("<I", metadata, buffers)
    spans = (struct.unpack_from("<qq", metadata, buffers + 4 + 16 * index) for index in range(count))
    return sum(max(0, struct.unpack_from("<q", body, start)[0]) for start, length in spans if length)
