"""Least squares with an absorbed category: the fit of the other terms to what is left of each row within its level."""

from functools import cached_property

import numpy as np

from betahat.solvers.bordered import Bordered, in_basis
from betahat.solvers.factor import Factored, factor_cross
from betahat.training.design.fold import Fold
from betahat.training.design.moments import gather_triangle_within_levels
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.least_squares import COLLINEAR, LeastSquaresProblem

# Eliminating levels rounds a little more than a Cholesky factor alone, for which a tenth of this will do.
COLLINEAR_WITHIN_LEVELS = 1e-11


class WithinLevels(LeastSquaresProblem):
    """The levels count as coming first, so a term that they give is the one that is left out.

    `terms` are the others, the intercept among them, and `gram` and `xy` are what the levels leave of them. `cross` and
    `right` are the whole normal equations, over the positions at `free`.
    """

    def __init__(self, problem: TrainingProblem, fold: Fold) -> None:
        super().__init__(problem, fold)
        self.free = fold.with_intercept(fold.terms)
        self.cross: Bordered = in_basis(fold.moments.cross, fold.basis[:, self.free])
        constant, others = np.full(fold.intercepts, np.sqrt(fold.weight)), self.cross.others
        self.right = np.r_[0 * constant, self.xy]
        self.terms, self.levels = self.free[others], self.free[self.cross.span]
        self.xy = self.cross.reduced(self.right)
        self.lengths = np.r_[constant, self.lengths][others]
        self.negligible = np.r_[COLLINEAR * constant, self.negligible][others]

    @cached_property
    def gram(self) -> np.ndarray:
        return self.cross.complement()

    def positions_of(self, subset: np.ndarray) -> np.ndarray:
        others = self.terms[subset]
        others = others[others > 0]
        return np.insert(
            self.levels, np.where(others < self.problem.design.level_span.start, 0, len(self.levels)), others
        )

    def _factor_of_cross(self, subset: np.ndarray) -> Factored:
        explained = self.right[self.cross.span] ** 2 @ (1 / self.cross.of_levels)
        floor = COLLINEAR_WITHIN_LEVELS * self.lengths[subset] ** 2
        return factor_cross(self.gram_of(subset), self.xy[subset], max(self.yy - explained, 0.0), floor)

    def _short_columns(self) -> np.ndarray:
        problem, fold, span = self.problem, self.fold, self.problem.design.level_span
        raw = fold.moments.cross
        assert isinstance(raw, Bordered)
        sums = np.vstack([raw.border, fold.moments.with_target[span]])
        means = sums / np.where(fold.usable[span], raw.of_levels, np.inf)
        upper = gather_triangle_within_levels(problem.passes, fold.split.train, problem.target_shift, means)
        target = upper[:, -1] - (self.target_mean - problem.target_shift) * upper[:, 0]
        return np.vstack([fold.basis[raw.others][:, self.terms].T @ upper[:, :-1].T, target])

    def at_positions(self, slopes: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        return self.problem.design.placed(self.cross.completed(slopes, right), self.free)

    def coefficients(self, slopes: np.ndarray) -> np.ndarray:
        path = self.at_positions(slopes, self.right)[:, None]
        path[:, 0, 0] += self.target_mean
        return path


def least_squares_of(problem: TrainingProblem, fold: Fold) -> LeastSquaresProblem:
    return (LeastSquaresProblem if problem.design.absorbed is None else WithinLevels)(problem, fold)
