"""Newton's method for mean log loss + l1 |w|_1 + l2 |w|^2 / 2, to a checked gradient.

A fit is a generator that yields each point it wants evaluated. `together` gathers the points of many fits
and answers them all with one pass over the rows.

The Hessian only steers. It comes from a subsample where there is one, is corrected after each step by
BFGS, and is computed afresh when progress slows. Gradients are always exact.
"""

from collections.abc import Generator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.linalg import lapack

from betahat.solvers.active_set import solve_l1
from betahat.solvers.factor import SubsetSolver, solve_damped
from betahat.training.linear.likelihood import Likelihood, Objective

T = TypeVar("T")
Fitting = Generator[tuple[Objective, np.ndarray], tuple[float, np.ndarray], T]

MOST_STEPS = 300
MOST_HALVINGS = 40
# A step that leaves more than this share of the gradient calls for a new Hessian.
SLOW = 0.3
# Losses differ by this share through rounding alone.
LOSS_ROUNDING = 1e-13
# No step changes a linear predictor by much more than this, however flat the loss.
LONGEST_STEP = 50.0


class Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0


class Tolerance(NamedTuple):
    """Bounds on the gradient and on the next step, both for terms of unit size."""

    gradient: float
    step: float = np.inf


EXACT = Tolerance(5e-9, 1e-9)


class Point(NamedTuple):
    w: np.ndarray
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray | None = None
    converged: bool = False


def together(likelihood: Likelihood, fits: Sequence[Fitting[T]]) -> list[T]:
    results: dict[int, T] = {}
    replies: dict[int, tuple[float, np.ndarray] | None] = dict.fromkeys(range(len(fits)))
    while True:
        requests = {}
        for index, reply in replies.items():
            try:
                requests[index] = next(fits[index]) if reply is None else fits[index].send(reply)
            except StopIteration as finished:
                results[index] = finished.value
        if not requests:
            return [results[index] for index in range(len(fits))]
        replies = dict(zip(requests, likelihood.evaluate(list(requests.values())), strict=True))


def visit(objective: Objective, w: np.ndarray, hessian: np.ndarray | None = None) -> Fitting[Point]:
    loss, gradient = yield objective, w
    return Point(w, loss, gradient, hessian)


def minimise(
    likelihood: Likelihood, objective: Objective, point: Point, penalty: Penalty, tolerance: Tolerance
) -> Fitting[Point]:
    l1, l2 = penalty.l1 * objective.penalised, penalty.l2 * objective.penalised
    sizes = objective.sizes
    w, loss, gradient, hessian, _ = point
    steering = likelihood.subsample or likelihood
    last_error, age, stumbled = np.inf, 2, False
    for _ in range(MOST_STEPS):
        slope = gradient + l2 * w
        unmet = np.where(w == 0, np.maximum(abs(slope) - l1, 0), slope + l1 * np.sign(w)) if penalty.l1 else slope
        error = (abs(unmet) / sizes).max(initial=0)
        if error <= tolerance.gradient and (tolerance.step == np.inf or error < 1e-15):
            return Point(w, loss, gradient, hessian, True)
        slow = stumbled or error > SLOW * last_error
        if hessian is None or (slow and (age > 1 or likelihood.subsample is None)):
            # Slow progress near the optimum, twice running, means that the subsample misleads.
            if hessian is not None and age <= 3 and (stumbled or error < 1e-3):
                steering = likelihood
            hessian, age = _steer_by(steering, likelihood, objective, w), 0
        step = _step(hessian, slope, w, l1 if penalty.l1 else None, l2)
        length = abs(step * sizes).max()
        if error <= tolerance.gradient and length <= tolerance.step * max(1, abs(w * sizes).max()):
            return Point(w + step, loss, gradient, hessian, True)

        before = loss + l1 @ abs(w) + l2 @ (w * w) / 2
        promised = slope @ step + l1 @ (abs(w + step) - abs(w))
        reach = min(1.0, max(LONGEST_STEP, abs(w * sizes).max()) / length) if length else 1.0
        for _ in range(MOST_HALVINGS):
            trial = w + reach * step
            new_loss, new_gradient = yield objective, trial
            after = new_loss + l1 @ abs(trial) + l2 @ (trial * trial) / 2
            if after <= before + 1e-4 * reach * promised + LOSS_ROUNDING * (before + 0.01):
                break
            reach /= 3
        else:
            break
        hessian = _corrected(hessian, trial - w, new_gradient - gradient)
        w, loss, gradient = trial, new_loss, new_gradient
        last_error, age, stumbled = error, age + 1, reach < 1
    return Point(w, loss, gradient, hessian, error <= tolerance.gradient)


def _steer_by(rows: Likelihood, whole: Likelihood, objective: Objective, w: np.ndarray) -> np.ndarray:
    hessian = rows.hessian(objective, w)
    if rows is not whole:
        # A rare level that the subsample lacks has no curvature there: lend it the average.
        relative = hessian.diagonal() / objective.sizes**2
        flat = np.flatnonzero(relative < 0.02 * np.median(relative))
        hessian[flat, flat] += np.median(relative) * objective.sizes[flat] ** 2
    return hessian


def _step(hessian: np.ndarray, slope: np.ndarray, w: np.ndarray, l1: np.ndarray | None, l2: np.ndarray) -> np.ndarray:
    curvature = hessian.copy()
    curvature.flat[:: len(w) + 1] += l2
    if l1 is None:
        return -solve_damped(curvature, slope)
    # A little more curvature keeps the L1 problem bounded when the Hessian is singular.
    curvature.flat[:: len(w) + 1] *= 1 + 1e-9
    return solve_l1(SubsetSolver(curvature), curvature @ w - slope, l1, w) - w


def _corrected(hessian: np.ndarray, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
    expected = hessian @ moved
    found, foreseen = moved @ change, moved @ expected
    # Along a direction that is flat to rounding, the update would be noise.
    if foreseen <= 1e-10 * (moved**2 @ hessian.diagonal()) or found <= 1e-6 * foreseen or abs(change).max() < 1e-14:
        return hessian
    both = np.array([change, expected])
    return hessian + both.T @ (both / [[found], [-foreseen]])


class Maximum(NamedTuple):
    """A maximum of the likelihood with its exact Hessian, or the `escape` along which there is none."""

    point: Point
    escape: np.ndarray | None = None


def maximise(likelihood: Likelihood, objective: Objective, start: Point, separated_loss: float) -> Fitting[Maximum]:
    """Maximum likelihood. A loss below `separated_loss` proves that every row is on its own side.

    Where no maximum exists the gradient still vanishes, but each exact Newton step goes on moving some
    row's log-odds by at least one. Where one exists the steps vanish quadratically.
    """
    point = yield from minimise(likelihood, objective, start, Penalty(), Tolerance(1e-7))
    if not len(step := point.w):
        return Maximum(point)
    for _ in range(20):
        if point.loss < separated_loss:
            return Maximum(point, point.w * objective.sizes)
        hessian = likelihood.hessian(objective, point.w)
        upper, solution, failed = lapack.dposv(hessian, -point.gradient)
        if failed or (upper.diagonal() ** 2 < 1e-14 * hessian.diagonal()).any():
            return Maximum(point, step * objective.sizes)
        step, point = solution, point._replace(hessian=hessian, converged=True)
        length = abs(step * objective.sizes).max() / max(1, abs(point.w * objective.sizes).max())
        if length < 1e-7:
            return Maximum(point._replace(w=point.w + step))
        onward = yield from visit(objective, point.w + step, hessian)
        if not onward.loss <= point.loss * (1 + 1e-9):
            break
        point = onward._replace(converged=True)
    # Ill-conditioned terms leave steps of pure rounding, far shorter than those of a separation.
    return Maximum(point, None if length < 1e-4 else step * objective.sizes)
