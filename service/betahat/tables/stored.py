"""A stored table: one uncompressed Arrow IPC file of row blocks, read through a memory map.

| Kind        | Arrow type                                                                        |
| ----------- | --------------------------------------------------------------------------------- |
| numeric     | float64 with no validity bitmap; NaN is missing                                   |
| categorical | dictionary<int32, string>, one for the file, sorted by code point; null is missing |
|             | or plain string, for free text with too many values to list                       |
| boolean     | bool                                                                              |
| datetime    | timestamp[us], in UTC where the source had offsets                                |

Without bitmaps, neighbouring numeric columns of a block lie at one stride and form a matrix in place.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

Kind = Literal["numeric", "categorical", "boolean", "datetime"]

MICROSECONDS_A_DAY = 86_400_000_000


def kind_of(arrow_type: pa.DataType) -> Kind:
    if pa.types.is_floating(arrow_type):
        return "numeric"
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    return "datetime" if pa.types.is_timestamp(arrow_type) else "categorical"


def as_numbers(column: pa.Array) -> np.ndarray:
    """A numeric, boolean or datetime column as floats with NaN for missing values. Dates are days since 1970."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.int64()).to_numpy(zero_copy_only=False) / MICROSECONDS_A_DAY
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False)


def in_stored_form(values: pa.Array) -> pa.Array:
    """Numbers with NaN in place of null. Values of other kinds are stored as they are."""
    return pa.array(as_numbers(values)) if pa.types.is_floating(values.type) else values


def joined_numbers(chunks: Iterable[pa.Array]) -> np.ndarray:
    """A column's chunks as one new array, as `as_numbers` gives them."""
    return np.concatenate([as_numbers(cells) for cells in chunks])


class StoredTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        with pa.memory_map(str(path)) as mapped:
            self.buffer: pa.Buffer = mapped.read_buffer()
        reader = pa.ipc.open_file(self.buffer)
        self.schema: pa.Schema = reader.schema
        self.blocks: list[pa.RecordBatch] = [reader.get_batch(i) for i in range(reader.num_record_batches)]
        self.starts = [0, *accumulate(block.num_rows for block in self.blocks)]
        self.rows = self.starts[-1]

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return dict(zip(self.schema.names, map(kind_of, self.schema.types), strict=True))

    def chunks(self, name: str) -> list[pa.Array]:
        """A column, block by block."""
        return [block.column(name) for block in self.blocks]

    def numbers(self, name: str) -> np.ndarray:
        """A whole column, as `as_numbers` gives it."""
        return joined_numbers(self.chunks(name))


def slice_rows(table: StoredTable, offset: int, limit: int) -> list[pa.RecordBatch]:
    """Up to `limit` rows from `offset` on, without a copy."""
    end = min(offset + limit, table.rows)
    return [
        block[max(0, offset - start) : end - start]
        for block, start in zip(table.blocks, table.starts, strict=False)
        if max(start, offset) < min(start + len(block), end)
    ]


def read_block(path: Path | str, index: int) -> pa.RecordBatch:
    """One block, through a memory map that ends with it."""
    with pa.memory_map(str(path)) as mapped:
        return pa.ipc.open_file(mapped.read_buffer()).get_batch(index)
