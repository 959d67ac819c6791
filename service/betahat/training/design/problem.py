"""A sample under one set of terms: its passes, its moments and each split's preprocessing."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from betahat.tables.parallel import ordered_map
from betahat.training.design.chunks import ChunkReader, Recipe
from betahat.training.design.design import Design
from betahat.training.design.fold import Fold
from betahat.training.design.moments import gather_moments, gather_triangles, join_triangles, total
from betahat.training.design.passes import LocalRows, Rows
from betahat.training.design.wide import AllRows, FoldRows
from betahat.training.rows.rows import TrainingRows
from betahat.training.rows.splits import Split

T = TypeVar("T")

# With fewer terms than this, cross-products are small however few the rows.
FEWEST_WIDE_TERMS = 256
# With fewer terms than this, work on one fold is mostly Python's, which threads only slow.
FEWEST_THREADED_TERMS = 150
CENTRING_ROWS = 65


def is_wide(terms: int, rows: int) -> bool:
    """Whether fits work on the rows themselves, which are then smaller than their cross-products."""
    return terms > max(rows, FEWEST_WIDE_TERMS)


class TrainingProblem:
    """`folds[0]` holds every training row; the others are those of cross-validation."""

    def __init__(
        self, sample: TrainingRows, design: Design, *, intercept: bool, standardize: bool, cross: bool
    ) -> None:
        self.sample = sample
        self.design = design
        self.partition = sample.partition
        self.wide = is_wide(design.size, self.partition.training_rows)
        self._recipe = Recipe(design, sample.target, sample.weights_column)
        self._readers: dict[int, ChunkReader] = {}
        self._lock = Lock()
        self._triangles: dict[int, np.ndarray] = {}
        self._all_rows: AllRows | None = None
        self._centre(intercept)
        self.rows = self._open_rows()
        self.moments = gather_moments(self.rows, self.target_shift, (cross or design.has_gaps) and not self.wide)
        self.folds = [self._fold(split, intercept, standardize) for split in self.partition.splits]

    def _reader(self, index: int) -> ChunkReader:
        if index not in self._readers:
            sample = self.sample
            rows = slice(*sample.table.starts[index : index + 2])
            draws = None if sample.draws is None else sample.draws[rows]
            segments = self.partition.segment_of_row[rows]
            self._readers[index] = ChunkReader(self._recipe, sample.table.blocks[index], segments, draws)
        return self._readers[index]

    def _centre(self, intercept: bool) -> None:
        found, count = [], 0
        for index, (start, stop) in enumerate(pairwise(self.sample.table.starts)):
            rows = np.flatnonzero(self.partition.trains[start:stop])[: CENTRING_ROWS - count]
            if len(rows):
                found.append((*self._reader(index).columns(rows), self._reader(index).y[rows]))
            if (count := count + len(rows)) == CENTRING_ROWS:
                break
        numbers, codes, targets = zip(*found, strict=True)
        joined = {index: np.concatenate([part[index] for part in codes]) for index in codes[0]}
        means = [self.sample.plan.columns[column.name].mean or 0.0 for column in self.design.inputs]
        self.design.centre_on(np.hstack(numbers), joined, means, shift=intercept)
        self.target_shift = float(np.sort(np.concatenate(targets))[count // 2]) if intercept else 0.0

    def _open_rows(self) -> Rows:
        settings, table = self.sample.settings, self.sample.table
        if settings.dask_scheduler and table.rows >= settings.dask_min_rows and not self.wide:
            from betahat.training.design.cluster import ClusterRows

            return ClusterRows(self.sample, self._recipe, settings.dask_scheduler)
        return LocalRows.reading(map(self._reader, range(len(table.blocks))), settings.threads)

    def _fold(self, split: Split, intercept: bool, standardize: bool) -> Fold:
        moments = total([self.moments[segment] for segment in split.train if segment in self.moments])
        rows = int(self.partition.counts[list(split.train)].sum())
        fold = Fold(self.design, split, rows, moments, intercept)
        squares = moments.squares
        if fold.fills and moments.cross is not None:
            squares = fold.mixed(fold.mixed(moments.cross).T).diagonal()
        elif fold.fills:
            squares = self.rows_of(fold).unscaled_squares()
        fold.set_scales(squares, standardize)
        return fold

    def rows_of(self, fold: Fold) -> FoldRows:
        """For a wide problem."""
        with self._lock:
            self._all_rows = self._all_rows or AllRows(self.rows)
        return FoldRows(self._all_rows, fold)

    def triangle(self, fold: Fold) -> np.ndarray:
        """The QR factor of the fold's raw terms and target. The first call makes a pass."""
        with self._lock:
            self._triangles = self._triangles or gather_triangles(self.rows, self.target_shift)
        return join_triangles([self._triangles[s] for s in fold.split.train if s in self._triangles])

    def each(self, work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """`work` for each fold, or for something that stands for each, with progress."""
        threads = self.sample.settings.threads if self.design.size >= FEWEST_THREADED_TERMS else 1
        results: list[T] = []
        for result in ordered_map(work, items, threads, threads):
            results.append(result)
            self.report(len(results) / len(items))
        return results

    def report(self, fraction: float) -> None:
        self.sample.progress("fitting", 0.2 + 0.6 * fraction)
