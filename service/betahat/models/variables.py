"""Variables: columns as a model reads them, either as numbers or as positions in a list of levels."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from betahat.formula.expressions import Expression, columns_in
from betahat.models.columns import NumberColumns, allocation_of
from betahat.options import Label
from betahat.tables.stored import Kind, as_numbers

# The codes of a category beside its levels' positions. Being negative, they index a table from its end.
MISSING = -1
UNSEEN = -2
MOST_COMPARED_LEVELS = 8
MOST_SLOTS_A_NUMBER = 8


class Variable(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """`kind` says how its values are stored. `levels` makes it a category, whatever its kind."""

    name: str
    kind: Kind
    levels: tuple[Label, ...] | None = None
    # Whether it may have missing values.
    nullable: bool = False
    # What computes it from the inputs, unless it is one itself.
    expression: Expression | None = None
    # The position of the level that a formula made the baseline.
    baseline: int | None = None

    @property
    def columns(self) -> list[str]:
        """The inputs that it comes from."""
        return [self.name] if self.expression is None else columns_in(self.expression)

    @property
    def is_category(self) -> bool:
        return self.levels is not None

    @property
    def width(self) -> int:
        """A category's slots: one for each level and, if it is nullable, a last one for missing values."""
        levels = len(self.levels or ())
        return levels + 1 if self.nullable else levels

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {level: position for position, level in enumerate(self.levels or ())}

    @cached_property
    def level_numbers(self) -> np.ndarray:
        """Each level as a number: its own value, or for text its position."""
        levels = self.levels or ()
        return np.array(range(len(levels)) if self.kind == "categorical" else levels, float)

    def read(self, column: pa.Array) -> np.ndarray:
        """Numbers, with NaN where one is missing; or a category's codes."""
        if not self.is_category:
            return as_numbers(column)
        if self.kind != "categorical":
            return self.codes_of_numbers(as_numbers(column))
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        indices = column.indices.to_numpy(zero_copy_only=False)
        if column.null_count:
            indices = np.nan_to_num(indices, nan=MISSING).astype(np.intp)
        return self._codes_of_texts(column.dictionary, indices)

    @cached_property
    def _texts(self) -> pa.Array:
        return pa.array(self.levels, pa.string())

    def _codes_of_texts(self, texts: pa.Array, indices: np.ndarray) -> np.ndarray:
        """`indices` are places among the texts, or MISSING."""
        if len(texts) == len(self.levels or ()) > MOST_COMPARED_LEVELS and texts.equals(self._texts):
            return indices.astype(np.int32, copy=False)
        positions = self.positions
        codes = [MISSING if text is None else positions.get(text, UNSEEN) for text in texts.to_pylist()]
        return np.array([*codes, MISSING], np.int32)[indices]

    def codes_of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        levels = self.level_numbers
        if len(levels) <= MOST_COMPARED_LEVELS:
            # A search or a mask would branch on every row.
            few = np.where(np.isnan(numbers), np.int8(MISSING), np.int8(UNSEEN))
            for code, level in enumerate(levels):
                few += (numbers == level).astype(np.int8) * np.int8(code - UNSEEN)
            return few.astype(np.int32)
        codes = self._nearest_codes(numbers)
        codes[levels[codes] != numbers] = UNSEEN
        codes[np.isnan(numbers)] = MISSING
        return codes

    @cached_property
    def _nearest_codes(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function that gives a code for each number, which is right wherever the number is a level."""
        levels = self.level_numbers
        if (places := places_in_range(levels)) is None:
            order = np.argsort(levels)
            return partial(_searched, levels[order], order)
        table = np.zeros(places.max() + 1, np.intp)
        table[places] = np.arange(len(levels))
        return partial(_looked_up, levels.min(), table)


def places_in_range(numbers: np.ndarray) -> np.ndarray | None:
    """Each number less the least, if they are whole and so close together that a table by value beats sorting."""
    least = numbers.min(initial=np.inf)
    if not (np.isfinite(least) and float(numbers.max()) - float(least) < MOST_SLOTS_A_NUMBER * len(numbers)):
        return None
    places = (numbers - least).astype(np.intp)
    return places if np.array_equal(places + least, numbers) and least == np.floor(least) else None


def _searched(ordered: np.ndarray, codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return codes.take(np.searchsorted(ordered, numbers), mode="clip")


def _looked_up(least: float, table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return table.take((numbers - least).astype(np.intp), mode="clip")


class Values(NamedTuple):
    """A run of rows: a row of `numbers` for each numeric variable, and a row of `codes` for each category."""

    # Single or double precision, with NaN for a missing value.
    numbers: np.ndarray
    codes: np.ndarray

    @property
    def rows(self) -> int:
        return self.numbers.shape[1]


class VariableLayout:
    """Where each variable lies in `Values`. `numbers` and `categories` list the variables by their index.

    The inputs come first, and then the variables that are `derived` from them.
    """

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.numbers = [index for index, variable in enumerate(variables) if not variable.is_category]
        self.categories = [index for index, variable in enumerate(variables) if variable.is_category]
        self.row_of = {index: row for side in (self.numbers, self.categories) for row, index in enumerate(side)}
        self.derived = [variable for variable in variables if variable.expression is not None]
        inputs = variables[: len(variables) - len(self.derived)]
        self.index_of_input = {variable.name: index for index, variable in enumerate(inputs)}

    @cached_property
    def of_inputs(self) -> "VariableLayout":
        return VariableLayout(self.variables[: len(self.index_of_input)]) if self.derived else self

    def for_numbers(self, by_variable: Mapping[int, float]) -> np.ndarray:
        """An entry for each numeric variable: its value in the mapping, or 0."""
        return np.array([by_variable.get(index, 0.0) for index in self.numbers])


class BatchReader:
    """Reads any rows of one Arrow batch as `Values`."""

    def __init__(self, layout: VariableLayout, batch: pa.RecordBatch) -> None:
        columns = [variable.read(batch.column(variable.name)) for variable in layout.variables]
        first = next((batch.column(layout.variables[index].name) for index in layout.numbers), None)
        allocation = range(0) if first is None else allocation_of(first)
        self._numbers = NumberColumns([columns[index] for index in layout.numbers], len(batch), allocation)
        codes = [columns[index] for index in layout.categories]
        self._codes = np.array(codes, np.int32).reshape(len(codes), len(batch))

    def __getitem__(self, rows: slice | np.ndarray) -> Values:
        return Values(self._numbers[rows], self._codes[:, rows])
