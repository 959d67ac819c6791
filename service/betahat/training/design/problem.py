"""Training rows under one set of terms: the passes over them, their moments and each split's preprocessing."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from betahat.errors import Invalid, quote
from betahat.families import AnyFamily, Totals
from betahat.solvers.bordered import in_basis
from betahat.solvers.penalty import Bounds, Penalty
from betahat.tables.parallel import ordered_map
from betahat.training.context import Context
from betahat.training.design.centring import centres_for, expansion
from betahat.training.design.chunks import BlockRows, ChunkReader, chunk_sources
from betahat.training.design.design import Design
from betahat.training.design.features import Feature
from betahat.training.design.fold import Fold
from betahat.training.design.imputation import Imputation
from betahat.training.design.moments import Moments, gather_moments, gather_triangles, join_triangles, total
from betahat.training.design.passes import KEPT_BYTES, LocalPasses, Passes
from betahat.training.design.term_rules import TermRules
from betahat.training.design.wide import AllRows, FoldRows
from betahat.training.rows.partition import Partition, Split
from betahat.training.rows.rows import TrainingRows

T = TypeVar("T")

# With fewer terms than this, cross-products are small however few the rows.
FEWEST_WIDE_TERMS = 256
# With fewer terms than this, work on one fold is mostly Python's, which threads only slow.
FEWEST_THREADED_TERMS = 150
TYPICAL_ROWS = 65
# A deviance below this share of the target's sum of squares is rounding.
EXACT_FIT = 1e-20


def is_wide(terms: int, rows: int) -> bool:
    """Whether fits work on the rows themselves, which are then smaller than their cross-products."""
    return terms > max(rows, FEWEST_WIDE_TERMS)


@dataclass(frozen=True)
class Preparation:
    """How the terms are prepared for an algorithm."""

    # The degree of the polynomial that the terms form.
    degree: int = 1
    intercept: bool = True
    standardize: bool = True
    cross_products: bool = True
    centres_powers: bool = False
    # Whether the widest category that is in no interaction is absorbed.
    absorbs: bool = False
    penalty_factors: Mapping[str, float] = field(default_factory=dict)
    limits: Mapping[str, Sequence[float | None]] = field(default_factory=dict)


class TrainingProblem:
    """Making one takes a pass over the rows, which sums the moments of each segment."""

    def __init__(self, rows: TrainingRows, features: list[Feature], preparation: Preparation, context: Context) -> None:
        self.rows = rows
        self.context = context
        self.preparation = preparation
        self.degree = preparation.degree
        self._lock = Lock()
        self._triangles: dict[int, np.ndarray] = {}

        blocks = _by_block(rows)
        design = Design(rows.variables, features, len(rows.positions), preparation.absorbs)
        self.wide = design.absorbed is None and is_wide(design.size, int(np.count_nonzero(self.partition.trains)))
        if preparation.centres_powers and preparation.intercept and not preparation.limits and not self.wide:
            design = design.with_centres(centres_for(design, rows))
        self.design, self.target_shift = _shifted(design, rows, preparation.intercept)
        self.rules = TermRules.of(self.design, preparation.penalty_factors, preparation.limits)
        self.passes = self._open_passes(blocks)
        self._all_rows = AllRows(self.passes) if self.wide else None
        with_cross = (preparation.cross_products or design.imputes_numbers or bool(design.centres)) and not self.wide
        self.moments = gather_moments(self.passes, self.target_shift, with_cross)
        # The fit to every training row comes first, then the folds of cross-validation.
        self.folds = [self._fold(split) for split in self.partition.splits]
        self.full_fit, *self.cv_folds = self.folds

    @property
    def partition(self) -> Partition:
        return self.rows.partition

    @property
    def family(self) -> AnyFamily:
        return self.rows.family

    def with_family(self, family: AnyFamily) -> "TrainingProblem":
        """The same problem under a family that differs only in a parameter of its own."""
        changed = copy(self)
        changed.rows = replace(self.rows, family=family)
        return changed

    def _open_passes(self, blocks: list[BlockRows]) -> Passes:
        rows, settings, progress = self.rows, self.context.settings, self.context.progress
        if settings.dask_scheduler and rows.table.rows >= settings.dask_min_rows and not self.wide:
            from betahat.training.design.cluster import ClusterPasses

            return ClusterPasses(settings.dask_scheduler, rows.table.path, self.design, blocks, progress)
        readers = [ChunkReader(self.design, rows.readers, part) for part in blocks]
        sources = chunk_sources(self.design, readers)
        return LocalPasses(sources, settings.threads, progress, min(KEPT_BYTES, settings.max_training_bytes // 8))

    def _fold(self, split: Split) -> Fold:
        moments = self.moments_of(split.train)
        self._check_finite(moments)
        imputation = Imputation(self.design, moments.sums)
        squares = moments.squares
        if imputation.fills and self._all_rows:
            squares = self._all_rows.imputed_squares(split, imputation)
        elif imputation.fills and moments.cross is not None:
            squares = imputation.mixed_cross(moments.cross).diagonal()
        rows = int(self.partition.counts[list(split.train)].sum())
        return Fold(
            split,
            rows,
            moments,
            imputation,
            squares,
            intercept=self.preparation.intercept,
            standardize=self.preparation.standardize,
            resists_outliers=not self.family.is_least_squares and not self.wide,
        )

    def _check_finite(self, moments: Moments) -> None:
        if not np.isfinite(moments.squares).all() or not np.isfinite(moments.target_squares):
            worst = min(int(np.argmin(np.isfinite(moments.squares))), len(self.design.terms) - 1)
            what = quote(self.design.names(np.array([worst]))[0]) if worst else "the target or the weights"
            raise Invalid("values_too_large", f"The squares of {what} overflow. Use larger units.")

    def moments_of(self, segments: Sequence[int]) -> Moments:
        return total([self.moments[segment] for segment in segments if segment in self.moments])

    @cached_property
    def segment_weights(self) -> np.ndarray:
        segments = range(self.partition.holdout_segment + 1)
        return np.array([self.moments[segment].sums[0] if segment in self.moments else 0.0 for segment in segments])

    def target_mean(self, fold: Fold) -> float:
        return self.target_shift + fold.moments.with_target[0] / fold.weight

    def totals(self, fold: Fold) -> Totals:
        """What the family's likelihood needs. Its constant is the full fit's, as it cannot change a fold's choice."""
        negligible = EXACT_FIT * fold.moments.target_squares or np.finfo(float).tiny * fold.rows
        return Totals(fold.rows, fold.weight, self.rows.likelihood_constant, negligible)

    def information_criterion(self, fold: Fold, deviance: np.ndarray, slopes: np.ndarray, by: str) -> np.ndarray:
        """AIC or BIC of fits on that fold, from their deviances and their numbers of slopes."""
        rank = slopes + fold.intercepts * self.family.free_outputs
        return self.family.information_criterion(deviance, rank, self.totals(fold), by)

    def penalty(self, fold: Fold, l1_ratio: float) -> Penalty:
        """A penalty of strength 1 on the fold's scaled terms, by position. The intercept has none."""
        factors, lower, upper = self.rules
        return Penalty(l1_ratio * factors, (1 - l1_ratio) * factors, Bounds(lower * fold.scales, upper * fold.scales))

    def _expansion(self, sign: int) -> sparse.csr_array:
        offsets = {variable: sign * centre for variable, centre in self.design.centres.items()}
        return expansion(self.design, offsets)

    def in_original_units(self, coefficients: np.ndarray) -> np.ndarray:
        """The full fit's scaled coefficients, along the last axis, as those of plain powers in their own units."""
        estimates = self.full_fit.unscaled(coefficients)
        if not self.design.centres:
            return estimates
        return (self._expansion(-1) @ estimates.reshape(-1, self.design.size).T).T.reshape(estimates.shape)

    def for_original_terms(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """From a column for each centred term at `positions` to one for each plain power, constants aside."""
        return columns @ self._expansion(1)[positions][:, positions] if self.design.centres else columns

    @cached_property
    def original_spreads(self) -> np.ndarray:
        """The SD of each term as it is reported."""
        fold = self.full_fit
        if not self.design.centres or fold.moments.cross is None:
            return fold.spreads
        # A term's constant part adds nothing to its spread.
        parts = sparse.diags_array(np.r_[0.0, np.ones(self.design.size - 1)]) @ self._expansion(1)
        means = fold.imputation.mixed(fold.moments.sums) @ parts / fold.weight
        squares = in_basis(fold.imputation.mixed_cross(fold.moments.cross), parts).diagonal()
        return np.sqrt(np.maximum(squares / fold.weight - means**2, 0))

    def rows_of(self, fold: Fold) -> FoldRows:
        """The fold's rows, which only a wide problem holds."""
        assert self._all_rows
        return FoldRows(self._all_rows, fold)

    def triangle(self, fold: Fold) -> np.ndarray:
        """The QR factor of the fold's raw terms and target. The first call makes a pass."""
        with self._lock:
            self._triangles = self._triangles or gather_triangles(self.passes, self.target_shift)
        return join_triangles([self._triangles[segment] for segment in fold.split.train if segment in self._triangles])

    def map_folds(self, fit: Callable[[Any], T], folds: Sequence[Any]) -> list[T]:
        """Call `fit` on each fold, or on what stands for each, and report progress. With many terms, on threads."""
        threads = self.context.settings.threads if self.design.size >= FEWEST_THREADED_TERMS else 1
        results: list[T] = []
        for result in ordered_map(fit, folds, threads, threads):
            results.append(result)
            self.context.progress.reach(len(results) / (len(folds) + 1))
        return results


def _by_block(rows: TrainingRows) -> list[BlockRows]:
    """The rows of each stored block that has any."""
    starts, offsets = rows.table.starts, None if rows.family.is_least_squares else rows.offsets
    arrays = [rows.response, rows.partition.segments, rows.fit_weights, rows.dependence.clusters, offsets]
    blocks = []
    for block, (first, last) in enumerate(pairwise(np.searchsorted(rows.positions, starts).tolist())):
        if last > first:
            # Only counted rows repeat a position.
            is_whole = last - first == starts[block + 1] - starts[block] and rows.partition.repeats is None
            places = None if is_whole else rows.positions[first:last] - starts[block]
            of_block = [None if array is None else array[first:last] for array in arrays]
            blocks.append(BlockRows(block, places, of_block, last - first))
    return blocks


def _shifted(design: Design, rows: TrainingRows, intercept: bool) -> tuple[Design, float]:
    """The design with its fills and shifts, and the target's shift, all from the first few training rows."""
    first = np.flatnonzero(rows.partition.trains)[:TYPICAL_ROWS]
    typical = rows.values(first)
    numbers = (rows.variables[index] for index in design.layout.numbers)
    means = [0.0 if number.expression else rows.plan.columns[number.name].mean or 0.0 for number in numbers]
    design = design.with_fills(typical, means)
    if not intercept:
        return design, 0.0
    return design.with_shift(typical), float(np.sort(rows.response[first])[len(first) // 2])
