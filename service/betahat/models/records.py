"""The fast way from JSON objects to a model's values, for rows whose every value already has its column's type.

Anything else is left to the table reader, which has the rules and the messages.
"""

import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import iadd, itemgetter, mul
from types import GenericAlias
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec.structs import astuple

from betahat.families.links import LARGEST_EXPONENT, Link
from betahat.formula.expressions import compile_for_one_row
from betahat.models.checks import OrdinaryValues
from betahat.models.linear import LinearPredictor
from betahat.models.variables import MISSING, Values, Variable, VariableLayout

# msgspec finds a field by scanning, which is slow for many fields in an unexpected order.
MOST_FIELDS = 512
_UNFIT_FOR_A_FIELD = re.compile(r'["\\\x00-\x1f]')


def _type_of(variable: Variable, text: Any = None) -> Any:
    """Text must be one of the levels, unless its type is given."""
    plain: Any = {"boolean": bool, "numeric": float}.get(variable.kind) or text or Literal[variable.levels or ""]
    return plain | None if variable.nullable else plain


def _record_decoder(inputs: list[Variable], types: list[Any]) -> Callable[[msgspec.Raw], list[Any]]:
    fields = [(f"f{place}", of_input) for place, of_input in enumerate(types)]
    names = {field: variable.name for (field, _), variable in zip(fields, inputs, strict=True)}
    record = msgspec.defstruct("Record", fields, rename=names, gc=False)
    return msgspec.json.Decoder(list[record]).decode  # type: ignore[valid-type]


def _numbers_then_categories(layout: VariableLayout) -> list[Variable]:
    return [layout.variables[index] for index in layout.numbers + layout.categories]


class RecordReader:
    """Reads rows given as objects into records, which hold the numbers and then the categories."""

    def __init__(self, ordinary: OrdinaryValues, predictor: LinearPredictor | None, link: Link) -> None:
        layout = ordinary.layout.of_inputs
        inputs = _numbers_then_categories(layout)
        self._decode = _record_decoder(inputs, list(map(_type_of, inputs)))
        self._column_types = {variable.name: GenericAlias(list, _type_of(variable, str)) for variable in inputs}
        self.width = len(inputs)
        self._numbers = len(layout.numbers)
        self._nullable = [variable.nullable for variable in inputs]
        self._codes = [variable.positions | {None: MISSING} for variable in inputs[self._numbers :]]
        self.sum = RecordSum.of(ordinary, predictor, link) if predictor else None

    @classmethod
    def of(cls, ordinary: OrdinaryValues, predictor: LinearPredictor | None, link: Link) -> "RecordReader | None":
        inputs = ordinary.layout.of_inputs.variables
        unfit = any(variable.kind == "datetime" or _UNFIT_FOR_A_FIELD.search(variable.name) for variable in inputs)
        return None if unfit or not 0 < len(inputs) <= MOST_FIELDS else cls(ordinary, predictor, link)

    def read(self, rows: msgspec.Raw) -> list[Any] | None:
        try:
            return self._decode(rows)
        except (msgspec.MsgspecError, UnicodeError):
            return None

    def values(self, records: list[Any]) -> Values | None:
        cells: list[Any] = reduce(iadd, map(astuple, records), [])
        return self._packed(lambda place: cells[place :: self.width], len(records))

    def values_of_columns(self, columns: Mapping[str, list[Any]]) -> Values | None:
        """Like `values`, from each input's decoded cells. None unless every cell has its column's type."""
        try:
            typed = [msgspec.convert(columns[name], of_column) for name, of_column in self._column_types.items()]
        except (KeyError, msgspec.ValidationError):
            return None
        values = self._packed(typed.__getitem__, len(typed[0]))
        return None if values is None or np.isinf(values.numbers).any() else values

    def _packed(self, column_at: Callable[[int], list[Any]], rows: int) -> Values | None:
        numbers, codes = np.empty((self._numbers, rows)), np.empty((len(self._codes), rows), np.intp)
        # `struct` turns Python's numbers into an array several times faster than NumPy does.
        for place, row in enumerate(numbers):
            if self._nullable[place]:
                row[:] = np.array(column_at(place), float)
            else:
                struct.pack_into(f"{rows}d", row.data, 0, *column_at(place))
        try:
            for place, (of_category, known) in enumerate(zip(codes, self._codes, strict=True), self._numbers):
                # With one more key, even one row gives a tuple.
                found = itemgetter(None, *column_at(place))(known)[1:]
                struct.pack_into(f"{rows}n", of_category.data, 0, *found)
        except KeyError:
            return None
        return Values(numbers, codes)


def _ordinary_type(variable: Variable, floor: float, ceiling: float) -> Any:
    """A number's type that lets the decoder check its range."""
    if variable.kind == "boolean":
        return bool
    low, high = (end if math.isfinite(end) else None for end in (floor, ceiling))
    return Annotated[float, msgspec.Meta(ge=low, le=high)]


class RecordSum:
    """A `LinearPredictor` of plain or derived numbers and of categories, as Python's floats, summed in the same order.

    For a few rows NumPy's overhead would be most of the time.
    """

    def __init__(
        self, ordinary: OrdinaryValues, predictor: LinearPredictor, link: Link, derived: list[Callable[..., float]]
    ) -> None:
        layout, slopes = predictor.layout, predictor.number_slopes[0].tolist()
        inputs = len(layout.of_inputs.numbers)
        variables = _numbers_then_categories(layout.of_inputs)
        numbers = map(_ordinary_type, variables[:inputs], ordinary.floors.tolist(), ordinary.ceilings.tolist())
        self._decode = _record_decoder(variables, [*numbers, *map(_type_of, variables[inputs:])])
        self._slopes = slopes[:inputs]
        self._derived = list(zip(slopes[inputs:], derived, strict=True))
        self._intercept = float(predictor.intercepts[0])
        self._largest = LARGEST_EXPONENT / 2 if link.name in ("log", "log1p") else math.inf
        self._effects = []
        for grouped in predictor.tables:
            for category in grouped.categories:
                levels, shares = layout.variables[category].levels or (), predictor.shares[category]
                entries = zip(levels, grouped.table[0].tolist(), shares, strict=False)
                effects = {level: effect for level, effect, share in entries if share}
                self._effects.append((inputs + layout.row_of[category], effects))

    @classmethod
    def of(cls, ordinary: OrdinaryValues, predictor: LinearPredictor, link: Link) -> "RecordSum | None":
        layout = predictor.layout
        place_of = {layout.variables[index].name: place for place, index in enumerate(layout.of_inputs.numbers)}
        compiled = [
            compile_for_one_row(v.expression, place_of) for v in layout.derived if v.expression and not v.levels
        ]
        derived = [function for function in compiled if function]
        # An indicator of missing values adds nothing here, since a row that has one goes the long way.
        plain = all(len(term) == 1 and term[0].power == 1 for term in predictor.terms)
        if not plain or len(derived) < len(layout.derived) or len(predictor.intercepts) > 1:
            return None
        return cls(ordinary, predictor, link, derived)

    @np.errstate(all="ignore")
    def _with_derived(self, total: float, record: Sequence[Any]) -> float:
        for slope, derive in self._derived:
            total += slope * derive(record)
        return total

    def of_rows(self, rows: msgspec.Raw) -> tuple[list[Any], list[float]] | None:
        """The rows' records and linear predictors, or None if a row might need a warning or a refusal."""
        sums = []
        try:
            records = self._decode(rows)
            for record in map(astuple, records):
                total = 0.0
                # From Python 3.12 `sum` compensates for rounding, and would differ from NumPy in the last bit.
                for product in map(mul, self._slopes, record):
                    total += product
                if self._derived:
                    total = self._with_derived(total, record)
                for place, effects in self._effects:
                    total += effects[record[place]]
                total += self._intercept
                if not abs(total) < self._largest:
                    return None
                sums.append(total)
        except (msgspec.MsgspecError, UnicodeError, KeyError):
            return None
        return (records, sums) if sums else None
