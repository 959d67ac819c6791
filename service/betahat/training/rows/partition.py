"""Which rows train, which are held out, and which fold each training row is in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# What a row's fold is when it is in none: it is held out, or it is in the training set of every fold.
HELD_OUT, NEVER_TESTED = -2, -1


@dataclass(frozen=True)
class Split:
    """The segments that a fit trains on, and the one it is scored on."""

    train: tuple[int, ...]
    test: int | None


@dataclass(frozen=True)
class Partition:
    """Each row is in one segment. The training segments are numbered from 0, and the holdout follows them."""

    segments: np.ndarray
    # How many rows each stands for, if any stands for more than one.
    repeats: np.ndarray | None
    # It trains on every training row, and is scored on the holdout.
    full_split: Split
    cv_splits: list[Split]
    leave_one_out: bool = False

    @classmethod
    def of(cls, folds: np.ndarray, repeats: np.ndarray | None, in_time: bool, leave_one_out: bool) -> "Partition":
        """From each row's fold. A fold that has no rows is left out. Folds `in_time` train on earlier ones only."""
        sizes = np.bincount(folds - HELD_OUT, minlength=2)
        tested = (np.flatnonzero(sizes[2:]) + 2).tolist()
        in_order = [*tested, NEVER_TESTED - HELD_OUT] if sizes[NEVER_TESTED - HELD_OUT] else tested
        segment_of_fold = np.full(len(sizes), len(in_order), np.int8)
        segment_of_fold[in_order] = np.arange(len(in_order))
        training = tuple(range(len(in_order)))
        if in_time:
            cv_splits = [Split(training[:k], k) for k in training[1:]]
        else:
            cv_splits = [Split(training[:k] + training[k + 1 :], k) for k in range(len(tested)) if len(tested) > 1]
        full_split = Split(training, len(training) if sizes[0] else None)
        return cls(segment_of_fold[folds - HELD_OUT], repeats, full_split, cv_splits, leave_one_out)

    @property
    def splits(self) -> list[Split]:
        return [self.full_split, *self.cv_splits]

    @property
    def holdout_segment(self) -> int:
        return len(self.full_split.train)

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows in each segment, repeats included."""
        return np.bincount(self.segments, self.repeats, self.holdout_segment + 1).round().astype(np.int64)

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
