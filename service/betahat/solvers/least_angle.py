"""Least angle regression (Efron, Hastie, Johnstone and Tibshirani, 2004).

The active terms move together so that their correlations with the residual stay equal, until another term's is as
large. No term ever leaves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.solvers.factor import COLLINEAR_IN_CROSS, solve_upper


class LeastAnglePath(NamedTuple):
    # The coefficients at each knot, shape (knots, terms), and the active terms' common |x'r| there.
    coefficients: np.ndarray
    correlations: np.ndarray
    # The terms in their order of entry.
    entered: list[int]


def least_angle_path(xy: np.ndarray, gram_row: Callable[[int], np.ndarray], rank: int, most: int) -> LeastAnglePath:
    """Up to `most` steps. `gram_row` gives a row of X'X, which is needed only for the terms that enter."""
    correlations = xy.copy()
    level = first_level = abs(correlations).max(initial=0)
    active: list[int] = []
    waiting = np.ones(len(xy), bool)
    gram_rows, upper = np.empty((most + 1, len(xy))), np.zeros((most + 1, most + 1))
    coefficients, levels = np.zeros((most + 1, len(xy))), [level]

    def next_to_enter(distances: np.ndarray) -> int | None:
        """The nearest term that is not collinear with the active ones, added to their Cholesky factor."""
        size = len(active)
        while size < rank and (distances := np.where(waiting, distances, np.inf)).min() < level:
            index = int(np.argmax(distances <= distances.min() + 1e-12 * first_level))
            waiting[index] = False
            row = gram_rows[size] = gram_row(index)
            above = upper[:size, size] = solve_upper(upper[:size, :size], row[active], transposed=True)
            if (unexplained := row[index] - above @ above) > COLLINEAR_IN_CROSS * row[index]:
                upper[size, size] = np.sqrt(unexplained)
                return index
        return None

    entering = next_to_enter(level - abs(correlations))
    while entering is not None and len(active) < most and level > 1e-12 * first_level:
        active.append(entering)
        size = len(active)
        factor = upper[:size, :size]
        direction = solve_upper(factor, solve_upper(factor, np.sign(correlations[active]), transposed=True))
        drift = direction @ gram_rows[:size]
        # How far each term's correlation lies from plus and minus the level, and how fast that distance closes.
        apart, closing = level + np.outer([-1, 1], correlations), 1 + np.outer([-1, 1], drift)
        distances = np.where(closing > 1e-12, np.maximum(apart, 0) / np.maximum(closing, 1e-12), np.inf).min(axis=0)
        entering = next_to_enter(distances)
        distance = level if entering is None else distances[entering]
        coefficients[size, active] = coefficients[size - 1, active] + distance * direction
        correlations -= distance * drift
        level -= distance
        levels.append(level)
    return LeastAnglePath(coefficients[: len(levels)], np.array(levels), active)
