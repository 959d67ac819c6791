"""Ridge regression: minimise RSS + alpha * |w|^2."""

from typing import Literal

import numpy as np

from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Hat, Path, Report
from betahat.training.linear.inference import error_root
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import GRID_SIZE, LinearOptions, Strengths, as_list


class Penalised(LinearOptions):
    alpha: Strengths | None = None
    """The penalty, on scikit-learn's scale for this algorithm. A list is tuned; so by default is a grid of 100."""

    @property
    def tunes(self) -> bool:
        return self.alpha is None or len(as_list(self.alpha)) > 1


class Ridge(Penalised):
    """Least squares with every coefficient shrunk: RSS + alpha * |w|^2."""

    algorithm: Literal["ridge"]

    @property
    def leaves_one_out(self) -> bool:
        return True

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        alphas = ridge_grid(problem.folds[0]) if self.alpha is None else np.array(as_list(self.alpha))
        paths = problem.each(lambda fold: ridge_path(LeastSquaresProblem(problem, fold), alphas), problem.folds)

        def report(index: int, _: np.ndarray) -> Report:
            return Report("RSS + alpha * |w|^2", statistics={"df_model": paths[0].df[index]})

        params = [{"alpha": alpha} for alpha in alphas.tolist()]
        return [Candidates(problem, paths, params, report, complexity=-alphas, along="alpha")]


def ridge_grid(fold: Fold) -> np.ndarray:
    """From a penalty that leaves almost nothing of any fit, down to one that barely touches the smallest term."""
    squares = fold.weight * fold.sizes[fold.terms] ** 2 if len(fold.terms) else np.ones(1)
    return np.geomspace(100 * squares.sum(), squares.min() * min(1e-6, 0.01 / fold.rows), GRID_SIZE)


def ridge_path(system: LeastSquaresProblem, alphas: np.ndarray) -> Path:
    values, vectors, xy = system.spectrum(alphas.min())
    shrinkage = 1 / (values + alphas[:, None])
    hat = None
    if system.problem.partition.leave_one_out:
        root = system.fold.to_raw(error_root(system, system.terms, vectors))
        hat = Hat(root, np.hstack([np.ones((len(alphas), len(root) - len(values))), shrinkage]))
    return Path(system.coefficients((shrinkage * xy) @ vectors.T), shrinkage @ values, hat)
