"""Lasso and elastic net: minimise RSS / (2 n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2).

n is the sum of the weights.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from betahat.solvers.active_set import l1_path, wide_l1_path
from betahat.training.algorithms.ridge import Penalised, ridge_path
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Path
from betahat.training.linear.grids import LEAST_RATIO_FOR_GRID, count_of, l1_grid, ridge_grid
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.options import Ratios, as_list
from betahat.training.traits import GRID_SIZE, AlgorithmTraits

LASSO_OBJECTIVE = "RSS / (2 n) + alpha * |w|_1"
ELASTIC_NET_OBJECTIVE = "RSS / (2 n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)"


class Sparse(Penalised):
    alpha_min_ratio: float | None = Field(None, ge=1e-12, lt=1)
    """Where the automatic grid ends, as a share of its start: 1e-4, or 1e-2 with more terms than rows."""


class Lasso(Sparse):
    """Least squares that sets some coefficients to zero: RSS / (2 n) + alpha * |w|_1."""

    algorithm: Literal["lasso"]


class ElasticNet(Sparse):
    """A blend of lasso and ridge, which keeps correlated columns together."""

    algorithm: Literal["elasticnet"]
    l1_ratio: Ratios = 0.5
    """1 is the lasso and 0 a ridge penalty. A list is tuned."""


class LassoAlgorithm(LinearAlgorithm[Lasso | ElasticNet]):
    def traits(self, options: Lasso | ElasticNet) -> AlgorithmTraits:
        ratios = len(as_list(options.l1_ratio)) if isinstance(options, ElasticNet) else 1
        return AlgorithmTraits(takes_limits=True, penalty_factors="scale", candidates=count_of(options.alpha) * ratios)

    def search(self, options: Lasso | ElasticNet, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        if isinstance(options, Lasso):
            return [_candidates(options, problem, 1.0, LASSO_OBJECTIVE, {})]
        ratios = as_list(options.l1_ratio)
        return [_candidates(options, problem, ratio, ELASTIC_NET_OBJECTIVE, {"l1_ratio": ratio}) for ratio in ratios]


def _strongest_l1(squares: LeastSquaresProblem) -> float:
    """The least L1 penalty on the RSS / 2 at which only the unpenalised terms are in the fit."""
    factors = squares.problem.rules.penalty_factors[squares.terms]
    pulls, unpenalised = squares.xy, np.flatnonzero(factors == 0)
    if len(unpenalised):
        rows = np.array([squares.gram_row(index) for index in unpenalised.tolist()])
        pulls = pulls - np.linalg.lstsq(rows[:, unpenalised], pulls[unpenalised])[0] @ rows
    return float((abs(pulls[factors > 0]) / factors[factors > 0]).max(initial=0))


def _candidates(
    options: Sparse, problem: TrainingProblem, l1_ratio: float, objective: str, shown: dict[str, float]
) -> Candidates:
    full_fit = problem.full_fit
    if options.alpha is not None:
        alphas = np.array(as_list(options.alpha))
    elif l1_ratio == 0:
        alphas = ridge_grid(full_fit) / full_fit.weight
    else:
        strongest = _strongest_l1(LeastSquaresProblem(problem, full_fit)) / full_fit.weight
        alphas = l1_grid(strongest, l1_ratio, full_fit, options.alpha_min_ratio)
        if l1_ratio < 1 and options.alpha_min_ratio is None and len(full_fit.terms):
            # The L1 part is in the target's units but the L2 part is not, so each must become slight by its own scale.
            slight_l2 = alphas[-1] / alphas[0] * full_fit.sizes[full_fit.terms].min() ** 2 / (1 - l1_ratio)
            alphas = np.geomspace(alphas[0], min(alphas[-1], 10 * slight_l2), GRID_SIZE)
    is_automatic = options.alpha is None and options.alpha_min_ratio is None
    paths = problem.map_folds(lambda fold: _path(LeastSquaresProblem(problem, fold), alphas, l1_ratio), problem.folds)
    params = [{"alpha": alpha, **shown} for alpha in alphas.tolist()]
    return Candidates(problem, paths, params, objective, complexity=-alphas, along="alpha", extends=is_automatic)


def _path(squares: LeastSquaresProblem, alphas: np.ndarray, l1_ratio: float) -> Path:
    problem, strengths = squares.problem, alphas * squares.fold.weight
    if l1_ratio == 0:
        return ridge_path(squares, strengths)
    # The solver is quickest in small steps down from the empty fit, so lead it to the first penalty.
    lead = _strongest_l1(squares) / max(l1_ratio, LEAST_RATIO_FOR_GRID) * 0.7 ** np.arange(1, 40)
    lead = lead[lead > strengths.max()]
    order = np.argsort(-strengths)
    falling, unit = np.r_[lead, strengths[order]], problem.penalty(squares.fold, l1_ratio).take(squares.terms)
    if not problem.wide:
        slopes = l1_path(squares.gram, squares.xy, unit, falling)[len(lead) :][np.argsort(order)]
        return Path(squares.coefficients(slopes), np.count_nonzero(slopes, axis=1))
    slopes = wide_l1_path(squares.wide_columns(), unit, falling)[len(lead) :]
    used = np.flatnonzero(slopes.any(axis=0))
    slopes = slopes[:, used][np.argsort(order)]
    coefficients = np.column_stack([np.full(len(slopes), squares.target_mean), slopes])[:, None]
    return Path(coefficients, np.count_nonzero(slopes, axis=1), positions=np.r_[0, squares.terms[used]])
