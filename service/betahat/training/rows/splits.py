"""Which rows train, which are held out, and which fold each training row is in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.models.variables import MISSING, as_category
from betahat.tables.stored import StoredTable
from betahat.training.options import DEFAULT_FOLDS, MOST_FOLDS, DataOptions, Holdout

DROPPED = -1


@dataclass(frozen=True)
class Split:
    """The segments that a fit trains on, and the one it is scored on."""

    train: tuple[int, ...]
    test: int | None


@dataclass(frozen=True)
class Partition:
    """Each row is DROPPED or in one segment. The training segments come first, then the holdout.

    `splits[0]` trains on every training row and is scored on the holdout; the rest are the folds.
    """

    segment_of_row: np.ndarray
    splits: list[Split]
    leave_one_out: bool = False

    @property
    def holdout(self) -> int:
        return len(self.splits[0].train)

    @cached_property
    def counts(self) -> np.ndarray:
        rows = self.segment_of_row
        return np.array([np.count_nonzero(rows == segment) for segment in range(self.holdout + 1)])

    @property
    def has_holdout(self) -> bool:
        return self.splits[0].test is not None

    @property
    def has_cv(self) -> bool:
        return self.leave_one_out or len(self.splits) > 1

    @cached_property
    def trains(self) -> np.ndarray:
        return (self.segment_of_row != DROPPED) & (self.segment_of_row != self.holdout)

    @property
    def training_rows(self) -> int:
        return int(self.counts[:-1].sum())


class Partitioner:
    """Divides the usable rows once, from the seed, so that blocks and workers cannot change the result."""

    def __init__(self, table: StoredTable, options: DataOptions, classes: np.ndarray | None, classifies: bool) -> None:
        self.table = table
        self.options = options
        self.classes = classes
        self.classifies = classifies
        self.random = np.random.default_rng(options.seed)
        self.warnings: list[Notice] = []

    def divide(self, usable: np.ndarray) -> Partition:
        rows = np.flatnonzero(usable)
        held = rows[:0]
        if self.options.holdout:
            is_held = self._hold_out(self.options.holdout, rows)
            if is_held.all() or not is_held.any():
                side = "every one" if is_held.all() else "none"
                detail = f"The holdout takes {side} of the {len(rows)} usable rows. Both sides need some."
                raise Invalid("invalid_holdout", detail, "/holdout")
            rows, held = rows[~is_held], rows[is_held]
        cv = self.options.cv
        leave_one_out = cv is not None and cv.folds == "loo"
        if leave_one_out and len(rows) < 3:
            raise Invalid("invalid_cv", "Leave-one-out needs at least 3 training rows.", "/cv/folds")
        folds = np.zeros(1, np.int8) if cv is None or leave_one_out else self._folds(rows)
        segments = tuple(range(int(folds.max()) + 1))
        segment_of_row = np.full(len(usable), DROPPED, np.int8)
        segment_of_row[slice(None) if len(rows) == len(usable) else rows] = folds
        segment_of_row[held] = len(segments)
        splits = [Split(segments, len(segments) if len(held) else None)]
        if cv and cv.time is not None:
            splits += [Split(segments[:k], k) for k in segments[1:]]
        elif len(segments) > 1:
            splits += [Split(segments[:k] + segments[k + 1 :], k) for k in segments]
        return Partition(segment_of_row, splits, leave_one_out)

    def _hold_out(self, holdout: Holdout, rows: np.ndarray) -> np.ndarray:
        if holdout.every:
            return rows % holdout.every == 0
        if holdout.column is not None:
            column = as_category(self.table, holdout.column)
            if holdout.value not in column.positions:
                remedy = did_you_mean(holdout.value, column.positions) or f" It has {listing(column.positions)}."
                detail = f"No row of {quote(column.name)} is {quote(holdout.value)}.{remedy}"
                raise Invalid("invalid_holdout", detail, "/holdout/value")
            return column.read_all(self.table)[rows] == column.positions[holdout.value]
        assert holdout.fraction
        wanted = max(1, round(holdout.fraction * len(rows)))
        if holdout.time is not None:
            times = self._ordered(holdout.time, rows, "/holdout/time")
            return times >= np.partition(times, -wanted)[-wanted]
        strata = self._strata(rows)
        exact = np.array([len(members) for members in strata]) * wanted / len(rows)
        shares = np.floor(exact).astype(int)
        shares[np.argsort(shares - exact, kind="stable")[: wanted - shares.sum()]] += 1
        is_held = np.zeros(len(rows), bool)
        for members, share in zip(strata, shares, strict=True):
            is_held[self.random.choice(members, min(share, len(members) - 1), replace=False)] = True
        return is_held

    def _strata(self, rows: np.ndarray) -> list[np.ndarray]:
        if self.classes is None:
            return [np.arange(len(rows))]
        classes = self.classes[rows]
        return [np.flatnonzero(classes == index) for index in np.flatnonzero(np.bincount(classes))]

    def _ordered(self, name: str, rows: np.ndarray, pointer: str) -> np.ndarray:
        """Values that keep the column's order and its ties."""
        if self.table.kinds[name] in ("numeric", "datetime"):
            values = self.table.numbers(name)[rows]
            gaps = np.isnan(values)
        else:
            values = as_category(self.table, name).read_all(self.table)[rows]
            gaps = values == MISSING
        if gaps.any():
            detail = f"{quote(name)} divides the rows, so it needs a value in each. Row {rows[gaps][0]} has none."
            raise Invalid("missing_values", detail, pointer)
        return values

    def _folds(self, rows: np.ndarray) -> np.ndarray:
        cv = self.options.cv
        assert cv and cv.folds != "loo"
        count = cv.folds or DEFAULT_FOLDS
        if cv.column is not None:
            names, folds = np.unique(self._ordered(cv.column, rows, "/cv/column"), return_inverse=True)
            if not 2 <= len(names) <= MOST_FOLDS:
                detail = f"{quote(cv.column)} must name 2 to {MOST_FOLDS} folds, but names {len(names)}."
                raise Invalid("invalid_cv", detail, "/cv/column")
            return folds
        if cv.time is not None:
            return self._periods(cv.time, rows, count)
        if cv.group is not None:
            return self._grouped(cv.group, rows, count)
        return self._shuffled(rows, count)

    def _periods(self, name: str, rows: np.ndarray, count: int) -> np.ndarray:
        times = self._ordered(name, rows, "/cv/time")
        _, moment_of_row, sizes = np.unique(times, return_inverse=True, return_counts=True)
        if len(sizes) <= count:
            detail = f"{count} folds in time need {count + 1} different times; {quote(name)} has {len(sizes)}."
            raise Invalid("invalid_cv", detail, "/cv/time")
        # Periods of about equal size, pushed apart where ties would leave one empty.
        order = np.arange(1, count + 1)
        starts = np.searchsorted(np.cumsum(sizes) - sizes, order * len(rows) / (count + 1))
        starts = np.minimum(np.maximum.accumulate(starts - order), len(sizes) - count - 1) + order
        return np.searchsorted(starts, moment_of_row, "right")

    def _grouped(self, name: str, rows: np.ndarray, count: int) -> np.ndarray:
        groups = self._ordered(name, rows, "/cv/group")
        _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        if len(sizes) < count:
            detail = f"{count} folds need as many groups, but {quote(name)} has {len(sizes)}. Lower `folds`."
            raise Invalid("invalid_cv", detail, "/cv/group")
        # Dealing groups in order of class, then size, evens out both across the folds.
        keys = [self.random.permutation(len(sizes)), -sizes]
        if self.classes is not None:
            keys.append(np.ceil(np.bincount(group_of_row, self.classes[rows]) / sizes))
        fold_of_group = np.empty(len(sizes), np.int8)
        fold_of_group[np.lexsort(keys)] = np.arange(len(sizes)) % count
        return fold_of_group[group_of_row]

    def _shuffled(self, rows: np.ndarray, count: int) -> np.ndarray:
        strata = self._strata(rows)
        fewest = min(map(len, strata)) if self.classifies else len(rows)
        if fewest < count:
            cause = f"{'the rarest class' if self.classifies else 'the training set'} has {fewest}"
            if "cv" in self.options.model_fields_set:
                detail = f"{count} folds need {count} rows, but {cause}. Lower `folds`, or set `cv` to null."
                raise Invalid("invalid_cv", detail, "/cv/folds")
            outcome = f"uses {fewest} folds" if fewest > 1 else "is left out"
            message = f"Cross-validation {outcome}: {count} folds need {count} rows, but {cause}."
            self.warnings.append(Notice(code="fewer_folds", message=message))
            count = fewest
        folds = np.empty(len(rows), np.int8)
        dealt = 0
        for members in strata:
            turn = np.roll(np.arange(count), -dealt)
            folds[members] = self.random.permutation(np.tile(turn, len(members) // count + 1)[: len(members)])
            dealt += len(members)
        return folds
