"""A file to a stored table."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.tables.schema import Column, Level, ReadAs, ReadOptions, TableInfo


def read_table(source: Path, destination: Path, options: ReadOptions, settings: Settings) -> TableInfo:
    """Read a comma-separated file with a header."""
    try:
        table = pyarrow.csv.read_csv(
            source, convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True)
        )
    except pa.ArrowInvalid as error:
        raise Invalid("unreadable_file", str(error)) from error
    arrays, columns = zip(*map(_column, table.column_names, table.columns), strict=True)
    stored = pa.table(list(arrays), names=table.column_names)
    with pa.ipc.new_file(str(destination), stored.schema) as writer:
        writer.write_table(stored, max_chunksize=settings.block_rows)
    read_as = ReadAs(format="csv", encoding="utf-8", delimiter=",", header=True)
    return TableInfo(rows=len(table), columns=list(columns), read_as=read_as)


def _column(name: str, chunks: pa.ChunkedArray) -> tuple[pa.Array, Column]:
    cells = chunks.combine_chunks()
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        known = values[~np.isnan(values)]
        return pa.array(values), Column(
            name=name,
            kind="numeric",
            missing=cells.null_count,
            integer=bool((known % 1 == 0).all()),
            mean=known.mean(),
            std=known.std(ddof=1) if len(known) > 1 else None,
            min=known.min(),
            max=known.max(),
        )
    if pa.types.is_temporal(cells.type):
        return cells.cast(pa.timestamp("us")), Column(name=name, kind="datetime", missing=cells.null_count)
    counts = sorted(cells.drop_null().value_counts().to_pylist(), key=lambda c: (-c["counts"], c["values"]))
    levels = [Level(value=c["values"], count=c["counts"]) for c in counts[:50]]
    column = Column(name=name, kind="boolean", missing=cells.null_count, distinct=len(counts), levels=levels)
    if pa.types.is_boolean(cells.type):
        return cells, column
    column.kind = "categorical"
    words = pa.array(sorted(c["values"] for c in counts), pa.string())
    return pa.DictionaryArray.from_arrays(pc.index_in(cells.cast(pa.string()), words), words), column
