"""Symmetric matrices that are diagonal but for a few rows and columns, and their linear systems.

No row is at two levels of one category, so that category's block of X'WX is a diagonal D. Let C be the block of the
other terms, and B the border between the two. Eliminating the levels leaves the small system of the Schur complement
C - B D^-1 B', and each level then follows by one division. Time and memory are linear in the levels.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from betahat.solvers.factor import damped_cholesky, triangle


def outside(span: slice, size: int) -> np.ndarray:
    return np.concatenate([np.arange(span.start), np.arange(span.stop, size)])


@dataclass
class Bordered:
    """The entries at `span` are the levels. `border` has the shape (others, levels), and `corner` (others, others)."""

    span: slice
    of_levels: np.ndarray
    border: np.ndarray
    corner: np.ndarray

    # With this, NumPy leaves `array @ bordered` to us.
    __array_ufunc__ = None

    def __len__(self) -> int:
        return len(self.of_levels) + len(self.corner)

    @property
    def others(self) -> np.ndarray:
        return outside(self.span, len(self))

    def joined(self, at_others: np.ndarray, at_levels: np.ndarray) -> np.ndarray:
        """Whole vectors, along the last axis, from their two parts."""
        start = self.span.start
        return np.concatenate([at_others[..., :start], at_levels, at_others[..., start:]], axis=-1)

    def diagonal(self) -> np.ndarray:
        return self.joined(self.corner.diagonal(), self.of_levels)

    def __add__(self, other: "Bordered") -> "Bordered":
        return Bordered(
            self.span, self.of_levels + other.of_levels, self.border + other.border, self.corner + other.corner
        )

    def __iadd__(self, other: "Bordered") -> "Bordered":
        self.of_levels += other.of_levels
        self.border += other.border
        self.corner += other.corner
        return self

    def __rmul__(self, factor: float) -> "Bordered":
        return Bordered(self.span, factor * self.of_levels, factor * self.border, factor * self.corner)

    def __rmatmul__(self, vectors: np.ndarray) -> np.ndarray:
        at_others, at_levels = vectors[..., self.others], vectors[..., self.span]
        return self.joined(
            at_others @ self.corner + at_levels @ self.border.T, at_others @ self.border + at_levels * self.of_levels
        )

    def complement(self) -> np.ndarray:
        """The Schur complement: the corner once the levels are eliminated."""
        halves = self.border / np.sqrt(self.of_levels)
        return self.corner - halves @ halves.T

    def reduced(self, right: np.ndarray) -> np.ndarray:
        """The right-hand side that goes with the complement."""
        return right[self.others] - self.border @ (right[self.span] / self.of_levels)

    def completed(self, at_others: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        """The vectors with these other entries that solve the levels' equations, by default with a zero right side."""
        vectors = np.empty((*at_others.shape[:-1], len(self)))
        vectors[..., self.others] = at_others
        at_levels = np.matmul(-at_others, self.border, out=vectors[..., self.span])
        if right is not None:
            at_levels += right[self.span]
        at_levels /= self.of_levels
        return vectors


Symmetric = np.ndarray | Bordered


def plus_diagonal(matrix: Any, values: np.ndarray) -> Any:
    """A `Symmetric` matrix of the same kind, with the values added along its diagonal."""
    if isinstance(matrix, Bordered):
        corner = plus_diagonal(matrix.corner, values[matrix.others])
        return replace(matrix, of_levels=matrix.of_levels + values[matrix.span], corner=corner)
    matrix = matrix.copy()
    matrix.ravel()[:: len(matrix) + 1] += values
    return matrix


def in_basis(matrix: Any, basis: Any) -> Any:
    """basis' matrix basis, for a `Symmetric` matrix. The basis may scale levels or leave them out, but not mix them."""
    if not isinstance(matrix, Bordered):
        return basis.T @ (basis.T @ matrix).T
    by_row = sparse.csr_array(basis)
    levels = by_row[matrix.span].tocoo()
    start = int(levels.col[0]) if levels.nnz else basis.shape[1]
    span = slice(start, start + levels.nnz)
    of_others = by_row[matrix.others][:, outside(span, basis.shape[1])].toarray()
    # Usually only the baseline is left out, and a slice needs no copy.
    is_run = levels.nnz and levels.row[-1] - levels.row[0] == levels.nnz - 1
    kept = matrix.border[:, levels.row[0] : levels.row[-1] + 1] if is_run else matrix.border.take(levels.row, axis=1)
    border = of_others.T @ kept
    border *= levels.data
    return Bordered(span, matrix.of_levels[levels.row] * levels.data**2, border, in_basis(matrix.corner, of_others))


class BorderedFactor(NamedTuple):
    """A matrix with the lower Cholesky factor of its complement."""

    matrix: Bordered
    lower: np.ndarray

    @classmethod
    def damped(cls, matrix: Bordered) -> "BorderedFactor":
        """Of a semi-definite matrix, as in `solve_damped`."""
        matrix = replace(matrix, of_levels=matrix.of_levels * (1 + 1e-13) + 1e-100)
        return cls(matrix, damped_cholesky(matrix.complement(), matrix.corner.diagonal()))

    @classmethod
    def exact(cls, matrix: Bordered) -> "BorderedFactor | None":
        """None unless the matrix is positive definite."""
        if not (matrix.of_levels > 0).all():
            return None
        lower, failed = lapack.dpotrf(matrix.complement(), lower=True)
        return None if failed else cls(matrix, lower)

    def pivots(self) -> np.ndarray:
        """What the levels, and then the earlier entries, leave of each entry of the diagonal."""
        return self.matrix.joined(self.lower.diagonal() ** 2, self.matrix.of_levels)

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self.matrix.completed(_solve(self.lower, self.matrix.reduced(right)), right)

    def inverse_root(self) -> np.ndarray:
        """R in the shape (others, entries). The inverse is R'R, plus the reciprocal of each level's diagonal entry."""
        return self.matrix.completed(lapack.dtrtri(self.lower, lower=True)[0] if len(self.lower) else self.lower)


def _solve(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    return lapack.dpotrs(lower, right, lower=True)[0] if len(lower) else right


def ridge_solutions(
    matrix: Bordered, right: np.ndarray, factors: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each alpha, the w that solves (matrix + alpha diag(factors)) w = right, and the trace of its hat matrix.

    With d a level's diagonal entry, b its border and r its factor over d, it takes (b b' / d) / (1 + alpha r) from the
    corner. The right side is carried along as one more row of the border.
    """
    span, others = matrix.span, matrix.others
    ratios = factors[span] / matrix.of_levels
    halves, of_halves = _pooled(np.vstack([matrix.border, right[span]]) / np.sqrt(matrix.of_levels), ratios)
    at_others, traces = np.empty((len(alphas), len(others))), np.empty(len(alphas))
    for index, alpha in enumerate(alphas.tolist()):
        kept = 1 / (1 + alpha * of_halves)
        shrunk = halves * np.sqrt(kept)
        taken = shrunk @ shrunk.T
        corner = plus_diagonal(matrix.corner, alpha * factors[others])
        lower = damped_cholesky(corner - taken[:-1, :-1], corner.diagonal(), least=0.0)
        at_others[index] = _solve(lower, right[others] - taken[:-1, -1])
        shrunk *= np.sqrt(1 - kept)
        penalised = plus_diagonal(shrunk[:-1] @ shrunk[:-1].T, alpha * factors[others])
        traces[index] = len(others) - np.trace(_solve(lower, penalised))
    solutions, kept = matrix.completed(at_others, right), 1 / (1 + np.outer(alphas, ratios))
    solutions[:, span] *= kept
    return solutions, traces + kept.sum(axis=1)


def _pooled(columns: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fewer columns, each with its key, such that those of each key have the same sum of outer products as before.

    Levels of equal weight are shrunk alike, and rows without weights give few different counts.
    """
    distinct, place, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_common = counts > 2 * len(columns)
    parts = [(columns[:, ~is_common[place]], keys[~is_common[place]])]
    for index in np.flatnonzero(is_common):
        parts.append((triangle(columns[:, place == index].T).T, np.full(len(columns), distinct[index])))
    pooled, of_pooled = map(np.hstack, zip(*parts, strict=True))
    return pooled, of_pooled
