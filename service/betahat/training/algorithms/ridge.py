"""Ridge regression: minimise RSS + alpha * |w|^2."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from betahat.solvers.active_set import l1_path
from betahat.solvers.bordered import ridge_solutions
from betahat.solvers.spectrum import weighted_spectrum
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, FinalFit, Hat, Path, Report
from betahat.training.linear.grids import count_of, ridge_grid
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.linear.within_levels import WithinLevels, least_squares_of
from betahat.training.options import LinearOptions, Strengths, as_list
from betahat.training.traits import AlgorithmTraits


class Penalised(LinearOptions):
    alpha: Strengths | None = None
    """The penalty, on scikit-learn's scale for this algorithm. A list is tuned; so by default is a grid of 100."""


class Ridge(Penalised):
    """Least squares with every coefficient shrunk: RSS + alpha * |w|^2."""

    algorithm: Literal["ridge"]


class RidgeAlgorithm(LinearAlgorithm[Ridge]):
    def traits(self, options: Ridge) -> AlgorithmTraits:
        return AlgorithmTraits(
            takes_limits=True,
            penalty_factors="scale",
            leaves_one_out=True,
            absorbs_levels=True,
            candidates=count_of(options.alpha),
        )

    def search(self, options: Ridge, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        alphas = ridge_grid(problem.full_fit) if options.alpha is None else np.array(as_list(options.alpha))
        paths = problem.map_folds(lambda fold: ridge_path(least_squares_of(problem, fold), alphas), problem.folds)
        params = [{"alpha": alpha} for alpha in alphas.tolist()]
        return [
            RidgeCandidates(
                problem,
                paths,
                params,
                "RSS + alpha * |w|^2",
                complexity=-alphas,
                along="alpha",
                extends=options.alpha is None,
            )
        ]


def ridge_path(squares: LeastSquaresProblem, alphas: np.ndarray) -> Path:
    if isinstance(squares, WithinLevels):
        return _path_within_levels(squares, alphas)
    problem, fold = squares.problem, squares.fold
    unit = problem.penalty(fold, 0.0).take(squares.terms)
    if problem.rules.has_factors and len(squares.terms):
        spectrum = weighted_spectrum(squares.gram, squares.xy, unit.l2)
    else:
        spectrum = squares.spectrum(alphas.min())
    slopes = spectrum.ridge(alphas)
    if unit.bounds.exist:
        order = np.argsort(-alphas)
        slopes[order] = l1_path(squares.gram, squares.xy, unit, alphas[order])
    hat = None
    if problem.partition.leave_one_out:
        root = fold.to_raw(squares.error_root(squares.terms, spectrum.vectors))
        hat = Hat(
            root, np.hstack([np.ones((len(alphas), fold.intercepts)), spectrum.shrinkage(alphas)]), problem.rows.counted
        )
    return Path(squares.coefficients(slopes), spectrum.degrees_of_freedom(alphas), hat)


def _path_within_levels(squares: WithinLevels, alphas: np.ndarray) -> Path:
    factors = squares.problem.rules.penalty_factors
    solutions, traces = ridge_solutions(squares.cross, squares.right, factors[squares.free], alphas)
    coefficients = squares.problem.design.placed(solutions, squares.free)[:, None]
    coefficients[:, 0, 0] += squares.target_mean
    return Path(coefficients, traces - squares.fold.intercepts)


class RidgeCandidates(Candidates):
    def finish(self, chosen: list[int]) -> FinalFit:
        return RidgeFit(self, chosen[0], self.coefficients_at(chosen))


@dataclass(frozen=True)
class RidgeFit(FinalFit):
    def report(self) -> Report:
        return replace(super().report(), statistics={"df_model": self.candidates.full_path.df[self.index]})
