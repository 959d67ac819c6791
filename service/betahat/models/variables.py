"""A column as a model reads it: as numbers, or as positions in a list of levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from betahat.tables.stored import Kind, StoredTable, as_numbers

MISSING = -1
UNSEEN = -2


@dataclass(frozen=True)
class Variable:
    """`kind` says how values are stored. `levels` makes it a category, whatever its kind."""

    name: str
    kind: Kind
    levels: tuple[Any, ...] | None = None
    gaps: bool = False

    @property
    def width(self) -> int:
        """A category's slots: its levels, then one for gaps if it has any, where index MISSING finds it."""
        return len(self.levels or ()) + self.gaps

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {level: position for position, level in enumerate(self.levels or ())}

    def read(self, column: pa.Array) -> np.ndarray:
        """Numbers with NaN for gaps; or for a category, level positions, MISSING and UNSEEN."""
        if self.levels is None:
            return as_numbers(column)
        if self.kind != "categorical":
            values, levels = as_numbers(column), np.array(self.levels, float)
            order = np.argsort(levels)
            codes = order.take(np.searchsorted(levels[order], values), mode="clip")
            codes[levels[codes] != values] = UNSEEN
            codes[np.isnan(values)] = MISSING
            return codes
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        positions = self.positions
        found = [MISSING if text is None else positions.get(text, UNSEEN) for text in column.dictionary.to_pylist()]
        indices = column.indices.to_numpy(zero_copy_only=False)
        if column.null_count:
            indices = np.nan_to_num(indices, nan=MISSING).astype(np.intp)
        return np.array([*found, MISSING], np.int32)[indices]

    def read_all(self, table: StoredTable) -> np.ndarray:
        return np.concatenate([self.read(block.column(self.name)) for block in table.blocks])


def as_label(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def as_category(table: StoredTable, name: str, gaps: bool = False) -> Variable:
    """The column with each of its values as a level. Text sorts by code point and numbers by value."""
    kind = table.kinds[name]
    first = table.blocks[0].column(name)
    levels: list[Any]
    if kind == "boolean":
        levels = [False, True]
    elif pa.types.is_dictionary(first.type):
        levels = first.dictionary.to_pylist()
    elif kind == "categorical":
        levels = sorted(pa.chunked_array(b.column(name) for b in table.blocks).unique().drop_null().to_pylist())
    else:
        values = np.unique(table.numbers(name))
        levels = [as_label(value) for value in values[~np.isnan(values)].tolist()]
    return Variable(name, kind, tuple(levels), gaps)


def gaps_in(table: StoredTable, name: str) -> np.ndarray:
    if table.kinds[name] == "numeric":
        return np.isnan(table.numbers(name))
    return np.concatenate([b.column(name).is_null().to_numpy(zero_copy_only=False) for b in table.blocks])
