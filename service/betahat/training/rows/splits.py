"""Which rows train, which are held out, and which fold each training row is in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.models.labels import find_label
from betahat.models.variables import MISSING
from betahat.tables.stored import StoredTable
from betahat.training.options import DEFAULT_FOLDS, MOST_FOLDS, CrossValidation, Holdout, TrainOptions
from betahat.training.rows.columns import as_category, read_column


@dataclass(frozen=True)
class Split:
    """The segments that a fit trains on, and the one it is scored on."""

    train: tuple[int, ...]
    test: int | None


@dataclass(frozen=True)
class Partition:
    """Each row is in one segment. The training segments are numbered from 0, and the holdout follows them."""

    segments: np.ndarray
    # It trains on every training row, and is scored on the holdout.
    full_split: Split
    cv_splits: list[Split]
    leave_one_out: bool = False

    @property
    def splits(self) -> list[Split]:
        return [self.full_split, *self.cv_splits]

    @property
    def holdout_segment(self) -> int:
        return len(self.full_split.train)

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows in each segment."""
        return np.array([np.count_nonzero(self.segments == segment) for segment in range(self.holdout_segment + 1)])

    @property
    def has_holdout(self) -> bool:
        return self.full_split.test is not None

    @property
    def has_cv(self) -> bool:
        return self.leave_one_out or bool(self.cv_splits)

    @cached_property
    def trains(self) -> np.ndarray:
        return self.segments != self.holdout_segment

    @property
    def cross_validated(self) -> np.ndarray:
        """The rows that some fold leaves out."""
        if self.leave_one_out or len(self.cv_splits) == self.holdout_segment:
            return self.trains
        return np.isin(self.segments, np.array([split.test for split in self.cv_splits]))

    @property
    def training_rows(self) -> int:
        return int(self.counts[:-1].sum())


class Partitioner:
    """Divides the rows at `positions` once, from the seed, so that blocks and workers cannot change the result."""

    def __init__(
        self,
        table: StoredTable,
        options: TrainOptions,
        positions: np.ndarray,
        strata: np.ndarray | None,
        classifies: bool,
    ) -> None:
        self.table = table
        self.options = options
        self.positions = positions
        self.strata = strata
        self.classifies = classifies
        self.random = np.random.default_rng(options.seed)
        self.warnings: list[Notice] = []

    def divide(self) -> Partition:
        rows, cv = np.arange(len(self.positions)), self.options.cv
        is_held = np.zeros(len(rows), bool)
        if self.options.holdout:
            is_held = self._hold_out(self.options.holdout, rows)
            if is_held.all() or not is_held.any():
                side = "every one" if is_held.all() else "none"
                detail = f"The holdout takes {side} of the {len(rows)} usable rows. Both sides need some."
                raise Invalid("invalid_holdout", detail, "/holdout")
            rows = rows[~is_held]
        leave_one_out = cv is not None and cv.folds == "loo"
        if leave_one_out and len(rows) < 3:
            raise Invalid("invalid_cv", "Leave-one-out needs at least 3 training rows.", "/cv/folds")
        folds, tested = (np.zeros(len(rows), np.int8), 0) if cv is None or leave_one_out else self._folds(cv, rows)
        training = tuple(range(int(folds.max(initial=0)) + 1))
        segments = np.full(len(is_held), len(training), np.int8)
        segments[~is_held] = folds
        if cv and cv.time is not None:
            cv_splits = [Split(training[:k], k) for k in training[1:]]
        else:
            cv_splits = [Split(training[:k] + training[k + 1 :], k) for k in range(tested)]
        return Partition(segments, Split(training, len(training) if is_held.any() else None), cv_splits, leave_one_out)

    def _hold_out(self, holdout: Holdout, rows: np.ndarray) -> np.ndarray:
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
        wanted = max(1, round(holdout.fraction * len(rows)))
        if holdout.time is not None:
            times = self._ordered(holdout.time, rows, "/holdout/time")
            return times >= np.partition(times, -wanted)[-wanted]
        strata = self._members_of_strata(rows)
        exact = np.array([len(members) for members in strata]) * wanted / len(rows)
        shares = np.floor(exact).astype(int)
        shares[np.argsort(shares - exact, kind="stable")[: wanted - shares.sum()]] += 1
        is_held = np.zeros(len(rows), bool)
        for members, share in zip(strata, shares, strict=True):
            is_held[self.random.choice(members, min(share, len(members) - 1), replace=False)] = True
        return is_held

    def _members_of_strata(self, rows: np.ndarray) -> list[np.ndarray]:
        if self.strata is None:
            return [np.arange(len(rows))]
        strata = self.strata[rows]
        return [np.flatnonzero(strata == index) for index in np.flatnonzero(np.bincount(strata))]

    def _ordered(self, name: str, rows: np.ndarray, pointer: str) -> np.ndarray:
        """Values that keep the column's order and its ties."""
        positions = self.positions[rows]
        if self.table.kinds[name] in ("numeric", "datetime"):
            values = self.table.numbers(name)[positions]
            missing = np.isnan(values)
        else:
            values = read_column(self.table, as_category(self.table, name))[positions]
            missing = values == MISSING
        if missing.any():
            row = positions[missing][0]
            detail = f"{quote(name)} divides the rows, so it needs a value in each. Row {row} has none."
            raise Invalid("missing_values", detail, pointer)
        return values

    def _folds(self, cv: CrossValidation, rows: np.ndarray) -> tuple[np.ndarray, int]:
        """Each row's fold, and the number of folds. A row numbered past them is in the training set of each."""
        assert cv.folds != "loo"
        count = cv.folds or DEFAULT_FOLDS
        if cv.column is not None:
            names, folds = np.unique(self._ordered(cv.column, rows, "/cv/column"), return_inverse=True)
            if not 2 <= len(names) <= MOST_FOLDS:
                detail = f"{quote(cv.column)} must name 2 to {MOST_FOLDS} folds, but names {len(names)}."
                raise Invalid("invalid_cv", detail, "/cv/column")
            return folds, len(names)
        if cv.time is not None:
            return self._periods(cv.time, rows, count), count
        if cv.group is not None:
            return self._grouped(cv.group, rows, count), count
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
        if self.strata is not None:
            keys.append(np.ceil(np.bincount(group_of_row, self.strata[rows]) / sizes))
        fold_of_group = np.empty(len(sizes), np.int8)
        fold_of_group[np.lexsort(keys)] = np.arange(len(sizes)) % count
        return fold_of_group[group_of_row]

    def _shuffled(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, int]:
        strata = self._members_of_strata(rows)
        dealt = [members for members in strata if len(members) > 1]
        if not self.classifies or len(dealt) < 2:
            dealt = strata
        if lone := len(strata) - len(dealt):
            message = f"Cross-validation does not score {lone} of the classes, which have one row each to learn from."
            self.warnings.append(Notice(code="rare_class", message=message))
        fewest = min(map(len, dealt)) if self.classifies else len(rows)
        if fewest < count:
            cause = f"{'the rarest class' if self.classifies else 'the training set'} has {fewest}"
            if "cv" in self.options.model_fields_set:
                detail = f"{count} folds need {count} rows, but {cause}. Lower `folds`, or set `cv` to null."
                raise Invalid("invalid_cv", detail, "/cv/folds")
            outcome = f"uses {fewest} folds" if fewest > 1 else "is left out"
            message = f"Cross-validation {outcome}: {count} folds need {count} rows, but {cause}."
            self.warnings.append(Notice(code="fewer_folds", message=message))
            count = fewest
        folds = np.full(len(rows), count, np.int8)
        turn = np.arange(count)
        for members in dealt:
            folds[members] = self.random.permutation(np.tile(turn, len(members) // count + 1)[: len(members)])
            turn = np.roll(turn, -len(members))
        return folds, count if count > 1 else 0
