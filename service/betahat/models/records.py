"""The quick way from JSON to a model's values, for rows whose every value already has its column's type.

Anything else is left to the table reader, which has the rules and the messages.
"""

import math
import re
import struct
from functools import reduce
from operator import iadd, itemgetter
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import astuple

from betahat.models.linear import LinearPredictor
from betahat.models.values import Layout, Values
from betahat.models.variables import MISSING, Variable

# msgspec finds a field by scanning, which is slow for many fields in an unexpected order.
MOST_FIELDS = 512
_UNFIT_FOR_A_FIELD = re.compile(r'["\\\x00-\x1f]')


def _type_of(column: Variable) -> Any:
    plain: Any = {"boolean": bool, "numeric": float}.get(column.kind) or Literal[column.levels or ""]
    return plain | None if column.gaps else plain


class RecordReader:
    """Reads rows given as objects."""

    def __init__(self, layout: Layout, predictor: LinearPredictor | None) -> None:
        inputs = [layout.inputs[index] for index in layout.numbers + layout.categories]
        fields = [(f"f{place}", _type_of(column)) for place, column in enumerate(inputs)]
        names = {field: column.name for (field, _), column in zip(fields, inputs, strict=True)}
        record = msgspec.defstruct("Record", fields, rename=names, gc=False)
        self._decode = msgspec.json.Decoder(list[record]).decode  # type: ignore[valid-type]
        self.width = len(inputs)
        self._count = len(layout.numbers)
        self._gaps = [column.gaps for column in inputs]
        self._codes = [column.positions | {None: MISSING} for column in inputs[self._count :]]
        self._sum = RecordSum.of(layout, predictor) if predictor else None

    @classmethod
    def of(cls, layout: Layout, predictor: LinearPredictor | None) -> "RecordReader | None":
        inputs = layout.inputs
        unfit = any(column.kind == "datetime" or _UNFIT_FOR_A_FIELD.search(column.name) for column in inputs)
        return None if unfit or not 0 < len(inputs) <= MOST_FIELDS else cls(layout, predictor)

    def read(self, rows: msgspec.Raw) -> list[Any] | None:
        try:
            return self._decode(rows)
        except (msgspec.MsgspecError, UnicodeError):
            return None

    def values(self, records: list[Any]) -> Values | None:
        cells: list[Any] = reduce(iadd, map(astuple, records), [])
        rows, width = len(records), self.width
        numbers, codes = np.empty((self._count, rows)), np.empty((len(self._codes), rows), np.intp)
        # `struct` turns Python's numbers into an array several times faster than NumPy does.
        for place, row in enumerate(numbers):
            if self._gaps[place]:
                row[:] = np.array(cells[place::width], float)
            else:
                struct.pack_into(f"{rows}d", row.data, 0, *cells[place::width])
        try:
            for place, (own, known) in enumerate(zip(codes, self._codes, strict=True), self._count):
                # With the first key repeated, even one row gives a tuple.
                struct.pack_into(f"{rows}n", own.data, 0, *itemgetter(cells[place], *cells[place::width])(known)[1:])
        except KeyError:
            return None
        return Values(numbers, codes)

    def sums(self, records: list[Any]) -> list[float] | None:
        """Linear predictors without NumPy, whose overhead is most of the time for a few rows."""
        return self._sum(records) if self._sum else None


class RecordSum:
    """A model of plain numbers and categories, summed in the same order as `LinearPredictor.raw`."""

    def __init__(self, layout: Layout, predictor: LinearPredictor) -> None:
        bounds = layout.floors.tolist(), layout.ceilings.tolist()
        self._numbers = list(zip(predictor.number_weights[0].tolist(), *bounds, strict=True))
        self._intercept = float(predictor.intercepts[0])
        self._effects = []
        for group in predictor.groups:
            for index in group.categories:
                effects = dict(zip(layout.inputs[index].levels or (), group.table[0].tolist(), strict=False))
                self._effects.append((len(layout.numbers) + layout.row_of[index], effects))

    @classmethod
    def of(cls, layout: Layout, predictor: LinearPredictor) -> "RecordSum | None":
        # A gap indicator adds nothing here, since a row with a gap goes the long way.
        plain = all(len(term) == 1 and term[0].power == 1 for term in predictor.terms)
        return cls(layout, predictor) if plain and len(predictor.intercepts) == 1 else None

    def __call__(self, records: list[Any]) -> list[float] | None:
        sums = []
        try:
            for record in map(astuple, records):
                total = 0.0
                for (weight, floor, ceiling), value in zip(self._numbers, record, strict=False):
                    if not floor <= value <= ceiling:
                        return None
                    total += weight * value
                for place, effects in self._effects:
                    total += effects[record[place]]
                sums.append(total + self._intercept)
        except (TypeError, KeyError):
            return None
        return sums


def expit(log_odds: float) -> float:
    """`scipy.special.expit` for one number."""
    return 1 / (1 + math.exp(-log_odds)) if log_odds > -709 else 0.0
