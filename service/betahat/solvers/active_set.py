"""Exact minimisers of w'Gw / 2 - b'w + sum(l1 * |w|), within bounds on w.

With each coefficient either held at zero or at a bound, or free on one side of zero, the problem is a linear system.
The method frees those that break the optimality conditions, solves, and holds those that leave their side, as Lawson
and Hanson's does for non-negative least squares. The objective falls at each step, so it ends; unlike coordinate
descent, correlation does not slow it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from betahat.solvers.factor import SubsetSolver, not_converged
from betahat.solvers.penalty import Penalty

TOLERANCE = 1e-12
# A Newton step leaves to the next any slope that it causes below this share of the steepest that it began with.
STEP_TOLERANCE = 1e-4
# A wide path solves this many penalties on a working set, then checks them all in one product.
PENALTIES_A_CHECK = 9
FEWEST_SPARE_TERMS, SPARE_SHARE = 80, 0.4


def solve_l1(solver: SubsetSolver, linear: np.ndarray, penalty: Penalty, start: np.ndarray) -> np.ndarray:
    """G is the solver's matrix, and must already hold the penalty's L2 part. b is `linear`."""
    w, lengths = penalty.clip(start), solver.lengths
    scale = (abs(linear) / lengths).max(initial=0)
    for _ in _rounds(len(w)):
        unmet = penalty.unmet(w, solver.gram.dot(w) - linear)
        breaking = abs(unmet) > lengths * (TOLERANCE * (scale + lengths.dot(abs(w))))
        if not np.count_nonzero(breaking):
            break
        w = _descend(solver, w, unmet, breaking, penalty)
    return w


def l1_step(solver: SubsetSolver, start: np.ndarray, slope: np.ndarray, penalty: Penalty) -> np.ndarray:
    """The minimiser of the quadratic that has this `slope` at the `start`, closely enough for a Newton step."""
    w, unmet = start, penalty.unmet(start, slope)
    steepness = abs(unmet)
    breaking, tolerance = steepness > TOLERANCE * penalty.l1, STEP_TOLERANCE * steepness.max(initial=0)
    for _ in _rounds(len(w)):
        w = _descend(solver, w, unmet, breaking, penalty)
        unmet = penalty.unmet(w, slope + solver.gram.dot(w - start))
        breaking = abs(unmet) > tolerance
        # What the solve left of a free coefficient's slope is rounding, which the next Newton step takes up.
        if not np.count_nonzero(breaking & ~_is_free(w, penalty)):
            break
    return w


def _rounds(terms: int) -> Iterator[int]:
    yield from range(100 + 10 * terms)
    raise not_converged("L1 solver")


def _is_free(w: np.ndarray, penalty: Penalty) -> np.ndarray:
    return (w != 0) & penalty.is_inside(w) if penalty.bounds.exist else w != 0


def _descend(
    solver: SubsetSolver, w: np.ndarray, unmet: np.ndarray, breaking: np.ndarray, penalty: Penalty
) -> np.ndarray:
    """Free the coefficients that are `breaking` the conditions, and descend, holding each that reaches a limit."""
    free, excess = breaking | _is_free(w, penalty), -unmet
    # The side of zero that each must stay on, or zero where the penalty has no kink.
    sides = np.copysign(np.sign(penalty.l1), np.where(w, w, excess))
    while np.count_nonzero(free):
        step = solver.solve(free, excess, w)
        aim = w + step
        stopped = penalty.clip(np.where(aim * sides < 0, 0.0, aim))
        crossing = stopped != aim
        if not np.count_nonzero(crossing):
            return aim
        # Stopping all of them at once saves solves, if it goes downhill. Otherwise stop at the first.
        change = solver.gram @ (stopped - w)
        if (stopped - w) @ (excess - change / 2) <= 0:
            reach = np.where(crossing, (stopped - w) / np.where(crossing, step, 1), np.inf)
            crossing = reach <= reach.min()
            stopped = np.where(crossing, stopped, w + reach.min() * step)
            change = solver.gram @ (stopped - w)
        w, excess, free = stopped, excess - change, free & ~crossing
    return w


def _follow(
    gram: np.ndarray, xy: np.ndarray, unit: Penalty, strengths: np.ndarray, path: np.ndarray, first: int
) -> None:
    """Fill the rows of `path` from `first` on, each starting from those before it. It overwrites `gram`."""
    diagonal, solver, has_l2 = gram.diagonal().copy(), SubsetSolver(gram), unit.l2.any()
    for index in range(first, len(path)):
        start = path[index - 1] if index else path[0]
        if index > 1 and strengths[index - 2] > strengths[index - 1]:
            # Between knots a lasso path is a straight line, so this start is often the answer.
            ahead = (strengths[index - 1] - strengths[index]) / (strengths[index - 2] - strengths[index - 1])
            guess = start + min(ahead, 1) * (start - path[index - 2])
            start = np.where(guess * start > 0, guess, 0)
        penalty = unit.scaled(strengths[index])
        if has_l2:
            np.fill_diagonal(gram, diagonal + penalty.l2)
            solver = SubsetSolver(gram)
        path[index] = solve_l1(solver, xy, penalty, start)


def l1_path(gram: np.ndarray, xy: np.ndarray, unit: Penalty, strengths: np.ndarray) -> np.ndarray:
    """Minimisers of RSS / 2 plus the penalty `unit` times each of the falling `strengths`: (strengths, terms)."""
    path = np.zeros((len(strengths), len(xy)))
    _follow(gram.copy(), xy, unit, strengths, path, 0)
    return path


class WideColumns(NamedTuple):
    """A least-squares problem with too many terms for their cross-products to be worth forming."""

    xy: np.ndarray
    target: np.ndarray
    # From the indices of some terms to their columns: shape (those terms, rows).
    take: Callable[[np.ndarray], np.ndarray]
    # From residuals in the shape (fits, rows) to upper bounds on the size of each term's product with them.
    bound_products: Callable[[np.ndarray], np.ndarray]


def wide_l1_path(columns: WideColumns, unit: Penalty, strengths: np.ndarray) -> np.ndarray:
    """`l1_path` on a working set of terms, which grows until no other term would enter."""
    path = np.zeros((len(strengths), len(columns.xy)))
    always = np.flatnonzero(unit.never_zeroed)
    hold = np.where(unit.l1 > 0, unit.l1, np.inf)
    # Each term's pull towards entering, as a share of the penalty that holds it back.
    pull = abs(columns.xy) / (hold * strengths[0])
    done, stuck, working = 0, False, always
    while done < len(strengths):
        known, stop = max(done - 2, 0), min(done + PENALTIES_A_CHECK, len(strengths))
        in_use = np.union1d(always, np.flatnonzero(path[known : done + 1].any(axis=0)))
        working = widen(working if stuck else in_use, pull)
        subset, batch = columns.take(working), path[known:stop, working]
        _follow(subset @ subset.T, columns.xy[working], unit.take(working), strengths[known:stop], batch, done - known)
        solved = batch[done - known :]
        pulls = columns.bound_products(columns.target - solved @ subset) / np.outer(strengths[done:stop], hold)
        pulls[:, working] = np.minimum(pulls[:, working], 1)
        wrong = np.flatnonzero((pulls > 1).any(axis=1))
        right = int(wrong[0]) if len(wrong) else len(solved)
        path[done : done + right, working] = solved[:right]
        pull = pulls[right:].max(axis=0) if len(wrong) else pulls[-1]
        done, stuck = done + right, right == 0
    return path


def widen(working: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """The working set, and the terms outside it that pull hardest."""
    outside = pull.copy()
    outside[working] = -1
    extra = min(FEWEST_SPARE_TERMS + int(SPARE_SHARE * len(working)), len(pull))
    outside[np.argpartition(outside, -extra)[-extra:]] = -1
    return np.flatnonzero(outside < 0)
