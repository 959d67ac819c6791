"""Logistic and softmax regression: minimise C * sum(log loss) + the penalty, or the loss alone."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from betahat.errors import Invalid, Notice
from betahat.training.algorithms.lasso import l1_grid
from betahat.training.algorithms.ridge import count_of
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, FinalFit, Path
from betahat.training.linear.likelihood_fits import LikelihoodFits, PenalisedFits, WidePath
from betahat.training.linear.maximum_likelihood import (
    FALLBACK_C,
    MaximumLikelihood,
    MaximumLikelihoodFit,
    separation,
    separation_warning,
)
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.options import LinearOptions, Ratios, Strengths, as_list
from betahat.training.traits import AlgorithmTraits

L2_GRID_SIZE = 20
# Up to this many values of C, each is fitted exactly rather than only the chosen one.
FEW_CANDIDATES = 5
PENALTIES = {
    "l2": "|w|^2 / 2",
    "l1": "|w|_1",
    "elasticnet": "l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2",
}


class Logistic(LinearOptions):
    """Class probabilities, for two classes or more."""

    algorithm: Literal["logistic"]
    penalty: Literal["auto", "none", "firth", "l2", "l1", "elasticnet"] = "auto"
    """`auto` is maximum likelihood, or tuned `l2` if a whole class is separated. With `C` it is `l2`.

    `firth` is Firth's correction, for two classes and small or separated samples.
    """
    C: Strengths | None = None
    """The inverse of the penalty, as in scikit-learn. A list is tuned; so by default is a grid."""
    l1_ratio: Ratios | None = None
    """For `elasticnet`: 0.5 by default. A list is tuned."""

    @model_validator(mode="after")
    def _options_fit_the_penalty(self) -> Self:
        if self.penalty in ("none", "firth") and self.C is not None:
            raise ValueError(f"`C` is the strength of a penalty, so it does not go with the `penalty` `{self.penalty}`")
        if self.l1_ratio is not None and self.penalty != "elasticnet":
            raise ValueError("`l1_ratio` goes with the `penalty` `elasticnet`")
        return self


def _is_unpenalised(options: Logistic) -> bool:
    return options.penalty in ("auto", "none", "firth") and options.C is None


def _l1_ratios(options: Logistic) -> list[float]:
    if options.penalty == "elasticnet":
        return as_list(0.5 if options.l1_ratio is None else options.l1_ratio)
    return [1.0 if options.penalty == "l1" else 0.0]


class LogisticAlgorithm(LinearAlgorithm[Logistic]):
    def traits(self, options: Logistic) -> AlgorithmTraits:
        traits = AlgorithmTraits(classifies="always", gives_probabilities=True)
        if _is_unpenalised(options):
            return replace(
                traits, drops_missing=True, ignores_basis=True, has_errors=True, takes_limits=options.penalty != "firth"
            )
        ratios = _l1_ratios(options)
        traits = replace(
            traits,
            candidates=count_of(options.C) * len(ratios),
            needs_cross_products=False,
            takes_limits=True,
            penalty_factors="scale",
        )
        # AIC and BIC count coefficients, which says nothing of how far an L2 penalty has shrunk them.
        return traits if min(ratios) > 0 else replace(traits, selects_by=("cv", "holdout"))

    def check_problem(self, options: Logistic, problem: TrainingProblem, rule: Rule) -> None:
        if options.penalty == "firth" and (problem.family.outputs > 1 or problem.wide):
            detail = "Firth's correction needs two classes, and more rows than terms. Use the `penalty` `auto` or `l2`."
            raise Invalid("invalid_option", detail, "/penalty")

    def pinned(self, options: Logistic, params: dict[str, Any]) -> Logistic:
        if params["penalty"] != "none":
            return super().pinned(options, params)
        # A resample may be separable where the whole is not. With nothing to tune on, it gets the fallback.
        return options.model_copy(update={"penalty": "auto", "cv": None, "select": None})

    def search(self, options: Logistic, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        fits, full_fit = LikelihoodFits(problem, firth=options.penalty == "firth"), problem.full_fit
        if not _is_unpenalised(options):
            cs = None if options.C is None else np.array(as_list(options.C))
            penalty = "l2" if options.penalty == "auto" else options.penalty
            return [_penalised(fits, penalty, ratio, cs, []) for ratio in _l1_ratios(options)]
        if problem.wide and len(full_fit.terms) >= full_fit.rows:
            return [_after_separation(options, fits, full_fit.terms[:0])]
        maximum = MaximumLikelihood(fits, full_fit.terms)
        solution = maximum.solution
        if solution.separates_class or (len(solution.separating) and options.penalty == "none"):
            return [_after_separation(options, fits, solution.separating)]
        finals = maximum.on_every_fold([fold.terms for fold in problem.cv_folds])
        paths = [Path(final[None], np.array([np.count_nonzero(final[:, 1:])])) for final in finals]
        params = {"penalty": "firth" if fits.firth else "none"}
        return [UnpenalisedCandidates(problem, paths, [params], problem.family.loss_name, maximum=maximum)]


def _after_separation(options: Logistic, fits: LikelihoodFits, separating: np.ndarray) -> Candidates:
    problem = fits.problem
    if options.penalty == "none":
        raise Invalid("separation", f"{separation(problem, separating)} Use the `penalty` `auto` or `l2`.", "/penalty")
    by = options.select.by if options.select and options.select.by else "cv"
    can_tune = by == "holdout" or (by == "cv" and problem.partition.has_cv)
    cs = None if can_tune else np.array([FALLBACK_C * problem.full_fit.rows / problem.full_fit.weight])
    return _penalised(fits, "l2", 0.0, cs, [separation_warning(problem, separating)])


@dataclass(frozen=True, kw_only=True)
class UnpenalisedCandidates(Candidates):
    maximum: MaximumLikelihood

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


def _penalised(
    fits: LikelihoodFits, penalty: str, l1_ratio: float, given: np.ndarray | None, warnings: list[Notice]
) -> Candidates:
    problem = fits.problem
    cs = _grid(fits, l1_ratio) if given is None else given
    # scikit-learn weighs the summed loss by C; here the loss is a mean.
    wanted = [
        PenalisedFits(fold, fold.terms, problem.penalty(fold, l1_ratio), 1 / (cs * fold.weight))
        for fold in problem.folds
    ]
    order = np.argsort(cs)
    falling = [fit._replace(strengths=fit.strengths[order]) for fit in wanted]
    exact = problem.wide or len(cs) <= FEW_CANDIDATES
    if problem.wide:
        solved = problem.map_folds(lambda fit: WidePath(fits, fit).coefficients(), falling)
    else:
        solved = fits.paths(falling, exact)
    in_order = [coefficients[np.argsort(order)] for coefficients in solved]
    paths = [Path(coefficients, np.count_nonzero(coefficients[..., 1:], axis=(1, 2))) for coefficients in in_order]
    shown = {"l1_ratio": l1_ratio} if penalty == "elasticnet" else {}
    return PenalisedCandidates(
        problem,
        paths,
        params=[{"penalty": penalty, "C": c, **shown} for c in cs.tolist()],
        objective=f"C * sum(log loss) + {PENALTIES[penalty]}",
        complexity=cs,
        along="C",
        extends=given is None,
        warnings=warnings,
        fits=fits,
        wanted=wanted,
        exact=exact,
    )


def _grid(fits: LikelihoodFits, l1_ratio: float) -> np.ndarray:
    fold = fits.problem.full_fit
    if l1_ratio:
        return 1 / (fold.weight * l1_grid(fits.strongest_l1(), l1_ratio, fold, None))
    squares = fold.sizes[fold.terms] ** 2 if len(fold.terms) else np.ones(1)
    return 1 / (fold.weight * np.geomspace(10 * squares.sum(), 0.01 * squares.min() / fold.rows, L2_GRID_SIZE))
