"""Lasso and elastic net: minimise RSS / (2 n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2).

n is the sum of the weights.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from betahat.solvers.active_set import l1_path
from betahat.training.algorithms.ridge import Penalised, ridge_grid, ridge_path
from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Path, Report
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import GRID_SIZE, Ratios, as_list

# Nearer to ridge, the penalty that zeroes everything is so large that a grid from it would hold no useful one.
LEAST_RATIO_FOR_GRID = 1e-3


def l1_grid(strongest_l1: float, l1_ratio: float, fold: Fold, min_ratio: float | None) -> np.ndarray:
    """Falling penalties, from the least that zeroes every coefficient."""
    min_ratio = min_ratio or (1e-2 if len(fold.terms) > fold.rows else 1e-4)
    return (strongest_l1 or 1.0) / max(l1_ratio, LEAST_RATIO_FOR_GRID) * np.geomspace(1, min_ratio, GRID_SIZE)


class Sparse(Penalised):
    alpha_min_ratio: float | None = Field(None, ge=1e-12, lt=1)
    """Where the automatic grid ends, as a share of its start: 1e-4, or 1e-2 with more terms than rows."""

    def _search(self, problem: TrainingProblem, l1_ratio: float, objective: str, shown: dict[str, float]) -> Candidates:
        whole = problem.folds[0]
        if self.alpha is not None:
            alphas = np.array(as_list(self.alpha))
        elif l1_ratio == 0:
            alphas = ridge_grid(whole) / whole.weight
        else:
            strongest = abs(LeastSquaresProblem(problem, whole).xy).max(initial=0) / whole.weight
            alphas = l1_grid(strongest, l1_ratio, whole, self.alpha_min_ratio)
        paths = problem.each(lambda fold: _path(LeastSquaresProblem(problem, fold), alphas, l1_ratio), problem.folds)
        params = [{"alpha": alpha, **shown} for alpha in alphas.tolist()]
        return Candidates(problem, paths, params, lambda *_: Report(objective), complexity=-alphas, along="alpha")


def _path(system: LeastSquaresProblem, alphas: np.ndarray, l1_ratio: float) -> Path:
    penalties = alphas * system.fold.weight
    if l1_ratio == 0:
        return ridge_path(system, penalties)
    # The solver is quickest in small steps down from the empty fit, so lead it to the first penalty.
    strongest = abs(system.xy).max(initial=0) / max(l1_ratio, LEAST_RATIO_FOR_GRID)
    lead = strongest * 0.7 ** np.arange(1, 40)
    lead = lead[lead > penalties.max()]
    order = np.argsort(-penalties)
    falling = np.r_[lead, penalties[order]]
    weights = l1_path(system, falling * l1_ratio, falling * (1 - l1_ratio))[len(lead) :]
    used = np.flatnonzero(weights.any(axis=0))
    weights = weights[:, used][np.argsort(order)]
    coefficients = np.column_stack([np.full(len(weights), system.target_mean), weights])[:, None]
    path = Path(coefficients, np.count_nonzero(weights, axis=1), positions=np.r_[0, system.terms[used]])
    return path if system.problem.wide else Path(path.whole(system.problem.design.size), path.df)


class Lasso(Sparse):
    """Least squares that sets some coefficients to zero: RSS / (2 n) + alpha * |w|_1."""

    algorithm: Literal["lasso"]

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        return [self._search(problem, 1.0, "RSS / (2 n) + alpha * |w|_1", {})]


class ElasticNet(Sparse):
    """A blend of lasso and ridge, which keeps correlated columns together."""

    algorithm: Literal["elasticnet"]
    l1_ratio: Ratios = 0.5
    """1 is the lasso and 0 a ridge penalty. A list is tuned."""

    @property
    def tunes(self) -> bool:
        return super().tunes or len(as_list(self.l1_ratio)) > 1

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        objective = "RSS / (2 n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)"
        return [self._search(problem, ratio, objective, {"l1_ratio": ratio}) for ratio in as_list(self.l1_ratio)]
