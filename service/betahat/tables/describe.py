"""The statistics kept with each column of a stored table."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.tables.dates import iso
from betahat.tables.parallel import ordered_map
from betahat.tables.schema import Column, Level
from betahat.tables.stored import StoredTable

LISTED_LEVELS = 50
# Text with more levels than this, most of them used once, labels rows rather than groups them.
FEW_LEVELS = 20
# A group of columns this size stays in the processor's cache between passes.
GROUP_CELLS = 1 << 17
ID_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid)|id .*|(row|record|obs|case|serial|s|sl|sr) ?(id|no|nr|num|number|names?|index)"
    r"|index|idx|unnamed [0-9]+|index level [0-9]+|(customer|user|passenger|patient|order)id"
)
# Names that may as well stand for a count or a position, so that only distinct values make an identifier.
COUNTER_NAME = re.compile("row|obs|no|nr|#|level [0-9]+")


def describe(
    table: StoredTable, unnamed: Collection[str], index_columns: Collection[str], threads: int
) -> list[Column]:
    """`unnamed` columns had an empty header cell, and `index_columns` are marked by their file as row labels."""
    numeric = [name for name, kind in table.kinds.items() if kind == "numeric"]
    groups = column_groups(numeric, len(table.blocks[0]))
    described = {
        column.name: column
        for group in ordered_map(partial(_describe_numbers, table), groups, threads)
        for column in group
    }
    for name, kind in table.kinds.items():
        if kind != "numeric":
            described[name] = _describe_dates(table, name) if kind == "datetime" else _describe_levels(table, name)
    columns = [described[name] for name in table.kinds]
    # pandas and R write row labels first, and give them no name.
    index = {*index_columns, *takewhile(unnamed.__contains__, table.kinds)}
    for column in columns:
        column.identifier = column.identifier or _is_identifier(
            table, column, column.name in index, column.name in unnamed
        )
    return columns


def column_groups(names: Sequence[str], rows: int) -> Iterator[Sequence[str]]:
    """Names in groups, so that short columns share each NumPy call and long ones take one each."""
    size = max(1, GROUP_CELLS // rows)
    return (names[start : start + size] for start in range(0, len(names), size))


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _describe_numbers(table: StoredTable, names: Sequence[str]) -> list[Column]:
    count, mean, squares = np.zeros((3, len(names)))
    low, high = np.full((2, len(names)), np.nan)
    whole = np.ones(len(names), bool)
    with np.errstate(all="ignore"):
        for block in table.blocks:
            values = np.array([block.column(name).to_numpy() for name in names])
            low = np.fmin(low, np.fmin.reduce(values, axis=1))
            high = np.fmax(high, np.fmax.reduce(values, axis=1))
            if whole.any():
                whole &= ~(np.floor(values) < values).any(axis=1)
            absent = np.isnan(values)
            present = np.full(len(names), len(block))
            if has_missing := absent.any():
                present -= absent.sum(axis=1)
                values[absent] = 0
            centre = values.sum(axis=1) / np.maximum(present, 1)
            values -= centre[:, None]
            if has_missing:
                values[absent] = 0
            # Chan's update: blocks are centred on their own means, so a large offset costs no digits.
            step, share = centre - mean, present / np.maximum(count + present, 1)
            squares += np.einsum("ij,ij->i", values, values) + step * count * share * step
            mean += step * share
            count += present
        mean = np.where(low == high, low, mean)
        std = np.sqrt(np.where(low == high, 0, squares) / (count - 1))
    return [
        Column(name=name, kind="numeric", missing=table.rows)
        if not count[i]
        else Column(
            name=name,
            kind="numeric",
            missing=table.rows - int(count[i]),
            integer=bool(whole[i]),
            mean=finite(mean[i]),
            std=finite(std[i]),
            min=float(low[i]),
            max=float(high[i]),
        )
        for i, name in enumerate(names)
    ]


def _describe_dates(table: StoredTable, name: str) -> Column:
    stamps = pa.chunked_array(table.chunks(name)).cast(pa.int64())
    low, high = (None if end is None else iso(end) for end in pc.min_max(stamps).as_py().values())
    return Column(name=name, kind="datetime", missing=stamps.null_count, min=low, max=high)


def _describe_levels(table: StoredTable, name: str) -> Column:
    chunks = table.chunks(name)
    column = Column(name=name, kind=table.kinds[name], missing=sum(cells.null_count for cells in chunks))
    if column.kind == "boolean":
        words = pa.array([False, True])
        counts = np.sum([(cells.false_count, cells.true_count) for cells in chunks], axis=0)
    elif pa.types.is_dictionary(chunks[0].type):
        words = chunks[0].dictionary
        counts = np.zeros(len(words), np.int64)
        for cells in chunks:
            counts += np.bincount(cells.indices.drop_null().to_numpy(), minlength=len(words))
    else:
        column.identifier = True
        return column
    column.distinct = int(np.count_nonzero(counts))
    commonest = np.argsort(-counts, kind="stable")[: min(LISTED_LEVELS, column.distinct)]
    column.levels = [Level(value=words[int(code)].as_py(), count=int(counts[code])) for code in commonest]
    return column


def _is_identifier(table: StoredTable, column: Column, is_index: bool, unnamed: bool) -> bool:
    present = table.rows - column.missing
    is_text = column.kind == "categorical"
    if present < 2 or not (is_text or column.integer):
        return False
    if is_text and column.distinct and column.distinct > FEW_LEVELS and 2 * column.distinct > present:
        return True
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_.: ]+", " ", column.name[:200]).strip().lower()
    if is_index or ID_NAME.fullmatch(words):
        return True
    if not unnamed and not COUNTER_NAME.fullmatch(words):
        return False
    if is_text:
        return column.distinct == present
    values = table.numbers(column.name)
    values.sort()
    return not (values[1:] == values[:-1]).any()
