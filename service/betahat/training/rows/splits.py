"""Dealing rows into a holdout and folds: once, from the seed, so that blocks and workers cannot change the result."""

from typing import NamedTuple

import numpy as np

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.models.labels import find_label
from betahat.tables.stored import StoredTable
from betahat.training.options import DEFAULT_FOLDS, MOST_FOLDS, CrossValidation, Holdout, TrainOptions
from betahat.training.rows.columns import as_category, ranks_in, read_column
from betahat.training.rows.partition import HELD_OUT, NEVER_TESTED

# A group with more than this multiple of the rows that are wanted is the last to be held out.
OVERSIZED = 1.5


class Dependence(NamedTuple):
    """What ties rows together. Each array, where there is one, has a whole number from 0 up for each row."""

    # Rows of one group, or copies of one row, are never on both sides of a split.
    groups: np.ndarray | None = None
    copies: np.ndarray | None = None
    # Later rows are predicted from earlier ones.
    times: np.ndarray | None = None
    # Rows of one cluster share their errors.
    clusters: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Dependence":
        return Dependence(*(None if array is None else array[rows] for array in self))

    @property
    def inseparable(self) -> np.ndarray | None:
        return self.copies if self.groups is None else self.groups


def latest(times: np.ndarray, fraction: float) -> np.ndarray:
    """Marks that share of the rows, from the last time back, with all that tie at the boundary."""
    wanted = max(1, round(fraction * len(times)))
    return times >= np.partition(times, -wanted)[-wanted]


def whole_groups(
    groups: np.ndarray, strata: np.ndarray | None, fraction: float, random: np.random.Generator
) -> np.ndarray:
    """Marks random groups that hold about that share of the rows of each stratum, and never all of one."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    stratum_of_group = _strata_of_groups(group_of_row, sizes, strata)
    shuffled, chosen = random.permutation(len(sizes)), np.zeros(len(sizes), bool)
    for stratum in np.unique(stratum_of_group):
        members = shuffled[stratum_of_group[shuffled] == stratum]
        wanted = fraction * sizes[members].sum()
        # A group that alone is far more than the share would stand in the way of all that follow it.
        members = members[np.argsort(sizes[members] > OVERSIZED * wanted, kind="stable")]
        rows_before = np.cumsum(sizes[members]) - sizes[members]
        chosen[members[: abs(rows_before - wanted).argmin()]] = True
    if not chosen.any() and len(sizes) > 1:
        chosen[shuffled[sizes[shuffled].argmin()]] = True
    return chosen[group_of_row]


def _strata_of_groups(group_of_row: np.ndarray, sizes: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """With two classes, a group that has any positive row counts as positive."""
    return np.zeros(len(sizes)) if strata is None else np.ceil(np.bincount(group_of_row, strata) / sizes)


class Dealer:
    """Deals the rows at `positions`, which may repeat. `strata` and `dependence` have an entry for each."""

    def __init__(
        self,
        table: StoredTable,
        options: TrainOptions,
        positions: np.ndarray,
        strata: np.ndarray | None,
        dependence: Dependence,
        classifies: bool,
    ) -> None:
        self.table = table
        self.options = options
        self.positions = positions
        self.strata = strata
        self.dependence = dependence
        self.classifies = classifies
        self.random = np.random.default_rng(options.seed)
        self.warnings: list[Notice] = []

    @property
    def folds_are_in_time(self) -> bool:
        """A time that is named for the holdout also orders the folds, unless they are given another way."""
        cv = self.options.cv
        return cv is not None and self.dependence.times is not None and cv.column is None and cv.group is None

    def deal(self, holdout: Holdout | None) -> np.ndarray:
        """Each row's fold, or HELD_OUT or NEVER_TESTED."""
        folds = np.full(len(self.positions), NEVER_TESTED, np.int8)
        rows: np.ndarray | slice = slice(None)
        if holdout:
            held_out = self._hold_out(holdout)
            self._warn_if_split(rows, held_out, "the holdout and the training rows")
            folds[held_out], rows = HELD_OUT, np.flatnonzero(~held_out)
        cv = self.options.cv
        if cv and cv.folds != "loo" and len(self.positions[rows]):
            folds[rows] = self._folds(cv, cv.folds or DEFAULT_FOLDS, rows)
            self._warn_if_split(rows, folds, "the folds")
        elif cv:
            self._warn_if_split(rows, np.arange(len(folds)), "the rows that leave-one-out tests and trains on")
        return folds

    def _warn_if_split(self, rows: np.ndarray | slice, sides: np.ndarray, between: str) -> None:
        """Warn if among the `rows` any group is on more than one of the `sides`."""
        if self.dependence.inseparable is None:
            return
        groups, sides = self.dependence.inseparable[rows], sides[rows]
        side_of_group = np.empty(groups.max(initial=0) + 1, sides.dtype)
        side_of_group[groups] = sides
        if (side_of_group[groups] != sides).any():
            what = "Copies of a row" if self.dependence.groups is None else "Rows of one group"
            message = f"{what} are split between {between}, so those metrics are optimistic for new ones."
            self.warnings.append(Notice(code="optimistic", message=message))

    def _hold_out(self, holdout: Holdout) -> np.ndarray:
        if holdout.every:
            return self.positions % holdout.every == 0
        if holdout.column is not None:
            column = as_category(self.table, holdout.column)
            value = find_label(holdout.value, column.positions)
            if value is None:
                remedy = did_you_mean(holdout.value, column.positions) or f" It has {listing(column.positions)}."
                detail = f"No row of {quote(column.name)} is {quote(holdout.value)}.{remedy}"
                raise Invalid("invalid_holdout", detail, "/holdout/value")
            return read_column(self.table, column)[self.positions] == column.positions[value]
        assert holdout.fraction
        times, groups = self.dependence.times, self.dependence.inseparable
        if times is not None and holdout.group is None:
            return latest(times, holdout.fraction)
        if groups is not None:
            return whole_groups(groups, self.strata, holdout.fraction, self.random)
        return self._stratified_share(holdout.fraction)

    def _stratified_share(self, fraction: float) -> np.ndarray:
        """Each stratum gets the whole part of its share, and the largest remainders get the rest."""
        count, strata = len(self.positions), self._members_of_strata(slice(None))
        wanted = max(1, round(fraction * count))
        exact = np.array([len(members) for members in strata]) * wanted / count
        shares = np.floor(exact).astype(int)
        shares[np.argsort(shares - exact, kind="stable")[: wanted - shares.sum()]] += 1
        chosen = np.zeros(count, bool)
        for members, share in zip(strata, shares, strict=True):
            chosen[self.random.choice(members, min(share, len(members) - 1), replace=False)] = True
        return chosen

    def _members_of_strata(self, rows: np.ndarray | slice) -> list[np.ndarray]:
        if self.strata is None:
            return [np.arange(len(self.positions[rows]))]
        strata = self.strata[rows]
        return [np.flatnonzero(strata == index) for index in np.flatnonzero(np.bincount(strata))]

    def _folds(self, cv: CrossValidation, count: int, rows: np.ndarray | slice) -> np.ndarray:
        if cv.column is not None:
            return self._named(cv.column, rows)
        times, groups = self.dependence.times, self.dependence.inseparable
        if times is not None and self.folds_are_in_time:
            return self._periods(times[rows], count)
        if groups is not None:
            return self._grouped(groups[rows], None if self.strata is None else self.strata[rows], count)
        return self._shuffled(rows, count)

    def _named(self, column: str, rows: np.ndarray | slice) -> np.ndarray:
        folds = ranks_in(self.table, column, self.positions[rows], "/cv/column")
        if not 2 <= folds.max() + 1 <= MOST_FOLDS:
            detail = f"{quote(column)} must name 2 to {MOST_FOLDS} folds, but names {folds.max() + 1}."
            raise Invalid("invalid_cv", detail, "/cv/column")
        return folds

    def _at_most(self, count: int, possible: int, shortage: str) -> int:
        """The folds to make when only so many are `possible`. A number that was asked for is not lowered."""
        if possible >= count:
            return count
        if "cv" in self.options.model_fields_set:
            remedy = f"Lower `folds` to {possible}" if possible > 1 else "Set `cv` to null"
            raise Invalid("invalid_cv", f"{count} folds need {shortage}. {remedy}.", "/cv/folds")
        outcome = f"uses {possible} folds" if possible > 1 else "is left out"
        message = f"Cross-validation {outcome}: {count} folds need {shortage}."
        self.warnings.append(Notice(code="fewer_folds", message=message))
        return possible if possible > 1 else 1

    def _periods(self, times: np.ndarray, count: int) -> np.ndarray:
        _, moment_of_row, sizes = np.unique(times, return_inverse=True, return_counts=True)
        count = self._at_most(count, len(sizes) - 1, f"{count + 1} different times, but there are {len(sizes)}")
        if count == 1:
            return np.zeros(len(times), np.int8)
        # Periods of about equal size, pushed apart where ties would leave one empty.
        order = np.arange(1, count + 1)
        starts = np.searchsorted(np.cumsum(sizes) - sizes, order * len(times) / (count + 1))
        starts = np.minimum(np.maximum.accumulate(starts - order), len(sizes) - count - 1) + order
        return np.searchsorted(starts, moment_of_row, "right")

    def _grouped(self, groups: np.ndarray, strata: np.ndarray | None, count: int) -> np.ndarray:
        _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        count = self._at_most(count, len(sizes), f"as many groups, but there are {len(sizes)}")
        # Dealing groups in order of class, then size, evens out both across the folds.
        keys = [self.random.permutation(len(sizes)), -sizes, _strata_of_groups(group_of_row, sizes, strata)]
        fold_of_group = np.empty(len(sizes), np.int8)
        fold_of_group[np.lexsort(keys)] = np.arange(len(sizes)) % count
        return fold_of_group[group_of_row]

    def _shuffled(self, rows: np.ndarray | slice, count: int) -> np.ndarray:
        strata = self._members_of_strata(rows)
        total = sum(map(len, strata))
        dealt = [members for members in strata if len(members) > 1 or not self.classifies] or strata
        if lone := len(strata) - len(dealt):
            message = f"Cross-validation does not score {lone} of the classes, which have one row each to learn from."
            self.warnings.append(Notice(code="rare_class", message=message))
        fewest, side = (min(map(len, dealt)), "the rarest class") if self.classifies else (total, "the training set")
        count = self._at_most(count, fewest, f"{count} rows, but {side} has {fewest}")
        folds, turn = np.full(total, NEVER_TESTED, np.int8), np.arange(count)
        for members in dealt:
            folds[members] = self.random.permutation(np.tile(turn, len(members) // count + 1)[: len(members)])
            turn = np.roll(turn, -len(members))
        return folds
