"""The fast way from JSON objects to a model's values, for rows whose every value already has its column's type.

Anything else is left to the table reader, which has the rules and the messages.
"""

import math
import re
import struct
from collections.abc import Callable, Sequence
from functools import reduce
from operator import iadd, itemgetter
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import astuple

from betahat.families.links import LARGEST_EXPONENT, Link
from betahat.formula.expressions import compile_for_one_row
from betahat.models.checks import OrdinaryValues
from betahat.models.linear import LinearPredictor
from betahat.models.variables import MISSING, Values, Variable

# msgspec finds a field by scanning, which is slow for many fields in an unexpected order.
MOST_FIELDS = 512
_UNFIT_FOR_A_FIELD = re.compile(r'["\\\x00-\x1f]')


def _type_of(variable: Variable) -> Any:
    plain: Any = {"boolean": bool, "numeric": float}.get(variable.kind) or Literal[variable.levels or ""]
    return plain | None if variable.nullable else plain


class RecordReader:
    """Reads rows given as objects into records, which hold the numbers and then the categories."""

    def __init__(self, ordinary: OrdinaryValues, predictor: LinearPredictor | None, link: Link) -> None:
        layout = ordinary.layout.of_inputs
        inputs = [layout.variables[index] for index in layout.numbers + layout.categories]
        fields = [(f"f{place}", _type_of(variable)) for place, variable in enumerate(inputs)]
        names = {field: variable.name for (field, _), variable in zip(fields, inputs, strict=True)}
        record = msgspec.defstruct("Record", fields, rename=names, gc=False)
        self._decode = msgspec.json.Decoder(list[record]).decode  # type: ignore[valid-type]
        self.width = len(inputs)
        self._numbers = len(layout.numbers)
        self._nullable = [variable.nullable for variable in inputs]
        self._codes = [variable.positions | {None: MISSING} for variable in inputs[self._numbers :]]
        self._sum = RecordSum.of(ordinary, predictor, link) if predictor else None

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
        rows, width = len(records), self.width
        numbers, codes = np.empty((self._numbers, rows)), np.empty((len(self._codes), rows), np.intp)
        # `struct` turns Python's numbers into an array several times faster than NumPy does.
        for place, row in enumerate(numbers):
            if self._nullable[place]:
                row[:] = np.array(cells[place::width], float)
            else:
                struct.pack_into(f"{rows}d", row.data, 0, *cells[place::width])
        try:
            for place, (of_category, known) in enumerate(zip(codes, self._codes, strict=True), self._numbers):
                # With the first key repeated, even one row gives a tuple.
                found = itemgetter(cells[place], *cells[place::width])(known)[1:]
                struct.pack_into(f"{rows}n", of_category.data, 0, *found)
        except KeyError:
            return None
        return Values(numbers, codes)

    def sums(self, records: list[Any]) -> list[float] | None:
        """Linear predictors without NumPy, whose overhead is most of the time for a few rows."""
        return self._sum(records) if self._sum else None


class RecordSum:
    """A `LinearPredictor` of plain or derived numbers and of categories, as Python's floats, summed in the same order.

    It gives None for a row that might need a warning or a refusal.
    """

    def __init__(
        self, ordinary: OrdinaryValues, predictor: LinearPredictor, link: Link, derived: list[Callable[..., float]]
    ) -> None:
        layout, slopes = predictor.layout, predictor.number_slopes[0].tolist()
        inputs = len(layout.of_inputs.numbers)
        self._numbers = list(zip(slopes, ordinary.floors.tolist(), ordinary.ceilings.tolist(), strict=True))[:inputs]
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

    def _with_derived(self, total: float, record: Sequence[Any]) -> float:
        with np.errstate(all="ignore"):
            for slope, derive in self._derived:
                total += slope * derive(record)
        return total

    def __call__(self, records: list[Any]) -> list[float] | None:
        sums = []
        try:
            for record in map(astuple, records):
                total = 0.0
                for (slope, floor, ceiling), value in zip(self._numbers, record, strict=False):
                    if not floor <= value <= ceiling:
                        return None
                    total += slope * value
                if self._derived:
                    total = self._with_derived(total, record)
                for place, effects in self._effects:
                    total += effects[record[place]]
                total += self._intercept
                if not abs(total) < self._largest:
                    return None
                sums.append(total)
        except (TypeError, KeyError):
            return None
        return sums
