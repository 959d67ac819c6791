"""Parquet and Arrow, whose columns come with types."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from betahat.errors import Invalid
from betahat.tables.formats.source import PIECE_CELLS, Part, Reading, Source, without_last
from betahat.tables.schema import Format, ReadAs


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise Invalid(
            "unreadable_file", f"The file is damaged or cut off ({reason}). Send it again."
        ) from error


class _ColumnarSource(Source):
    def __init__(self, schema: pa.Schema, format: Format, reading: Reading) -> None:
        super().__init__(reading, ReadAs(format=format), schema.names)
        types = zip(self.names, schema.types, strict=True)
        self.categories = {name for name, found in types if isinstance(found, pa.DictionaryType)}

    @abstractmethod
    def _batches(self) -> Iterator[pa.RecordBatch]: ...

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        positions = {name: position for position, name in enumerate(self.names)}
        chosen = [positions[name] for name in names]
        size = 0
        with _refusing_damage():
            for batch in without_last(self._batches(), self.reading.options.skip_footer or 0):
                # Nulls and booleans take next to no room until they are stored.
                size += max(batch.get_total_buffer_size(), batch.num_rows * batch.num_columns)
                self.reading.check_bytes(size)
                yield partial(_checked, batch.select(chosen), names)


def _checked(batch: pa.RecordBatch, names: Sequence[str]) -> pa.Table:
    # Arrow trusts offsets and indices, so bad ones would read beyond the file.
    with _refusing_damage():
        batch.validate(full=True)
    table = pa.Table.from_batches([batch])
    return table if table.column_names == names else table.rename_columns(names)


class ParquetSource(_ColumnarSource):
    def __init__(self, data: pa.Buffer, reading: Reading) -> None:
        import pyarrow.parquet

        with _refusing_damage():
            self.file = pyarrow.parquet.ParquetFile(data)
            super().__init__(self.file.schema_arrow, "parquet", reading)
            metadata = self.file.metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            reading.check_bytes(sum(group.total_byte_size for group in groups))
            reading.check_bytes(metadata.num_rows * len(self.names))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        return self.file.iter_batches(max(256, PIECE_CELLS // max(8, len(self.names))), use_threads=False)


class ArrowSource(_ColumnarSource):
    def __init__(self, data: pa.Buffer, reading: Reading) -> None:
        self.data = data
        self.open = pa.ipc.open_file if data[:6].to_pybytes() == b"ARROW1" else pa.ipc.open_stream
        with _refusing_damage():
            super().__init__(self.open(data).schema, "arrow", reading)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        reader = self.open(self.data)
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            return map(reader.get_batch, range(reader.num_record_batches))
        return iter(reader)
