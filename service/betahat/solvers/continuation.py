"""Starts for the next fit along a path of penalties, from the fits before it."""

from collections.abc import Sequence
from math import log, prod

import numpy as np

from betahat.solvers.newton import Fitting, Objective, Point, visit
from betahat.solvers.penalty import Penalty
from betahat.solvers.steering import corrected

# Over a longer step than this, in the logarithm of the strength, a path bends too much to be foreseen.
LONGEST_STEP = 0.5


def extrapolated(strengths: Sequence[float], solved: Sequence[np.ndarray], penalty: Penalty) -> np.ndarray | None:
    """A guess at the fit for the last of the falling `strengths`, or None. `solved` are the fits just before it.

    It lies on the polynomial through them, in the logarithm of the strength. An L1 penalty stops a coefficient at zero.
    """
    if len(solved) < 2 or strengths[-1] <= 0:
        return None
    *known, wanted = map(log, strengths[-len(solved) - 1 :])
    if len(set(known)) < len(known) or known[-1] - wanted > LONGEST_STEP:
        return None
    lagrange = [prod((wanted - other) / (at - other) for other in known if other != at) for at in known]
    guess = np.dot(lagrange, solved)
    guess[(guess * solved[-1] <= 0) & (penalty.l1 > 0)] = 0
    return penalty.clip(guess)


def better_of(objective: Objective, point: Point, guess: np.ndarray, penalty: Penalty) -> Fitting[Point]:
    """The point at the guess, unless that is worse. It takes over the Hessian that is at hand."""
    guessed = yield from visit(objective, guess)
    if not guessed.loss + penalty.value(guess) <= point.loss + penalty.value(point.w):
        return point
    if point.hessian is None:
        return guessed
    return guessed._replace(hessian=corrected(point.hessian, guess - point.w, guessed.gradient - point.gradient))
