"""Which of a dataset's columns can be drawn, and their values as charts take them."""

import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.charts.canvas import PALETTE
from betahat.charts.variable import Variable
from betahat.errors import Invalid, quote
from betahat.metrics.plain import label_text
from betahat.tables.correlations import MOST_LEVELS
from betahat.tables.schema import Column, find_column
from betahat.tables.stored import StoredTable, joined_numbers

MOST_NAMED = 60
# Left to choose, a chart reads no more cells than this, so that it stays quick however long the table is.
USUAL_CELLS = 16_000_000
# Squares of larger numbers overflow.
LARGEST = 1e150


def named_columns(known: dict[str, Column], texts: list[str]) -> list[Column]:
    """Each text is a name, or names separated and quoted as in CSV."""
    names = []
    for text in texts:
        rows = [[text]] if text in known else csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
        names += [name for row in rows for name in row]
    if len(set(names)) > MOST_NAMED:
        raise Invalid("too_many_columns", f"A chart takes up to {MOST_NAMED} columns. Name fewer.", "/columns")
    return [_drawable(known, name, "/columns") for name in dict.fromkeys(names)]


def target_column(known: dict[str, Column], name: str) -> Column:
    if not can_be_target(column := _drawable(known, name, "/target")):
        detail = f"{quote(name)} cannot be the target. Choose a number, or up to {MOST_LEVELS} levels."
        raise Invalid("not_drawable", detail, "/target")
    return column


def _drawable(known: dict[str, Column], name: str, pointer: str) -> Column:
    if flaw := flaw_of(find_column(known, name, pointer)):
        raise Invalid("not_drawable", f"{quote(name)} cannot be drawn: {flaw}. Leave it out.", pointer)
    return known[name]


def flaw_of(column: Column) -> str | None:
    if column.kind == "categorical" and column.levels is None:
        return "it is free text"
    if column.min is None and not column.levels:
        return "it has no values"
    if column.kind == "numeric" and np.abs(range_of(column)).max() > LARGEST:
        return f"it has values beyond {LARGEST:g}"
    return None


def is_relatable(column: Column) -> bool:
    return (column.distinct or 0) <= MOST_LEVELS


def can_be_target(column: Column) -> bool:
    return column.kind != "datetime" and is_relatable(column) and not flaw_of(column)


def range_of(column: Column) -> np.ndarray:
    return np.array([column.min, column.max], float)


def blocks_at(table: StoredTable, names: list[str], rows: np.ndarray) -> list[pa.RecordBatch]:
    """Those columns of each block, at the sorted `rows` that lie in it."""
    names, by_block = list(dict.fromkeys(names)), np.split(rows, np.searchsorted(rows, table.starts[1:-1]))
    return [
        block.select(names).take(own - start)
        for block, start, own in zip(table.blocks, table.starts, by_block, strict=False)
    ]


def read_variable(blocks: list[pa.RecordBatch], column: Column) -> Variable:
    chunks = [block.column(column.name) for block in blocks]
    if column.kind == "boolean":
        return Variable(column.name, joined_numbers(chunks), ["false", "true"])
    if column.kind != "categorical":
        return Variable(column.name, joined_numbers(chunks), dates=column.kind == "datetime")
    # There is a colour for each of the commonest levels, and one for all the rest.
    room = len(PALETTE) if (column.distinct or 0) <= len(PALETTE) else len(PALETTE) - 1
    levels = sorted(label_text(level.value) for level in (column.levels or [])[:room])
    places = pc.index_in(chunks[0].dictionary, pa.array(levels)).fill_null(len(levels)).cast(pa.float64())
    codes = np.concatenate([places.take(cells.indices).to_numpy(zero_copy_only=False) for cells in chunks])
    rest = (column.distinct or 0) - len(levels)
    return Variable(column.name, codes, [*levels, f"{rest:,} others"] if rest else levels)
