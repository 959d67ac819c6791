"""One fold's least-squares problem, reduced to matrices that do not grow with the rows."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from betahat.solvers.active_set import WideColumns
from betahat.solvers.factor import Factored, factor_columns, factor_cross, solve_upper
from betahat.solvers.spectrum import Spectrum, row_spectrum
from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import ROUNDING, Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.design.wide import FoldRows

# A term is collinear when this share of its length, or less, is its own. Filip's least is 6e-8.
COLLINEAR = 1e-9
# Cross-products give coefficients to about 1e-16 times their condition number. Past this QR takes over,
SAFE_CONDITION = 1e6
# or past this where QR would take more than so many multiplications.
SAFE_CONDITION_OF_LARGE, LARGE_QR = 1e9, 1e10
# A residual sum of squares below this share of the total has lost too many digits to subtraction.
NEARLY_EXACT = 1e-8


class LeastSquaresProblem:
    """X is the fold's usable terms and y the target: both centred and weighted, and X scaled.

    Its vectors and matrices have an entry for each of `terms`, and a subset is a list of indices into those.
    A tall problem has the `gram` matrix X'X. A wide one has X's `columns` instead.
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

    @cached_property
    def gram(self) -> np.ndarray:
        if self.problem.wide:
            return self.gram_of(np.arange(len(self.terms)))
        assert self.fold.moments.cross is not None
        return self.fold.scaled_cross(self.fold.moments.cross)[self.terms[:, None], self.terms]

    @cached_property
    def _rows(self) -> FoldRows:
        return self.problem.rows_of(self.fold)

    @cached_property
    def _root_weights(self) -> np.ndarray:
        return np.sqrt(self._rows.weights)

    @cached_property
    def _target(self) -> np.ndarray:
        return (self._rows.y - self.target_mean) * self._root_weights

    def _columns_of(self, subset: np.ndarray | None) -> np.ndarray:
        columns = self._rows.terms(subset)
        return columns if (self._root_weights == 1).all() else np.multiply(columns, self._root_weights, out=columns)

    @cached_property
    def columns(self) -> np.ndarray:
        """X's columns and then y, in the shape (terms + 1, rows)."""
        return np.vstack([self._columns_of(None), self._target])

    def wide_columns(self) -> WideColumns:
        def bound_products(residuals: np.ndarray) -> np.ndarray:
            return self._rows.largest_products(residuals * self._root_weights)

        return WideColumns(self.xy, self._target, self._columns_of, bound_products)

    def gram_row(self, index: int) -> np.ndarray:
        if not self.problem.wide:
            return self.gram[index]
        return self._rows.products(self._columns_of(np.array([index])) * self._root_weights)[:, 0]

    def gram_of(self, subset: np.ndarray) -> np.ndarray:
        if not self.problem.wide:
            return self.gram[subset[:, None], subset]
        columns = self._columns_of(subset)
        return columns @ columns.T

    def positions_of(self, subset: np.ndarray) -> np.ndarray:
        """The positions of the terms, the intercept aside, in the fit of a subset."""
        return self.terms[subset]

    def _factor_of_cross(self, subset: np.ndarray) -> Factored:
        return factor_cross(self.gram_of(subset), self.xy[subset], self.yy)

    @cached_property
    def _trusted_cross_factor(self) -> Factored | None:
        """The factor from cross-products, unless they have lost too many digits."""
        if self.problem.wide:
            return None
        factored = self._factor_of_cross(np.arange(len(self.terms)))
        if not len(self.terms):
            return factored
        kept = factored.kept
        if factored.rss < NEARLY_EXACT * self.yy or not len(kept):
            return None
        norm = (abs(self.gram_of(kept)) @ (1 / self.lengths[kept]) / self.lengths[kept]).max()
        reciprocal_condition, _ = lapack.dpocon(factored.upper[:, kept] / self.lengths[kept], norm)
        large = self.fold.rows * self.problem.design.size**2 > LARGE_QR
        well_conditioned = reciprocal_condition * (SAFE_CONDITION_OF_LARGE if large else SAFE_CONDITION) > 1
        return factored if well_conditioned and self._rest_are_collinear(factored) else None

    @property
    def is_well_conditioned(self) -> bool:
        return self._trusted_cross_factor is not None

    @cached_property
    def factored(self) -> Factored:
        """The QR factor of all the terms."""
        if self.problem.wide:
            return factor_columns(self.columns, self.negligible)
        if self._trusted_cross_factor is not None:
            return self._trusted_cross_factor
        return factor_columns(self._short_columns(), self.negligible)

    def _short_columns(self) -> np.ndarray:
        """Columns with the cross-products of X's and y, from a QR pass over the rows."""
        raw = self.problem.triangle(self.fold)
        columns = np.vstack([(self.fold.basis.T @ raw[:, :-1].T)[self.terms], raw[:, -1]])
        if self.fold.intercept:
            # The constant is the first raw term, so leaving out the factor's first row centres the rest.
            columns = columns[:, 1:] if len(raw) > 1 else np.zeros((len(columns), 1))
        return columns

    def _rest_are_collinear(self, factored: Factored) -> bool:
        """Cross-products cannot tell collinear from nearly so; what the kept terms leave of each row can."""
        upper, kept, _ = factored
        rest = np.delete(np.arange(len(self.terms)), kept)
        if not len(rest):
            return True
        remainders = np.zeros((len(rest), len(self.terms)))
        remainders[:, kept] = -solve_upper(upper[:, kept], upper[:, rest]).T
        remainders[np.arange(len(rest)), rest] = 1
        raw = self.fold.to_raw(self.at_positions(remainders))
        squares = self.problem.passes.run(_sums_of_squares, self.fold.split.train, raw)
        return bool((squares <= self.negligible[rest] ** 2).all())

    @cached_property
    def root(self) -> np.ndarray:
        """Short columns that have the same cross-products as X's and y: shape (terms + 1, length)."""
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
        return subset[self._factor_of_cross(subset).kept]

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

    def at_positions(self, slopes: np.ndarray) -> np.ndarray:
        """From the shape (any, terms) to (any, positions)."""
        return self.problem.design.placed(slopes, self.terms)

    def coefficients(self, slopes: np.ndarray) -> np.ndarray:
        """From slopes in the shape (candidates, terms) to a path's coefficients: (candidates, 1, positions)."""
        path = self.at_positions(slopes)[:, None]
        path[:, 0, 0] = self.target_mean
        return path

    def error_root(self, positions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Shape (sources of error, positions): a row for the intercept, if any, then one for each column of `vectors`.

        The terms are centred, so the intercept's error is independent of the slopes'.
        """
        root = np.zeros((1 + vectors.shape[1], self.problem.design.size))
        root[0, 0], root[1:, positions] = self.fold.weight**-0.5, vectors.T
        return root if self.fold.intercept else root[1:]


def _sums_of_squares(chunk: Chunk, segments: tuple[int, ...], coefficients: np.ndarray) -> np.ndarray:
    def of_piece(rows: Chunk) -> np.ndarray:
        return rows.x.times(coefficients) ** 2 @ rows.weigh(np.isin(rows.segments, segments).astype(float))

    return np.sum([of_piece(rows) for rows in chunk.pieces(len(coefficients))], axis=0)
