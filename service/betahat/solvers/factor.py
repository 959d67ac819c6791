"""Triangular factors that keep the order of the columns, so that of collinear ones the later is left out."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from betahat.errors import Invalid

# A term is collinear when this share of its sum of squares, or less, is its own. Cross-products can tell no finer.
COLLINEAR_IN_CROSS = 1e-12
# Keeping less of a factor than this costs more in calls than it saves.
FEWEST_KEPT = 64


class Factored(NamedTuple):
    """A least-squares problem after QR. `upper` has a row for each `kept` column, and the target last."""

    upper: np.ndarray
    kept: np.ndarray
    rss: float

    def solution(self) -> np.ndarray:
        """The coefficients of the kept columns."""
        return solve_upper(self.upper[:, self.kept], self.upper[:, -1])

    def inverse(self) -> np.ndarray:
        """V with V V' the inverse of the kept columns' cross-products."""
        return lapack.dtrtri(self.upper[:, self.kept])[0] if len(self.kept) else np.empty((0, 0))


def triangle(matrix: np.ndarray) -> np.ndarray:
    """The R of a QR decomposition."""
    packed, _, _ = lapack.dgeqrt(min(32, *matrix.shape), matrix)
    return np.triu(packed[: matrix.shape[1]])


def solve_upper(upper: np.ndarray, right: np.ndarray, transposed: bool = False) -> np.ndarray:
    return solve_triangular(upper, right, trans=int(transposed), check_finite=False) if len(right) else right


def factor_columns(columns: np.ndarray, negligible: np.ndarray) -> Factored:
    """QR of `columns`, given one to a row with the target last.

    A column is left out when no more than its `negligible` length remains after the earlier ones.
    """
    count, length = len(columns) - 1, columns.shape[1]
    if count <= length:
        upper = triangle(columns.T)
        if (abs(upper.diagonal()[:count]) > negligible).all():
            return Factored(upper[:count], np.arange(count), float((upper[count:, count] ** 2).sum()))
    directions = np.empty((min(count, length), length))
    kept: list[int] = []

    def remainder(column: np.ndarray) -> np.ndarray:
        # Gram-Schmidt stays orthogonal to rounding when it is done twice.
        for _ in range(2):
            column = column - (directions[: len(kept)] @ column) @ directions[: len(kept)]
        return column

    for index in range(count):
        rest = remainder(columns[index])
        if (size := np.linalg.norm(rest)) > negligible[index]:
            directions[len(kept)] = rest / size
            kept.append(index)
            if len(kept) == length:
                break
    residuals = remainder(columns[-1])
    upper = directions[: len(kept)] @ columns.T
    upper[np.arange(count + 1) < np.array(kept, int)[:, None]] = 0
    return Factored(upper, np.array(kept, int), float(residuals @ residuals))


def factor_cross(gram: np.ndarray, xy: np.ndarray, yy: float, floor: np.ndarray | None = None) -> Factored:
    """What `factor_columns` gives, from the cross-products X'X, X'y and y'y. `floor` is a negligible sum of squares."""
    if not len(gram):
        return Factored(np.empty((0, 1)), np.empty(0, int), yy)
    floor = COLLINEAR_IN_CROSS * gram.diagonal() if floor is None else floor
    upper, failed = lapack.dpotrf(gram)
    kept = np.arange(len(gram))
    if failed or (upper.diagonal() ** 2 <= floor).any():
        upper = np.zeros(gram.shape)
        found: list[int] = []
        for index in range(len(gram)):
            above = upper[: len(found)]
            row = gram[index, index:] - above[:, index] @ above[:, index:]
            if row[0] > floor[index]:
                upper[len(found), index:] = row / np.sqrt(row[0])
                found.append(index)
        upper, kept = upper[: len(found)], np.array(found, int)
    projected = solve_upper(upper[:, kept], xy[kept], transposed=True)
    return Factored(np.column_stack([upper, projected]), kept, max(yy - float(projected @ projected), 0.0))


def not_converged(what: str) -> Invalid:
    remedy = "Use a stronger penalty, a lower degree or fewer near-duplicate columns."
    return Invalid("not_converged", f"The {what} did not converge, so no model was stored. {remedy}")


def damped_cholesky(matrix: np.ndarray, diagonal: np.ndarray, least: float = 1e-13) -> np.ndarray:
    """The lower factor of a semi-definite matrix plus as slight a share of `diagonal` as rounding allows."""
    for damping in (least, 1e-11, 1e-8, 1e-4, 1.0):
        damped = matrix.copy()
        damped.ravel()[:: len(matrix) + 1] += damping * diagonal + 1e-300
        lower, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True)
        if not failed:
            return lower
    raise not_converged("solver")


def solve_damped(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Along a direction in which the matrix is singular the answer is very long, which suits a line search."""
    return lapack.dpotrs(damped_cholesky(matrix, matrix.diagonal()), right, lower=True)[0]


class SubsetSolver:
    """`solve_damped` on one subset after another of a matrix's rows and columns.

    It keeps its Cholesky factor up to the first member that has left. The rest go in order of size, so that those
    likeliest to leave next come last.
    """

    def __init__(self, gram: np.ndarray) -> None:
        self.gram = gram
        self.lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        self._order, self._lower = np.empty(0, np.intp), np.empty((0, 0))

    def solve(self, members: np.ndarray, right: np.ndarray, w: np.ndarray) -> np.ndarray:
        """`members` is a mask. It, `right`, the present coefficients `w` and the answer cover the whole matrix."""
        if len(wanted := members.nonzero()[0]) < FEWEST_KEPT:
            self._extend(0, wanted)
        else:
            self._update(members, w)
        answer = np.zeros(len(right))
        answer[self._order] = lapack.dpotrs(self._lower, right[self._order], lower=True)[0]
        return answer

    def _update(self, members: np.ndarray, w: np.ndarray) -> None:
        stays = members[self._order]
        kept = len(stays) if stays.all() else int(stays.argmin())
        if kept < FEWEST_KEPT:
            kept = 0
        rest = members.copy()
        rest[self._order[:kept]] = False
        tail = rest.nonzero()[0]
        if len(tail) or kept < len(stays):
            self._extend(kept, tail[(-abs(w[tail]) * self.lengths[tail]).argsort()])

    def _extend(self, kept: int, tail: np.ndarray) -> None:
        rows = self.gram.take(tail, axis=0)
        corner, diagonal = rows.take(tail, axis=1), self.gram.diagonal()[tail]
        if not kept:
            self._order, self._lower = tail, damped_cholesky(corner, diagonal)
            return
        head, old = self._order[:kept], self._lower
        place = np.full(len(self.gram), -1)
        place[self._order] = np.arange(len(self._order))
        side, new = old.T[:kept].take(place[tail], axis=1), np.flatnonzero(place[tail] < 0)
        if len(new):
            # The leading columns are contiguous, and LAPACK reads only their top square.
            side[:, new] = lapack.dtrtrs(old[:, :kept], rows[new].take(head, axis=1).T, lower=True, lda=len(old))[0]
        lower = np.empty((kept + len(tail),) * 2, order="F")
        lower[:kept, :kept], lower[kept:, :kept] = old[:kept, :kept], side.T
        if len(tail):
            lower[kept:, kept:] = damped_cholesky(corner - side.T @ side, diagonal)
        self._order, self._lower = np.concatenate([head, tail]), lower
