"""Triangular factors that keep the order of the columns, so that of collinear ones the later is left out."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from betahat.errors import Invalid
from betahat.features.moments import triangle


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


def factor_cross(gram: np.ndarray, xy: np.ndarray, yy: float, negligible: float) -> Factored:
    """The same from cross-products. `negligible` is a share of a column's sum of squares."""
    floor = negligible * gram.diagonal()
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


def solve_damped(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve with a semi-definite matrix, by a ridge as slight as rounding allows.

    Along a direction in which the matrix is singular the answer is very long, which suits a line search.
    """
    diagonal = np.maximum(matrix.diagonal(), 1e-300)
    for damping in (1e-13, 1e-11, 1e-8, 1e-4, 1.0):
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] = diagonal * (1 + damping)
        _, solution, failed = lapack.dposv(damped.T, right, lower=True, overwrite_a=True)
        if not failed:
            return solution
    raise not_converged("solver")
