"""One fold's least-squares problem, reduced to matrices that do not grow with the rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from betahat.solvers.factor import Factored, factor_columns, factor_cross, solve_upper
from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import ROUNDING, Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.design.wide import FoldRows

# A term is collinear when this share of its length, or less, is its own. Filip's least is 6e-8.
COLLINEAR = 1e-9
# The same as a share of its sum of squares, which is as fine as cross-products can tell.
COLLINEAR_IN_CROSS = 1e-12
# Cross-products give coefficients to about 1e-16 times their condition number. Past this QR takes over,
SAFE_CONDITION = 1e6
# or past this where QR would take more than so many multiplications.
SAFE_CONDITION_OF_LARGE, LARGE_QR = 1e9, 1e10
# A residual sum of squares below this share of the total has lost too many digits to subtraction.
NEARLY_EXACT = 1e-8


class Spectrum(NamedTuple):
    """The Gram matrix's eigenvalues and eigenvectors (columns), with the target's cross-products on each."""

    values: np.ndarray
    vectors: np.ndarray
    xy: np.ndarray


class LeastSquaresProblem:
    """Centred, scaled and weighted sums over the fold's usable terms.

    A tall system has their `gram` matrix. A wide one has `columns` instead: the terms themselves.
    """

    def __init__(self, problem: TrainingProblem, fold: Fold) -> None:
        self.problem = problem
        self.fold = fold
        self.terms = terms = fold.terms
        moments = fold.moments
        shifted_mean = moments.with_target[0] / fold.weight if fold.intercept else 0.0
        self.target_mean = problem.target_shift + shifted_mean
        self.yy = max(moments.target_squares - fold.weight * shifted_mean**2, 0.0)
        self.xy = (fold.basis.T @ (moments.with_target - shifted_mean * moments.sums))[terms]
        self.lengths = fold.sizes[terms] * np.sqrt(fold.weight)
        # Rounding in a column far from zero is large beside its spread.
        offsets = abs(fold.centres / fold.scales)[terms] * np.sqrt(fold.weight)
        self.negligible = np.maximum(COLLINEAR * self.lengths, ROUNDING * offsets)
        self.used_qr = False

    @cached_property
    def gram(self) -> np.ndarray:
        assert self.fold.moments.cross is not None
        return self.fold.scaled_cross(self.fold.moments.cross)[self.terms[:, None], self.terms]

    @cached_property
    def rows(self) -> FoldRows:
        return self.problem.rows_of(self.fold)

    @cached_property
    def root_weights(self) -> np.ndarray:
        return np.sqrt(self.rows.weights)

    @cached_property
    def target(self) -> np.ndarray:
        return (self.rows.y - self.target_mean) * self.root_weights

    def columns_of(self, subset: np.ndarray | None) -> np.ndarray:
        """Some terms, or all, one to a row."""
        columns = self.rows.terms(subset)
        return columns if (self.root_weights == 1).all() else np.multiply(columns, self.root_weights, out=columns)

    @cached_property
    def columns(self) -> np.ndarray:
        """All the terms, and then the target."""
        return np.vstack([self.columns_of(None), self.target])

    def gram_row(self, index: int) -> np.ndarray:
        if not self.problem.wide:
            return self.gram[index]
        return self.rows.products(self.columns_of(np.array([index])) * self.root_weights)[:, 0]

    def gram_of(self, subset: np.ndarray) -> np.ndarray:
        if not self.problem.wide:
            return self.gram[subset[:, None], subset]
        columns = self.columns_of(subset)
        return columns @ columns.T

    @cached_property
    def factored(self) -> Factored:
        if self.problem.wide:
            return factor_columns(self.columns, self.negligible)
        if not len(self.terms):
            return Factored(np.empty((0, 1)), np.empty(0, int), self.yy)
        factored = factor_cross(self.gram, self.xy, self.yy, COLLINEAR_IN_CROSS)
        if self._can_trust(factored):
            return factored
        self.used_qr = True
        raw = self.problem.triangle(self.fold)
        scaled = (self.fold.basis.T @ raw[:, :-1].T)[self.terms]
        if not self.fold.intercept:
            return factor_columns(np.vstack([scaled, raw[:, -1]]), self.negligible)
        # The constant is the first raw term, so leaving out the factor's first row centres the rest.
        centred = np.vstack([scaled, raw[:, -1]])[:, 1:]
        return factor_columns(centred if centred.size else np.zeros((len(centred), 1)), self.negligible)

    def _can_trust(self, factored: Factored) -> bool:
        kept = factored.kept
        if factored.rss < NEARLY_EXACT * self.yy:
            return False
        norm = (abs(self.gram_of(kept)) @ (1 / self.lengths[kept]) / self.lengths[kept]).max()
        reciprocal, _ = lapack.dpocon(factored.upper[:, kept] / self.lengths[kept], norm)
        large = self.fold.rows * self.problem.design.size**2 > LARGE_QR
        safe = SAFE_CONDITION_OF_LARGE if large else SAFE_CONDITION
        return reciprocal * safe > 1 and self._rest_are_collinear(factored)

    def _rest_are_collinear(self, factored: Factored) -> bool:
        """Cross-products cannot tell collinear from nearly so; what the kept terms leave of each row can."""
        upper, kept, _ = factored
        rest = np.delete(np.arange(len(self.terms)), kept)
        if not len(rest):
            return True
        remainders = np.zeros((len(rest), self.problem.design.size))
        remainders[:, self.terms[kept]] = -solve_upper(upper[:, kept], upper[:, rest]).T
        remainders[np.arange(len(rest)), self.terms[rest]] = 1
        squares = self.problem.rows.run(_sums_of_squares, self.fold.split.train, self.fold.to_raw(remainders))
        return bool((squares <= self.negligible[rest] ** 2).all())

    @cached_property
    def root(self) -> np.ndarray:
        """Short columns with the cross-products of the terms and the target, one to a row."""
        if self.problem.wide:
            return self.columns
        upper, _, rss = self.factored
        root = np.zeros((upper.shape[1], len(upper) + 1))
        root[:, :-1], root[-1, -1] = upper.T, np.sqrt(rss)
        return root

    def factor_of(self, subset: np.ndarray) -> Factored:
        return factor_columns(self.root[np.r_[subset, -1]], self.negligible[subset])

    def independent(self, subset: np.ndarray) -> np.ndarray:
        """The members of `subset` that its cross-products can tell from the earlier ones."""
        if not len(subset):
            return subset
        return subset[factor_cross(self.gram_of(subset), self.xy[subset], self.yy, COLLINEAR_IN_CROSS).kept]

    def spectrum(self, least_ridge: float) -> Spectrum:
        """Accurate enough for any ridge penalty from `least_ridge` up."""
        if not len(self.terms):
            return Spectrum(np.empty(0), np.empty((0, 0)), np.empty(0))
        if self.problem.wide:
            values, vectors = row_spectrum(self.columns[:-1])
            vectors = self.columns[:-1] @ (vectors / np.sqrt(values))
            return Spectrum(values, vectors, self.xy @ vectors)
        values, vectors = np.linalg.eigh(self.gram)
        if (values[0] + least_ridge) * SAFE_CONDITION_OF_LARGE > values[-1]:
            return Spectrum(np.maximum(values, 0), vectors, self.xy @ vectors)
        vectors, lengths, rotation = np.linalg.svd(self.root[:-1], full_matrices=False)
        return Spectrum(lengths**2, vectors, lengths * (rotation @ self.root[-1]))

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """Rows of weights on the usable terms as a path: candidates by one output by all positions."""
        path = np.zeros((len(weights), 1, self.problem.design.size))
        path[:, 0, 0] = self.target_mean
        path[:, 0, self.terms] = weights
        return path


def _sums_of_squares(chunk: Chunk, segments: tuple[int, ...], coefficients: np.ndarray) -> np.ndarray:
    return chunk.x.times(coefficients) ** 2 @ chunk.weigh(np.isin(chunk.segments, segments))


def row_spectrum(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The non-zero eigenvalues, and their vectors, of the rows' inner products."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    real = values > values[-1] * len(values) * np.finfo(float).eps
    return values[real], vectors[:, real]
