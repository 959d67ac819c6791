"""Newton's method for a smooth convex loss plus a penalty, to a checked gradient.

A fit is a generator that yields each point it wants evaluated. `together` gathers the points of many fits and has them
all evaluated at once, which for a large table is one pass over the rows.

The Hessian only steers. It may be a rough one, is corrected after each step by BFGS, and is computed afresh when
progress slows. Gradients are always exact.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from betahat.solvers.active_set import l1_step
from betahat.solvers.bordered import plus_diagonal
from betahat.solvers.factor import SubsetSolver
from betahat.solvers.penalty import Penalty
from betahat.solvers.steering import corrected, exact_step, newton_step, steering_by

MOST_STEPS = 300
MOST_HALVINGS = 40
MOST_EXACT_STEPS = 20
# A step that leaves more than this share of the gradient calls for a new Hessian.
SLOW = 0.3
# Losses differ by this share through rounding alone.
LOSS_ROUNDING = 1e-13
# No step changes a linear predictor by much more than this, however flat the loss.
LONGEST_STEP = 50.0


class Objective(Protocol):
    """A loss as a function of a vector of coefficients."""

    # The typical size of the term behind each coefficient, which gives tolerances their scale.
    sizes: np.ndarray

    @property
    def scale(self) -> float:
        """The typical curvature of the loss, which gradients and losses are measured against."""

    @property
    def has_rough_hessian(self) -> bool:
        """Whether a rough Hessian costs less than an exact one."""

    def hessian(self, w: np.ndarray, rough: bool = False) -> Any:
        """An array or, if the penalty is smooth, a `Bordered` matrix."""


T = TypeVar("T")
# A fit yields an objective and a point, and is sent the loss and its gradient there.
Fitting = Generator[tuple[Objective, np.ndarray], tuple[float, np.ndarray], T]
Evaluate = Callable[[list[tuple[Any, np.ndarray]]], list[tuple[float, np.ndarray]]]


class Tolerance(NamedTuple):
    """Bounds on the gradient and on the next step, both for terms of unit size."""

    gradient: float
    step: float = np.inf


EXACT = Tolerance(5e-9, 1e-9)


class Point(NamedTuple):
    w: np.ndarray
    loss: float
    gradient: np.ndarray
    hessian: Any = None
    converged: bool = False


def together(evaluate: Evaluate, fits: Sequence[Fitting[T]]) -> list[T]:
    """Run the fits to their ends, with one call of `evaluate` for each round of their requests."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(fits)))
    while True:
        requests = {}
        for index, reply in replies.items():
            try:
                requests[index] = fits[index].send(reply)
            except StopIteration as finished:
                results[index] = finished.value
        if not requests:
            return [results[index] for index in range(len(fits))]
        replies = dict(zip(requests, evaluate(list(requests.values())), strict=True))


def visit(objective: Objective, w: np.ndarray, hessian: Any = None) -> Fitting[Point]:
    loss, gradient = yield objective, w
    return Point(w, loss, gradient, hessian)


def minimise(
    objective: Objective, start: Point, penalty: Penalty, tolerance: Tolerance, patience: int = 1
) -> Fitting[Point]:
    """The minimum of the loss plus the penalty. The start must lie within the penalty's bounds.

    A Hessian is kept for at least `patience` steps. One that is never exact needs several for BFGS to correct it.
    """
    sizes, scale, smooth = objective.sizes, objective.scale, penalty.is_smooth
    w, loss, gradient, hessian, _ = start
    hessian, rough = steering_by(hessian), objective.has_rough_hessian
    patience = max(patience, 2) if rough else patience
    last_error, hessian_age, stumbled = np.inf, max(patience, 2), False
    before = loss + penalty.value(w)
    for _ in range(MOST_STEPS):
        slope = gradient + penalty.l2 * w
        error = (abs(slope if smooth else penalty.unmet(w, slope)) / sizes).max(initial=0) / scale
        if error <= tolerance.gradient and (tolerance.step == np.inf or error < 1e-15):
            return Point(w, loss, gradient, hessian, True)
        slow = stumbled or error > SLOW * last_error
        if hessian is None or (slow and hessian_age >= patience):
            # Slow progress near the optimum, twice running, means that the rough Hessian misleads.
            if hessian is not None and hessian_age <= 3 and (stumbled or error < 1e-3):
                rough = False
            hessian, hessian_age = steering_by(objective.hessian(w, rough)), 0
        aim = (
            w + newton_step(hessian, penalty.l2, slope) if smooth else _minimum_of_quadratic(hessian, slope, w, penalty)
        )
        step, largest = aim - w, abs(w * sizes).max()
        length = abs(step * sizes).max()
        if error <= tolerance.gradient and length <= tolerance.step * max(1, largest):
            return Point(aim, loss, gradient, hessian, True)

        promised = slope.dot(step) + penalty.l1.dot(abs(aim) - abs(w))
        reach = min(1.0, max(LONGEST_STEP, largest) / length) if length else 1.0
        for _ in range(MOST_HALVINGS):
            trial = aim if reach == 1 else w + reach * step
            new_loss, new_gradient = yield objective, trial
            allowed = before + 1e-4 * reach * promised + LOSS_ROUNDING * (abs(before) + 0.1 * scale)
            if (after := new_loss + penalty.value(trial)) <= allowed:
                break
            reach /= 3
        else:
            break
        hessian = corrected(hessian, trial - w, new_gradient - gradient)
        w, loss, gradient, before = trial, new_loss, new_gradient, after
        last_error, hessian_age, stumbled = error, hessian_age + 1, reach < 1
    return Point(w, loss, gradient, hessian, error <= tolerance.gradient)


def _minimum_of_quadratic(hessian: np.ndarray, slope: np.ndarray, w: np.ndarray, penalty: Penalty) -> np.ndarray:
    """With an L1 penalty or bounds."""
    curvature = plus_diagonal(hessian, penalty.l2)
    # A little more curvature keeps the L1 problem bounded when the Hessian is singular.
    curvature.ravel()[:: len(w) + 1] *= 1 + 1e-9
    return l1_step(SubsetSolver(curvature), w, slope, penalty)


class Maximum(NamedTuple):
    """A maximum of the likelihood with its exact Hessian, or the `escape` along which there is none."""

    point: Point
    escape: np.ndarray | None = None


def maximise(objective: Objective, start: Point, l2: np.ndarray, separated_loss: float) -> Fitting[Maximum]:
    """Maximum likelihood, less any `l2` penalty. A loss below `separated_loss` proves that no maximum exists.

    Where no maximum exists the gradient still vanishes, but each exact Newton step goes on moving some row's linear
    predictor by at least one. Where one exists the steps vanish quadratically.
    """
    sizes, penalty = objective.sizes, Penalty.none(len(l2))._replace(l2=l2)
    point = yield from minimise(objective, start, penalty, Tolerance(1e-7))
    if not len(step := point.w):
        return Maximum(point)
    for _ in range(MOST_EXACT_STEPS):
        if point.loss < separated_loss and not l2.any():
            return Maximum(point, point.w * sizes)
        hessian = objective.hessian(point.w)
        if (solution := exact_step(hessian, l2, point.gradient + l2 * point.w)) is None:
            return Maximum(point, step * sizes)
        step, point = solution, point._replace(hessian=hessian, converged=True)
        length = abs(step * sizes).max() / max(1, abs(point.w * sizes).max())
        if length < 1e-7:
            return Maximum(point._replace(w=point.w + step))
        onward = yield from visit(objective, point.w + step, hessian)
        if not onward.loss + penalty.value(onward.w) <= (point.loss + penalty.value(point.w)) * (1 + 1e-9):
            break
        point = onward._replace(converged=True)
    # Ill-conditioned terms leave steps of pure rounding, far shorter than those of a separation.
    return Maximum(point, None if length < 1e-4 else step * sizes)
