"""Ordinary least squares: minimise RSS."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from betahat.solvers.active_set import solve_l1
from betahat.solvers.factor import SubsetSolver
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, FinalFit, Hat, Path, Report
from betahat.training.linear.inference import least_squares_report, least_squares_statistics, plain_report
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.linear.within_levels import least_squares_of
from betahat.training.options import LinearOptions
from betahat.training.traits import AlgorithmTraits


class Ols(LinearOptions):
    """Least squares with standard errors, tests and prediction intervals."""

    algorithm: Literal["ols"]


class OlsAlgorithm(LinearAlgorithm[Ols]):
    def traits(self, options: Ols) -> AlgorithmTraits:
        return AlgorithmTraits(
            drops_missing=True,
            ignores_scale=True,
            ignores_basis=True,
            has_errors=True,
            takes_limits=True,
            leaves_one_out=True,
            absorbs_levels=True,
        )

    def search(self, options: Ols, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        full_fit = least_squares_of(problem, problem.full_fit)

        def solve(number: int) -> Path:
            return _solve(least_squares_of(problem, problem.folds[number]) if number else full_fit)

        paths = problem.map_folds(solve, range(len(problem.folds)))
        return [OlsCandidates(problem, paths, [{}], "RSS", squares=full_fit)]


def _solve(squares: LeastSquaresProblem) -> Path:
    factored = squares.factored
    slopes = np.zeros((1, len(squares.terms)))
    slopes[0, factored.kept] = factored.solution()
    if squares.problem.rules.has_limits:
        slopes[0, factored.kept] = _within_limits(squares, factored.kept, slopes[0, factored.kept])
    hat = None
    if squares.problem.partition.leave_one_out:
        root = squares.fold.to_raw(squares.error_root(squares.terms[factored.kept], factored.inverse()))
        hat = Hat(root, np.ones((1, len(root))), squares.problem.rows.counted)
    return Path(squares.coefficients(slopes), np.array([len(squares.positions_of(factored.kept))]), hat)


def _within_limits(squares: LeastSquaresProblem, kept: np.ndarray, unbounded: np.ndarray) -> np.ndarray:
    bounds = squares.problem.penalty(squares.fold, 0.0).scaled(0).take(squares.terms[kept])
    if np.array_equal(bounds.clip(unbounded), unbounded):
        return unbounded
    return solve_l1(SubsetSolver(squares.gram_of(kept)), squares.xy[kept], bounds, unbounded)


@dataclass(frozen=True, kw_only=True)
class OlsCandidates(Candidates):
    squares: LeastSquaresProblem

    def finish(self, chosen: list[int]) -> FinalFit:
        every = np.arange(len(self.squares.terms))
        return LeastSquaresFit(self, chosen[0], self.coefficients_at(chosen), self.squares, every)


@dataclass(frozen=True)
class LeastSquaresFit(FinalFit):
    """The unpenalised fit of a `subset` of the full fit's terms."""

    squares: LeastSquaresProblem
    subset: np.ndarray

    def report(self) -> Report:
        is_whole = len(self.subset) == len(self.squares.terms)
        factored = self.squares.factored if is_whole else self.squares.factor_of(self.subset)
        listed, kept = map(self.squares.positions_of, (self.subset, self.subset[factored.kept]))
        slopes, bounds = self.full_fit[0, kept], self.problem.penalty(self.problem.full_fit, 0.0).take(kept)
        if bounds.is_inside(slopes).all():
            return least_squares_report(self.squares, self.subset, factored, self.full_fit)
        # The usual tests do not hold for an estimate at its limit.
        beyond_least = factored.upper[:, factored.kept] @ slopes - factored.upper[:, -1]
        statistics = least_squares_statistics(self.squares, len(kept), factored.rss + beyond_least @ beyond_least)
        return replace(plain_report(self.problem, listed, kept), statistics=statistics)
