"""Rows that come as arrays: one for each input, or one matrix of all the inputs in the model's order."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from betahat.errors import Invalid, did_you_mean, listing, quote
from betahat.metrics.plain import to_json
from betahat.models.scorer import Scorer
from betahat.serving.predict import DEFAULT_OPTIONS, PredictOptions
from betahat.serving.sources import CellSource, FewRows, MatrixSource, RecordSource, Rows, Source, typed_rows
from betahat.settings import Settings
from betahat.store import Store
from betahat.tables.spelling import match_names

# Past this many values, NumPy is quicker than Python.
MOST_VALUES_IN_PYTHON = 500
RUN_CELLS = 1 << 16

Cells = list[Any] | np.ndarray


class Array(NamedTuple):
    """`cells` are flat, row after row. `shape` has one or two dimensions."""

    name: str
    shape: Sequence[int]
    cells: Cells


class _Table(NamedTuple):
    names: list[str]
    rows: int
    # One part for each name, or a single one that holds all the cells row after row.
    parts: list[Cells]

    def as_lists(self) -> list[list[Any]]:
        if len(self.parts) > 1:
            return list(map(list, zip(*map(_as_list, self.parts), strict=True)))
        cells, width = _as_list(self.parts[0]), len(self.names)
        return [cells[row * width : (row + 1) * width] for row in range(self.rows)]

    def runs(self) -> Iterator[dict[str, list[Any]]]:
        """Each column's cells, a run of rows at a time."""
        width = len(self.names)
        length = max(1, RUN_CELLS // width)
        for start in range(0, self.rows, length):
            if len(self.parts) > 1:
                columns = [_as_list(cells[start : start + length]) for cells in self.parts]
            else:
                cells = _as_list(self.parts[0][start * width : (start + length) * width])
                columns = [cells[place::width] for place in range(width)]
            yield dict(zip(self.names, columns, strict=True))


class ArraySource(Source):
    """It lays its arrays out as a table, and leaves the reading to the sources that /predict uses."""

    def __init__(self, model: str, options: PredictOptions, arrays: list[Array], are_named: bool = True) -> None:
        """Unless the arrays `are_named` by the caller, there is one, and its name only serves messages."""
        self.model, self.options = model, options
        self._arrays, self._are_named = arrays, are_named

    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        table = self._table(scorer)
        # This is not `read_typed`, since a short binary body can hold too many cells for the event loop.
        if rows := typed_rows(scorer, self.options, table.runs()):
            return rows
        return CellSource(self.options, table.as_lists(), table.names).read(scorer, store, settings)

    def read_typed(self, scorer: Scorer) -> Rows | None:
        if not scorer.takes_only_numbers:
            return None
        table, columns = self._table(scorer), []
        for cells in table.parts:
            if (numbers := _as_numbers(cells)) is None:
                return None
            columns.append(numbers.reshape(table.rows, -1))
        matrix = columns[0] if len(columns) == 1 else np.hstack(columns)
        return MatrixSource(self.options, matrix, table.names, b"").read_typed(scorer)

    def linear_predictors(self, scorer: Scorer) -> FewRows | None:
        if (
            self.options is not DEFAULT_OPTIONS
            or len(self._arrays) * len(self._arrays[0].cells) > MOST_VALUES_IN_PYTHON
        ):
            return None
        table = self._table(scorer)
        # The model's decoder of JSON records is also its quickest check of each value's type.
        records = to_json([dict(zip(table.names, row, strict=True)) for row in table.as_lists()])
        return RecordSource(self.model, self.options, msgspec.Raw(records)).linear_predictors(scorer)

    def _table(self, scorer: Scorer) -> _Table:
        inputs, first = list(scorer.expected), self._arrays[0]
        is_wide = len(first.shape) == 2 and first.shape[1] > 1
        # A lone column can only be the input of a model that has one, whatever it is called.
        if inputs and len(self._arrays) == 1 and (is_wide or len(inputs) == 1 or not self._are_named):
            return _matrix(first, inputs)
        return _columns(self._arrays, inputs)


def _matrix(array: Array, inputs: list[str]) -> _Table:
    # A flat array is a column for a model with one input, and a row for any other.
    is_column = len(array.shape) == 1 and len(inputs) == 1
    width = 1 if is_column else array.shape[-1]
    if width != len(inputs):
        detail = f"{quote(array.name)} has {width} value(s) a row, but the model's inputs are {listing(inputs, 20)}."
        raise Invalid("invalid_rows", f"{detail} Send them in that order, or one array for each.")
    return _Table(inputs, len(array.cells) // width, [array.cells])


def _columns(arrays: list[Array], inputs: list[str]) -> _Table:
    rows, names = arrays[0].shape[0], [array.name for array in arrays]
    for array in arrays:
        if array.shape[0] != rows or len(array.cells) != rows:
            detail = f"{quote(array.name)} has the shape {list(array.shape)}, where [{rows}] or [{rows}, 1] is needed"
            raise Invalid("invalid_rows", f"{detail}: one value for each row.")
    given = set(names)
    if len(given) < len(names):
        raise Invalid("invalid_rows", "Two arrays have the same name. Send one for each input.")
    if not given.issuperset(inputs):
        found = match_names(inputs, names)
        if absent := [name for name in inputs if name not in found]:
            hint = did_you_mean(absent[0], list(given.difference(inputs))[:2000])
            raise Invalid("missing_input", f"The model needs {listing(absent)}, but was sent {listing(names)}.{hint}")
    return _Table(names, rows, [array.cells for array in arrays])


def _as_list(cells: Cells) -> list[Any]:
    """Python's values, with None for NaN."""
    if isinstance(cells, list):
        return cells
    if cells.dtype.kind == "f" and (is_missing := np.isnan(cells)).any():
        return np.where(is_missing, np.array(None), cells).tolist()
    return cells.tolist()


def _as_numbers(cells: Cells) -> np.ndarray | None:
    """The cells as floats, if every one is a finite number."""
    if isinstance(cells, list):
        if not set(map(type, cells)) <= {int, float}:
            return None
    elif cells.dtype.kind == "b":
        return None
    try:
        numbers = np.asarray(cells, np.float64)
    except OverflowError:
        return None
    return numbers if np.isfinite(numbers).all() else None
