"""Exact minimisers of a quadratic plus an L1 penalty: w'Gw / 2 - b'w + sum(l1 * |w|).

With the signs fixed the problem is a linear system. The method adds the terms that break the optimality
conditions, solves, and drops those that cross zero, as Lawson and Hanson's does for non-negative least
squares. The objective falls at each step, so it ends; unlike coordinate descent, correlation does not slow it.
"""

import numpy as np

from betahat.solvers.factor import SubsetSolver, not_converged
from betahat.training.linear.least_squares import LeastSquaresProblem

TOLERANCE = 1e-12
# A wide path solves this many penalties on a working set, then checks them all in one product.
PENALTIES_A_CHECK = 9
FEWEST_SPARE_TERMS, SPARE_SHARE = 80, 0.4


def solve_l1(solver: SubsetSolver, linear: np.ndarray, l1: np.ndarray, start: np.ndarray) -> np.ndarray:
    w, gram = start, solver.gram
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    scale = (abs(linear) / lengths).max(initial=0)
    for _ in range(100 + 10 * len(w)):
        slope = linear - gram @ w
        signs = np.sign(np.where(w == 0, slope, w))
        excess = slope - l1 * signs
        tolerance = lengths * (TOLERANCE * (scale + lengths @ abs(w)))
        active = (w != 0) | (excess * signs > tolerance)
        if not (active & (abs(excess) > tolerance)).any():
            return w
        w = _best_with_signs(solver, active, excess, w, signs * (l1 > 0), lengths)
    raise not_converged("L1 solver")


def _best_with_signs(
    solver: SubsetSolver, moving: np.ndarray, excess: np.ndarray, w: np.ndarray, signs: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Descend from `w`, where the slope is `excess`, fixing at zero the terms that would change sign."""
    while moving.any():
        step = solver.solve(moving, excess, abs(w) * lengths)
        crossing = (w + step) * signs < 0
        if not crossing.any():
            return w + step
        # Stopping all of them at zero at once saves solves, if it goes downhill.
        move = np.where(crossing, -w, step)
        change = solver.gram @ move
        if move @ (excess - change / 2) <= 0:
            reach = np.where(crossing, -w / np.where(crossing, step, 1), np.inf)
            crossing = reach <= reach.min()
            move = np.where(crossing, -w, reach.min() * step)
            change = solver.gram @ move
        w, excess, moving = w + move, excess - change, moving & ~crossing
    return w


def _follow(gram: np.ndarray, xy: np.ndarray, l1: np.ndarray, l2: np.ndarray, path: np.ndarray, first: int) -> None:
    """Fill the rows of `path` from `first` on, each starting from those before it."""
    diagonal, ones, solver = gram.diagonal().copy(), np.ones(len(xy)), SubsetSolver(gram)
    for index in range(first, len(path)):
        start = path[index - 1] if index else path[0]
        if index > 1 and l1[index - 2] > l1[index - 1]:
            # Between knots a lasso path is a straight line, so this start is often the answer.
            ahead = (l1[index - 1] - l1[index]) / (l1[index - 2] - l1[index - 1])
            guess = start + min(ahead, 1) * (start - path[index - 2])
            start = np.where(guess * start > 0, guess, 0)
        if l2[index]:
            np.fill_diagonal(gram, diagonal + l2[index])
            solver = SubsetSolver(gram)
        path[index] = solve_l1(solver, xy, l1[index] * ones, start)


def l1_path(system: LeastSquaresProblem, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
    """Weights that minimise RSS / 2 + l1 |w|_1 + l2 |w|^2 / 2, for each of a falling list of penalties."""
    path = np.zeros((len(l1), len(system.terms)))
    if not system.problem.wide:
        _follow(system.gram.copy(), system.xy, l1, l2, path, 0)
        return path
    # Each term's pull towards entering, as a share of the penalty that holds it back.
    pull, done = abs(system.xy) / l1[0], 0
    working = np.empty(0, int)
    stuck = False
    while done < len(l1):
        known, stop = max(done - 2, 0), min(done + PENALTIES_A_CHECK, len(l1))
        in_use = np.flatnonzero(path[known : done + 1].any(axis=0))
        working = widen(working if stuck else in_use, pull)
        subset = system.columns_of(working)
        batch = path[known:stop, working]
        _follow(subset @ subset.T, system.xy[working], l1[known:stop], l2[known:stop], batch, done - known)
        solved = batch[done - known :]
        residuals = (system.target - solved @ subset) * system.root_weights
        pulls = system.rows.largest_products(residuals) / l1[done:stop, None]
        pulls[:, working] = np.minimum(pulls[:, working], 1)
        wrong = np.flatnonzero((pulls > 1).any(axis=1))
        right = int(wrong[0]) if len(wrong) else len(solved)
        path[done : done + right, working] = solved[:right]
        pull, stuck, done = pulls[right:].max(axis=0) if len(wrong) else pulls[-1], right == 0, done + right
    return path


def widen(working: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """The working set, and the terms outside it that pull hardest."""
    outside = pull.copy()
    outside[working] = -1
    extra = min(FEWEST_SPARE_TERMS + int(SPARE_SHARE * len(working)), len(pull))
    outside[np.argpartition(outside, -extra)[-extra:]] = -1
    return np.flatnonzero(outside < 0)
