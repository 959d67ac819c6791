"""The check of rows to predict for values that a model cannot know."""

from collections import defaultdict
from typing import Literal

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.models.derived import outside_domain
from betahat.models.fitted import Profile
from betahat.models.variables import MISSING, UNSEEN, Values, Variable, VariableLayout

OnUnknown = Literal["refuse", "average", "skip"]

MOST_LISTED_ROWS = 1000
REMEDY = "Correct it, or set `on_unknown` to `average` or `skip`."


class OrdinaryValues:
    """For each numeric variable, the training range widened by its own width on either side."""

    def __init__(self, layout: VariableLayout, profile: Profile) -> None:
        self.layout = layout
        self.profile = profile
        lows, highs = profile.lows[layout.numbers], profile.highs[layout.numbers]
        self.floors, self.ceilings = lows - (highs - lows), highs + (highs - lows)
        # A derived number is ordinary if its inputs are.
        inputs = len(layout.of_inputs.numbers)
        self.floors[inputs:], self.ceilings[inputs:] = -np.inf, np.inf
        # For each category, whether the fit had rows at every level.
        self.fully_fitted = np.array([profile.shares[index][:UNSEEN].all() for index in layout.categories], bool)


class InputChecker:
    """Finds levels and missing values that the fit had no rows for, and far-out numbers, one tile after another.

    By default only what the training file never held is refused. What it held in rows that were dropped or held out
    counts as the average, with a warning.
    """

    def __init__(self, ordinary: OrdinaryValues, on_unknown: OnUnknown, source: pa.Table | None) -> None:
        self._ordinary = ordinary
        self._variables = ordinary.layout.variables
        self._on_unknown = on_unknown
        self._source = source
        self.rows = 0
        self._found: dict[str, dict[int, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))

    def check(self, values: Values) -> bool:
        """Check the next tile, and say whether any of its numbers is missing."""
        any_missing = self._check_numbers(values.numbers)
        self._check_categories(values.codes)
        self.rows += values.rows
        return any_missing

    def check_outside(self, variable: Variable, outside: np.ndarray) -> None:
        """Rows of the next tile for which a formula's variable has no value. No average can stand in for that."""
        if self._on_unknown != "skip":
            raise outside_domain(variable, self.rows + int(outside.argmax()))
        self._note("outside_domain", self._variables.index(variable), outside)

    def _check_numbers(self, numbers: np.ndarray) -> bool:
        ordinary, any_missing = self._ordinary, False
        within = (numbers.min(axis=1) >= ordinary.floors) & (numbers.max(axis=1) <= ordinary.ceilings)
        for row in np.flatnonzero(~within).tolist():
            index, column = ordinary.layout.numbers[row], numbers[row]
            if np.isinf(column).any():
                name, place = quote(self._variables[index].name), self.rows + np.isinf(column).argmax()
                raise Invalid("invalid_value", f"{name} is infinite in row {place}. Send a finite number.")
            self._note("out_of_range", index, (column < ordinary.floors[row]) | (column > ordinary.ceilings[row]))
            missing = np.isnan(column)
            any_missing |= bool(missing.any())
            self._check_missing(index, missing)
        return any_missing

    def _check_categories(self, codes: np.ndarray) -> None:
        ordinary = self._ordinary
        for row in np.flatnonzero((codes.min(axis=1) < 0) | ~ordinary.fully_fitted).tolist():
            index, column = ordinary.layout.categories[row], codes[row]
            unseen, missing = column == UNSEEN, column == MISSING
            if self._on_unknown == "refuse" and unseen.any():
                raise self._unseen_level(index, self.rows + int(unseen.argmax()))
            self._note("unknown_level", index, (ordinary.profile.shares[index][column] == 0) & ~missing)
            self._check_missing(index, missing)

    def _check_missing(self, index: int, missing: np.ndarray) -> None:
        variable = self._variables[index]
        if variable.expression is not None:
            return
        if self._on_unknown == "refuse" and not variable.nullable and missing.any():
            row = self.rows + missing.argmax()
            detail = f"{quote(variable.name)} has no value in row {row}, and always had one in training."
            raise Invalid("missing_values", f"{detail} {REMEDY}")
        if not self._ordinary.profile.had_missing[index]:
            self._note("missing_values", index, missing)

    def _note(self, code: str, index: int, flagged: np.ndarray) -> None:
        if flagged.any():
            self._found[code][index].append(np.flatnonzero(flagged) + self.rows)

    def _unseen_level(self, index: int, row: int) -> Invalid:
        variable = self._variables[index]
        name, levels = quote(variable.name), variable.levels or ()
        if self._source is None or variable.expression is not None:
            return Invalid("unknown_level", f"{name} has a level in row {row} that training did not see. {REMEDY}")
        value = self._source.column(variable.name)[row].as_py()
        hint = did_you_mean(value, levels[:2000]) or f" Its levels are {listing(levels)}."
        detail = f"{name} is {quote(value)} in row {row}, a level that training did not see."
        return Invalid("unknown_level", f"{detail}{hint} {REMEDY}")

    def _rows(self, *codes: str) -> np.ndarray:
        parts = [rows for code in codes for tiles in self._found.get(code, {}).values() for rows in tiles]
        return np.unique(np.concatenate(parts)) if parts else np.empty(0, int)

    def skipped(self) -> np.ndarray:
        if self._on_unknown != "skip":
            return np.empty(0, int)
        return self._rows("unknown_level", "missing_values", "outside_domain")

    def warnings(self) -> list[Notice]:
        treated = "They have no prediction." if self._on_unknown == "skip" else "The training average stood in."
        causes = {
            "unknown_level": f"a level that the fit had no rows for. {treated}",
            "missing_values": f"a missing value, where the fit had none. {treated}",
            "outside_domain": f"no finite value. {treated}",
            "out_of_range": "a value beyond the training range by more than its width.",
        }
        warnings = []
        for code, by_variable in self._found.items():
            rows, names = self._rows(code), [self._variables[index].name for index in sorted(by_variable)]
            message = f"In {listing(names)}, {len(rows)} of {self.rows} rows have {causes[code]}"
            warnings.append(Notice(code=code, message=message, columns=names, rows=rows[:MOST_LISTED_ROWS].tolist()))
        return warnings
