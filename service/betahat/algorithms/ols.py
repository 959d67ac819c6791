"""Ordinary least squares: minimise RSS."""

from typing import Literal

import numpy as np

from betahat.algorithms.linear.algorithm import LinearOptions
from betahat.algorithms.linear.inference import least_squares_hat, least_squares_report
from betahat.algorithms.linear.search import Path, Report, Search
from betahat.algorithms.linear.selection import Rule
from betahat.algorithms.solvers.system import System
from betahat.features.plan import Habits
from betahat.features.study import Study


class Unpenalised(LinearOptions):
    @property
    def habits(self) -> Habits:
        return Habits(drops_gaps=True, keeps_constants=not self.intercept)

    @property
    def scales_terms(self) -> bool:
        return True


class Ols(Unpenalised):
    """Least squares with standard errors, tests and prediction intervals."""

    algorithm: Literal["ols"]

    @property
    def leaves_one_out(self) -> bool:
        return True

    def searches(self, study: Study, rule: Rule) -> list[Search]:
        systems = [System(study, fold) for fold in study.folds]

        def report(_: int, coefficients: np.ndarray) -> Report:
            whole = systems[0]
            return least_squares_report(whole, np.arange(len(whole.terms)), whole.factored, coefficients)

        return [Search(study, study.each(_solve, systems), [{}], report)]


def _solve(system: System) -> Path:
    factored = system.factored
    weights = np.zeros((1, len(system.terms)))
    weights[0, factored.kept] = factored.solution()
    hat = least_squares_hat(system, factored) if system.study.partition.leave_one_out else None
    return Path(system.coefficients(weights), np.array([len(factored.kept)]), hat)
