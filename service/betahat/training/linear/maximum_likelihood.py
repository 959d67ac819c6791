"""Unpenalised fits by Newton's method, and what stands in where no maximum exists."""

from dataclasses import dataclass

import numpy as np

from betahat.errors import Notice, listing
from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import FinalFit, Report
from betahat.training.linear.inference import likelihood_report
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood_fits import LikelihoodFits, PenalisedFits

# Where maximum likelihood fails and nothing can be tuned, as in one fold, L2 with this C stands in.
FALLBACK_C = 1.0
L2_OBJECTIVE = "C * sum(log loss) + |w|^2 / 2"


def separation(problem: TrainingProblem, positions: np.ndarray) -> str:
    if not len(positions):
        return "With more terms than rows, no maximum-likelihood fit exists."
    return (
        f"No maximum-likelihood fit was found. Chiefly {listing(problem.design.names(positions))} tells some rows' "
        "classes apart perfectly, unless it has an outlier billions of times its usual spread."
    )


def separation_warning(problem: TrainingProblem, positions: np.ndarray) -> Notice:
    message = f"{separation(problem, positions)} This fit has an L2 penalty, and so no p-values."
    return Notice(code="separation", message=message, columns=problem.design.columns_behind(positions))


class MaximumLikelihood:
    """The unpenalised fit of the terms at `listed` to all training rows."""

    def __init__(self, fits: LikelihoodFits, listed: np.ndarray) -> None:
        self.fits, self.problem, self.listed = fits, fits.problem, listed
        fold = self.problem.full_fit
        [(self.objective, self.maximum)] = fits.maxima([fold], [self._independent(fold, listed)])

    @property
    def exists(self) -> bool:
        return self.maximum.escape is None

    def separating(self) -> np.ndarray:
        """The positions of the few terms that grow fastest where no maximum exists."""
        assert self.maximum.escape is not None
        escape = abs(self.objective.coefficients(self.maximum.escape)).max(axis=0)[1:]
        strongest = np.argsort(-escape, kind="stable")[:8]
        return strongest[escape[strongest] > 0.3 * escape.max(initial=0)] + 1

    def _independent(self, fold: Fold, positions: np.ndarray) -> np.ndarray:
        squares = LeastSquaresProblem(self.problem, fold)
        return squares.terms[squares.independent(np.searchsorted(squares.terms, positions))]

    def on_every_fold(self, cv_terms: list[np.ndarray]) -> list[np.ndarray]:
        """Its coefficients, then each fold's on that fold's own terms. Separable ones get a penalty."""
        problem, terms = self.problem, [self.listed, *cv_terms]
        maxima = [(self.objective, self.maximum)]
        if cv_terms and self.exists:
            maxima += self.fits.maxima(problem.cv_folds, list(map(self._independent, problem.cv_folds, cv_terms)))
        found = {n: objective.coefficients(m.point.w) for n, (objective, m) in enumerate(maxima) if m.escape is None}
        if failed := [(number, fold) for number, fold in enumerate(problem.folds) if number not in found]:
            penalised = [
                PenalisedFits(fold, terms[number], problem.penalty(fold, 0.0), np.array([1 / FALLBACK_C / fold.weight]))
                for number, fold in failed
            ]
            paths = self.fits.paths(penalised, exact=True)
            found |= {number: path[0] for (number, _), path in zip(failed, paths, strict=True)}
        return [found[number] for number in range(len(terms))]

    def report(self) -> Report:
        if self.exists:
            return likelihood_report(self.problem, self.objective, self.maximum.point, self.listed)
        warning = separation_warning(self.problem, self.separating())
        return Report(L2_OBJECTIVE, self.listed, params={"penalty": "l2", "C": FALLBACK_C}, warnings=[warning])


@dataclass(frozen=True)
class MaximumLikelihoodFit(FinalFit):
    maximum: MaximumLikelihood

    def report(self) -> Report:
        return self.maximum.report()
