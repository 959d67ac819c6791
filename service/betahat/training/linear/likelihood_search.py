"""The candidates of any family but least squares: its maximum likelihood, or a path of penalties."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from betahat.training.design.fold import Fold
from betahat.training.linear.candidates import Candidates, FinalFit, Path
from betahat.training.linear.grids import l1_grid
from betahat.training.linear.likelihood_fits import LikelihoodFits, PenalisedFits, WidePath
from betahat.training.linear.maximum_likelihood import MaximumLikelihood, MaximumLikelihoodFit
from betahat.training.options import as_list

L2_GRID_SIZE = 20
# Up to this many penalties, each is fitted exactly rather than only the chosen one.
FEW_CANDIDATES = 5


class PenaltyScale(NamedTuple):
    """How a request states a penalty."""

    parameter: str
    # Between its values and a fold's strengths, which weigh the penalty against the mean loss. It works both ways.
    convert: Callable[[np.ndarray, Fold], np.ndarray]


# scikit-learn weighs the summed loss by C.
BY_C = PenaltyScale("C", lambda values, fold: 1 / (values * fold.weight))
BY_ALPHA = PenaltyScale("alpha", lambda values, fold: values)


@dataclass(frozen=True, kw_only=True)
class UnpenalisedCandidates(Candidates):
    maximum: MaximumLikelihood

    @classmethod
    def of(cls, maximum: MaximumLikelihood, params: dict[str, Any]) -> Candidates:
        problem = maximum.problem
        finals = maximum.on_every_fold([fold.terms for fold in problem.cv_folds])
        paths = [Path(final[None], np.array([np.count_nonzero(final[:, 1:])])) for final in finals]
        return cls(problem, paths, [params], problem.family.loss_name, maximum=maximum)

    def finish(self, chosen: list[int]) -> FinalFit:
        return MaximumLikelihoodFit(self, chosen[0], self.coefficients_at(chosen), self.maximum)


@dataclass(frozen=True, kw_only=True)
class PenalisedCandidates(Candidates):
    fits: LikelihoodFits
    # For each fold, with the strengths in the candidates' order.
    wanted: list[PenalisedFits]
    exact: bool

    def finish(self, chosen: list[int]) -> FinalFit:
        coefficients = self.coefficients_at(chosen)
        if not self.exact:
            at_chosen = [fit._replace(strengths=fit.strengths[[i]]) for fit, i in zip(self.wanted, chosen, strict=True)]
            coefficients = self.fits.polish(at_chosen, coefficients)
        return FinalFit(self, chosen[0], coefficients)


def l1_ratios(penalty: str, given: float | list[float] | None) -> list[float]:
    if penalty == "elasticnet":
        return as_list(0.5 if given is None else given)
    return [1.0 if penalty == "l1" else 0.0]


def penalised_candidates(
    fits: LikelihoodFits, scale: PenaltyScale, penalty: str, l1_ratio: float, given: list[float] | None, objective: str
) -> Candidates:
    """Fits at the `given` values of the scale's parameter, or on an automatic grid."""
    problem = fits.problem
    values = scale.convert(_grid(fits, l1_ratio), problem.full_fit) if given is None else np.array(given)
    wanted = [
        PenalisedFits(fold, fold.terms, problem.penalty(fold, l1_ratio), scale.convert(values, fold))
        for fold in problem.folds
    ]
    order = np.argsort(-wanted[0].strengths)
    falling = [fit._replace(strengths=fit.strengths[order]) for fit in wanted]
    exact = problem.wide or len(values) <= FEW_CANDIDATES
    if problem.wide:
        solved = problem.map_folds(lambda fit: WidePath(fits, fit).coefficients(), falling)
    else:
        solved = fits.paths(falling, exact)
    in_order = [coefficients[np.argsort(order)] for coefficients in solved]
    shown = {"l1_ratio": l1_ratio} if penalty == "elasticnet" else {}
    return PenalisedCandidates(
        problem,
        paths=[Path(coefficients, np.count_nonzero(coefficients[..., 1:], axis=(1, 2))) for coefficients in in_order],
        params=[{"penalty": penalty, scale.parameter: value, **shown} for value in values.tolist()],
        objective=objective,
        complexity=1 / wanted[0].strengths,
        along=scale.parameter,
        extends=given is None,
        fits=fits,
        wanted=wanted,
        exact=exact,
    )


def _grid(fits: LikelihoodFits, l1_ratio: float) -> np.ndarray:
    """Falling strengths."""
    fold = fits.problem.full_fit
    if l1_ratio:
        return l1_grid(fits.strongest_l1(), l1_ratio, fold, None)
    squares = fits.likelihood.scale * (fold.sizes[fold.terms] ** 2 if len(fold.terms) else np.ones(1))
    return np.geomspace(10 * squares.sum(), 0.01 * squares.min() / fold.rows, L2_GRID_SIZE)
