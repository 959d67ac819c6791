"""Ordinary least squares: minimise RSS."""

from typing import Literal

import numpy as np

from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Path, Report
from betahat.training.linear.inference import least_squares_hat, least_squares_report
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearOptions
from betahat.training.plan import AlgorithmTraits


class Unpenalised(LinearOptions):
    @property
    def traits(self) -> AlgorithmTraits:
        return AlgorithmTraits(drops_gaps=True, keeps_constants=not self.intercept)

    @property
    def scales_terms(self) -> bool:
        return True


class Ols(Unpenalised):
    """Least squares with standard errors, tests and prediction intervals."""

    algorithm: Literal["ols"]

    @property
    def leaves_one_out(self) -> bool:
        return True

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        systems = [LeastSquaresProblem(problem, fold) for fold in problem.folds]

        def report(_: int, coefficients: np.ndarray) -> Report:
            whole = systems[0]
            return least_squares_report(whole, np.arange(len(whole.terms)), whole.factored, coefficients)

        return [Candidates(problem, problem.each(_solve, systems), [{}], report)]


def _solve(system: LeastSquaresProblem) -> Path:
    factored = system.factored
    weights = np.zeros((1, len(system.terms)))
    weights[0, factored.kept] = factored.solution()
    hat = least_squares_hat(system, factored) if system.problem.partition.leave_one_out else None
    return Path(system.coefficients(weights), np.array([len(factored.kept)]), hat)
