"""The first pass over a file: plain numbers take their stored form, and other cells wait as they are."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid
from betahat.tables.cells import Rules, as_text, is_date, is_number, without_markers
from betahat.tables.formats.source import PIECE_CELLS, NeedsText, Source
from betahat.tables.numbers import as_matrix, large_rows
from betahat.tables.stored import Kind

BLOCK_BYTES = 96 << 20
# The most that honest text grows by: two bytes, a digit and a comma, become eight.
STORED_BYTES_A_BYTE = 4


def stage(source: Source, given_kinds: Mapping[str, Kind], destination: Path) -> None:
    """Write row blocks whose columns are float64 as stored, bool, a date type or string."""
    options = source.reading.options
    rules = Rules(decimal=options.decimal or ".", missing=options.missing)

    def prepare(table: pa.Table, text: set[str]) -> Iterable[pa.RecordBatch]:
        # A file may be one huge batch, so the slices after the first are made as they are written.
        batches = iter(table.to_batches(max(1024, 4 * PIECE_CELLS // table.num_columns)))
        staged = (_stage_batch(batch, text, rules) for batch in batches if len(batch))
        first = next(staged, None)
        return [] if first is None else chain([first], staged)

    def collect(pieces: Iterator[Iterable[pa.RecordBatch]]) -> None:
        write_blocks(in_blocks(chain.from_iterable(pieces), source), destination, staging=True)

    if not source.names:
        raise _no_rows()
    written = [name for name, kind in given_kinds.items() if kind != "numeric"]
    source.scan(source.names, written, prepare, collect)


def write_blocks(blocks: Iterator[pa.RecordBatch], destination: Path, staging: bool = False) -> None:
    """Write each block while the next is made, and send it to the disk, so that the caller's sync finds little left.

    When `staging`, that is done only for a table of numbers. Any other is written again once its kinds are known.
    """
    block = next(blocks, None)
    if block is None:
        raise _no_rows()
    is_final = not staging or set(block.schema.types) == {pa.float64()}
    # The writer cannot close a file that it opened itself once a write has failed, as on a full disk.
    with (
        pa.OSFile(str(destination), "wb") as file,
        pa.ipc.new_file(file, block.schema) as writer,
        ThreadPoolExecutor(2) as background,
    ):
        syncs: list[Future[None]] = []
        while block is not None:
            writing = background.submit(writer.write_batch, block)
            # Its memory is to be free for the next block as soon as it is written.
            del block
            block = next(blocks, None)
            writing.result()
            if is_final and block is not None and all(sync.done() for sync in syncs[-1:]):
                syncs.append(background.submit(os.fsync, file.fileno()))
        # The system reports a failed write only once, so a later sync would not learn of it.
        for sync in syncs:
            sync.result()


def _no_rows() -> Invalid:
    return Invalid("no_rows", "The file has no rows of data. If its one row is data, set `header=false`.")


def _stage_batch(batch: pa.RecordBatch, text: set[str], rules: Rules) -> pa.RecordBatch:
    names, types = batch.schema.names, batch.schema.types
    numeric = {found for found in set(types) if is_number(found)}
    plain = [position for position, name in enumerate(names) if types[position] in numeric and name not in text]
    columns: dict[int, pa.Array] = {}
    if plain:
        numbers = batch.select(plain)
        if rules.missing_numbers and pa.float32() in numeric:
            numbers = pa.record_batch(
                [without_markers(cells, rules) for cells in numbers.columns], numbers.schema.names
            )
        if not numeric <= {pa.float64(), pa.int64()}:
            numbers = numbers.cast(pa.schema((name, pa.float64()) for name in numbers.schema.names), safe=False)
        matrix = as_matrix(numbers)
        # Only the text can tell whether such a value is a long code, a large amount or an infinity.
        if large := large_rows(matrix):
            raise NeedsText(names[plain[index]] for index in large)
        if rules.missing_numbers:
            matrix = np.where(np.isin(matrix, rules.missing_numbers), np.nan, matrix)
        flat, rows = pa.array(matrix.ravel()), len(batch)
        columns = {position: flat.slice(index * rows, rows) for index, position in enumerate(plain)}
    for position, found in enumerate(types):
        if position not in columns:
            typed = pa.types.is_boolean(found) or is_date(found)
            cells = batch.column(position)
            columns[position] = cells if typed and names[position] not in text else as_text(cells, rules.decimal)
    return pa.record_batch([columns[position] for position in range(len(names))], names=names)


def in_blocks(batches: Iterable[pa.RecordBatch], source: Source) -> Iterator[pa.RecordBatch]:
    """The same rows in blocks of the set size, or smaller where the rows are long."""
    reading = source.reading
    most_rows = min(reading.settings.block_rows, max(1, BLOCK_BYTES // (8 * len(source.names))))
    held: list[pa.RecordBatch] = []
    rows = size = done = total = 0
    for batch in batches:
        text_bytes = _check_cells(batch, done, source)
        done += len(batch)
        total += text_bytes + 8 * len(batch) * batch.num_columns
        reading.check_bytes(total // STORED_BYTES_A_BYTE)
        size += text_bytes
        while len(batch):
            held.append(batch[: most_rows - rows])
            rows += len(held[-1])
            batch = batch[len(held[-1]) :]
            if rows == most_rows or size > BLOCK_BYTES:
                yield _drain(held)
                rows = size = 0
    if held:
        yield _drain(held)


def _drain(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """The batches as one. The list is left empty, so that their memory is free while the block is in use."""
    block = pa.concat_batches(batches)
    batches.clear()
    return block


def _check_cells(batch: pa.RecordBatch, first_row: int, source: Source) -> int:
    """The bytes of text in the batch, none of whose cells may be over the limit."""
    most, size = source.reading.settings.max_cell_bytes, 0
    string = pa.string()
    for cells in (batch.column(index) for index, found in enumerate(batch.schema.types) if found == string):
        size += cells.nbytes
        if cells.nbytes > most and (row := pc.index(pc.greater(pc.binary_length(cells), most), True).as_py()) >= 0:
            raise source.reading.long_cell(source.place(first_row + row))
    return size
