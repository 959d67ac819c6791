"""What steers Newton's method: a Hessian, corrected by BFGS for each move since it was computed."""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from betahat.solvers.bordered import Bordered, BorderedFactor, plus_diagonal
from betahat.solvers.factor import solve_damped

MOST_MOVES = 12


class CorrectedBordered:
    """A correction would fill a bordered matrix in, so the moves are kept beside it (Nocedal, 1980)."""

    def __init__(self, hessian: Bordered) -> None:
        self._hessian = hessian
        self._diagonal = hessian.diagonal()
        # Each move, with the change in the gradient over it.
        self._moves: list[tuple[np.ndarray, np.ndarray]] = []
        self._factored: tuple[np.ndarray, BorderedFactor] | None = None

    def correct(self, moved: np.ndarray, change: np.ndarray) -> None:
        if moved @ change > 1e-10 * (moved**2 @ self._diagonal):
            self._moves = [*self._moves[1 - MOST_MOVES :], (moved, change)]

    def solve(self, l2: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self._factored is None or self._factored[0] is not l2:
            self._factored = l2, BorderedFactor.damped(plus_diagonal(self._hessian, l2))
        steps = []
        for moved, change in reversed(self._moves):
            change = change + l2 * moved
            curvature = moved @ change
            share = moved @ right / curvature
            right = right - share * change
            steps.append((moved, change, curvature, share))
        solution = self._factored[1].solve(right)
        for moved, change, curvature, share in reversed(steps):
            solution += (share - change @ solution / curvature) * moved
        return solution


def steering_by(hessian: Any) -> Any:
    """A Hessian in the form that `corrected` and `newton_step` take."""
    return CorrectedBordered(hessian) if isinstance(hessian, Bordered) else hessian


def newton_step(hessian: np.ndarray | CorrectedBordered, l2: np.ndarray, slope: np.ndarray) -> np.ndarray:
    if isinstance(hessian, CorrectedBordered):
        return -hessian.solve(l2, slope)
    return -solve_damped(plus_diagonal(hessian, l2), slope)


def corrected(hessian: Any, moved: np.ndarray, change: np.ndarray) -> Any:
    """The BFGS update, which makes the Hessian account for the change in the gradient over the last move."""
    if abs(change).max() < 1e-14:
        return hessian
    if isinstance(hessian, CorrectedBordered):
        hessian.correct(moved, change)
        return hessian
    expected = hessian.dot(moved)
    found, foreseen = moved.dot(change), moved.dot(expected)
    # Along a direction that is flat to rounding, the update would be noise.
    if foreseen <= 1e-10 * (moved * moved).dot(hessian.diagonal()) or found <= 1e-6 * foreseen:
        return hessian
    added = blas.dger(1 / found, change, change, a=hessian.T)
    return blas.dger(-1 / foreseen, expected, expected, a=added, overwrite_a=True).T


def exact_step(hessian: np.ndarray | Bordered, l2: np.ndarray, slope: np.ndarray) -> np.ndarray | None:
    """Newton's step with no damping, or None if the curvature is singular to rounding."""
    curvature, least_pivots = plus_diagonal(hessian, l2), 1e-14 * hessian.diagonal()
    if isinstance(curvature, Bordered):
        factor = BorderedFactor.exact(curvature)
        return None if factor is None or (factor.pivots() < least_pivots).any() else factor.solve(-slope)
    upper, step, failed = lapack.dposv(curvature, -slope)
    return None if failed or (upper.diagonal() ** 2 < least_pivots).any() else step
