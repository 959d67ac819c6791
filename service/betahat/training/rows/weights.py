"""Row weights, and what they stand for."""

from typing import NamedTuple

import numpy as np

from betahat.errors import Invalid, Notice, quote
from betahat.models.spec import WeightKind
from betahat.tables.stored import StoredTable

# Counts are dealt into folds one by one up to this many in all, and past that a few at a time.
MOST_UNITS = 5_000_000
# Even then each row is cut into this many parts where there is room, or a rare event would fall in one fold.
FEWEST_UNITS_A_ROW = 1000
# Past this a count is no longer exact.
MOST_COUNTED = 2.0**53


def read_weights(table: StoredTable, name: str, usable: np.ndarray) -> np.ndarray:
    weights = table.numbers(name)
    wrong = np.flatnonzero(usable & ~(weights >= 0))
    if len(wrong):
        value = "missing" if np.isnan(weights[wrong[0]]) else weights[wrong[0]]
        detail = f"Weights must be 0 or more, but {quote(name)} is {value} in row {wrong[0]}."
        raise Invalid("invalid_weights", detail, "/weights")
    if not (weights[usable] > 0).any():
        raise Invalid("invalid_weights", f"Every weight in {quote(name)} is 0.", "/weights")
    return weights


def kind_of_weights(
    weights: np.ndarray, name: str, asked: WeightKind | None, classifies: bool
) -> tuple[WeightKind, list[Notice]]:
    countable = bool((weights == weights.round()).all()) and weights.sum() < MOST_COUNTED
    if asked == "frequency" and not countable:
        detail = f"Frequency weights count rows, but {quote(name)} is not all whole numbers. Try `sampling`."
        raise Invalid("invalid_weights", detail, "/weights_are")
    if asked or not classifies:
        return asked or "precision", []
    if not countable:
        return "sampling", []
    message = (
        f"{quote(name)} was taken to count rows, {weights.sum():,.0f} in all. "
        "If it holds survey weights, set `weights_are` to `sampling`."
    )
    return "frequency", [Notice(code="weights_as_counts", message=message, columns=[name])]


class Units(NamedTuple):
    """Counted rows written out, so that one row's repeats can fall in different folds."""

    # For each unit, the index of its row, and how many repeats it holds.
    rows: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> "Units":
        whole = counts.astype(np.int64)
        units = -(-whole // -(-int(whole.sum()) // MOST_UNITS))
        units = np.maximum(units, np.minimum(whole, min(FEWEST_UNITS_A_ROW, MOST_UNITS // len(whole))))
        rows = np.repeat(np.arange(len(whole)), units)
        rank_in_row = np.arange(len(rows)) - np.repeat(np.cumsum(units) - units, units)
        each, extra = np.divmod(whole, units)
        return cls(rows, np.where(rank_in_row < extra[rows], each[rows] + 1, each[rows]))

    def merged(self, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One entry for the units of a row that share a fold: their rows, their folds and their repeats."""
        keys, entry_of_unit = np.unique(self.rows * 256 + (folds.astype(np.int64) + 128), return_inverse=True)
        return keys // 256, (keys % 256 - 128).astype(np.int8), np.bincount(entry_of_unit, self.repeats)
