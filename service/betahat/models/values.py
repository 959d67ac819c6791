"""A run of rows as a model reads them, and the check for what it cannot know."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.models.columns import NumberColumns
from betahat.models.variables import MISSING, UNSEEN
from betahat.training.design.profile import Profile

OnUnknown = Literal["refuse", "average", "skip"]

TILE_VALUES = 1 << 19
MOST_LISTED_ROWS = 1000


class Values(NamedTuple):
    """Inputs by rows: the `numbers`, in single or double precision with NaN for gaps, and the categories' `codes`."""

    numbers: np.ndarray
    codes: np.ndarray

    @property
    def rows(self) -> int:
        return self.numbers.shape[1]


class Layout:
    """Where each of a profile's inputs lies in `Values`, and which values are ordinary."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.inputs = inputs = profile.inputs
        self.numbers = [index for index, column in enumerate(inputs) if column.levels is None]
        self.categories = [index for index, column in enumerate(inputs) if column.levels is not None]
        self.row_of = {index: row for side in (self.numbers, self.categories) for row, index in enumerate(side)}
        self.means = profile.means[self.numbers]
        lows, highs = profile.lows[self.numbers], profile.highs[self.numbers]
        self.floors, self.ceilings = lows - (highs - lows), highs + (highs - lows)
        self.tile_rows = max(256, TILE_VALUES // max(len(inputs), 1))

    def tiles(self, table: pa.Table) -> Iterator[Values]:
        """`table` starts with the inputs, in order."""
        for batch in table.to_batches():
            columns = [column.read(batch.column(index)) for index, column in enumerate(self.inputs)]
            numbers = NumberColumns([columns[index] for index in self.numbers], len(batch))
            codes = np.array([columns[index] for index in self.categories], np.intp)
            codes = codes.reshape(len(self.categories), len(batch))
            for start in range(0, len(batch), self.tile_rows):
                run = slice(start, start + self.tile_rows)
                yield Values(numbers[run], codes[:, run])


class InputChecker:
    """Finds unseen levels, gaps with no imputation and far-out numbers, tile by tile."""

    def __init__(self, layout: Layout, on_unknown: OnUnknown, source: pa.Table | None) -> None:
        self.layout = layout
        self.on_unknown = on_unknown
        self.source = source
        self.rows = 0
        self._found: dict[str, dict[int, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))

    def check(self, values: Values) -> bool:
        """Whether the tile has gaps among its numbers."""
        layout, numbers, codes = self.layout, *values
        has_gaps = False
        ordinary = (numbers.min(axis=1) >= layout.floors) & (numbers.max(axis=1) <= layout.ceilings)
        for row in np.flatnonzero(~ordinary).tolist():
            index, own = layout.numbers[row], numbers[row]
            if np.isinf(own).any():
                name, place = quote(layout.inputs[index].name), self.rows + np.isinf(own).argmax()
                raise Invalid("invalid_value", f"{name} is infinite in row {place}. Send a finite number.")
            self._note("out_of_range", index, (own < layout.floors[row]) | (own > layout.ceilings[row]))
            gaps = np.isnan(own)
            has_gaps |= bool(gaps.any())
            if not layout.inputs[index].gaps:
                self._note("missing_values", index, gaps)
        for row in np.flatnonzero(codes.min(axis=1) < 0).tolist():
            index = layout.categories[row]
            self._note("unknown_level", index, codes[row] == UNSEEN)
            if not layout.inputs[index].gaps:
                self._note("missing_values", index, codes[row] == MISSING)
        self.rows += values.rows
        return has_gaps

    def _note(self, code: str, index: int, flagged: np.ndarray) -> None:
        if not flagged.any():
            return
        rows = np.flatnonzero(flagged) + self.rows
        if self.on_unknown == "refuse" and code != "out_of_range":
            raise self._refusal(code, index, int(rows[0]))
        self._found[code][index].append(rows)

    def _refusal(self, code: str, index: int, row: int) -> Invalid:
        column = self.layout.inputs[index]
        remedy = "Correct it, or set `on_unknown` to `average` or `skip`."
        if code == "missing_values" or self.source is None:
            detail = f"{quote(column.name)} has no value in row {row}, and training saw no such gap."
            return Invalid("missing_values", f"{detail} {remedy}")
        value, levels = self.source.column(index)[row].as_py(), column.levels or ()
        hint = did_you_mean(value, levels[:2000]) or f" Its levels are {listing(levels)}."
        detail = f"{quote(column.name)} is {quote(value)} in row {row}, a level that training did not see."
        return Invalid("unknown_level", f"{detail}{hint} {remedy}")

    def _rows(self, *codes: str) -> np.ndarray:
        parts = [rows for code in codes for own in self._found.get(code, {}).values() for rows in own]
        return np.unique(np.concatenate(parts)) if parts else np.empty(0, int)

    def skipped(self) -> np.ndarray:
        return self._rows("unknown_level", "missing_values") if self.on_unknown == "skip" else np.empty(0, int)

    def warnings(self) -> list[Notice]:
        treated = "They have no prediction." if self.on_unknown == "skip" else "The training average stood in."
        causes = {
            "unknown_level": f"a level that training did not see. {treated}",
            "missing_values": f"a gap where training saw none. {treated}",
            "out_of_range": "a value beyond the training range by more than its width.",
        }
        warnings = []
        for code, by_input in self._found.items():
            rows, names = self._rows(code), [self.layout.inputs[index].name for index in sorted(by_input)]
            message = f"In {listing(names)}, {len(rows)} of {self.rows} rows have {causes[code]}"
            warnings.append(Notice(code=code, message=message, columns=names, rows=rows[:MOST_LISTED_ROWS].tolist()))
        return warnings
