"""Reading a stored table, by column or by block."""

from typing import Any

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid, quote
from betahat.models.derived import DerivingReader
from betahat.models.labels import as_labels
from betahat.models.variables import MISSING, Variable, VariableLayout, places_in_range
from betahat.tables.stored import StoredTable


class BlockReaders(dict[int, DerivingReader]):
    """Each block of a table by its index, read when it is first asked for."""

    def __init__(self, table: StoredTable, layout: VariableLayout) -> None:
        self._table, self._layout = table, layout

    def __missing__(self, block: int) -> DerivingReader:
        return self.setdefault(block, DerivingReader(self._layout, self._table.blocks[block]))


def read_column(table: StoredTable, variable: Variable) -> np.ndarray:
    return np.concatenate([variable.read(cells) for cells in table.chunks(variable.name)])


def as_category(table: StoredTable, name: str, nullable: bool = False) -> Variable:
    """The column with each of its values as a level. Text sorts by code point and numbers by value."""
    kind = table.kinds[name]
    first = table.blocks[0].column(name)
    levels: list[Any]
    if kind == "boolean":
        levels = [False, True]
    elif pa.types.is_dictionary(first.type):
        levels = first.dictionary.to_pylist()
    elif kind == "categorical":
        levels = sorted(pa.chunked_array(table.chunks(name)).unique().drop_null().to_pylist())
    else:
        values = np.unique(table.numbers(name))
        levels = as_labels(values[~np.isnan(values)])
    return Variable(name, kind, tuple(levels), nullable)


def missing_in(table: StoredTable, name: str) -> np.ndarray:
    if table.kinds[name] == "numeric":
        return np.isnan(table.numbers(name))
    return np.concatenate([cells.is_null().to_numpy(zero_copy_only=False) for cells in table.chunks(name)])


def _codes_in(table: StoredTable, name: str) -> np.ndarray:
    """Those of `as_category`, without listing the levels where the table already has codes."""
    if pa.types.is_dictionary(table.blocks[0].column(name).type):
        return np.concatenate(
            [cells.indices.cast(pa.int32()).fill_null(MISSING).to_numpy() for cells in table.chunks(name)]
        )
    return read_column(table, as_category(table, name))


def ranks_in(table: StoredTable, name: str, positions: np.ndarray, pointer: str) -> np.ndarray:
    """Whole numbers from 0 that keep the order and the ties of a column which divides the rows at `positions`."""
    rows: Any = slice(None) if np.array_equal(positions, np.arange(table.rows)) else positions
    is_number = table.kinds[name] in ("numeric", "datetime")
    values = (table.numbers(name) if is_number else _codes_in(table, name))[rows]
    if (missing := np.isnan(values) if is_number else values == MISSING).any():
        detail = f"{quote(name)} divides the rows, so it needs a value in each. Row {positions[missing][0]} has none."
        raise Invalid("missing_values", detail, pointer)
    codes = places_in_range(values) if is_number else values.astype(np.intp)
    if codes is None:
        return np.unique(values, return_inverse=True)[1]
    is_present = np.bincount(codes) > 0
    return codes if is_present.all() else (np.cumsum(is_present) - 1)[codes]
