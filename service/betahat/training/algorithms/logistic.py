"""Logistic and softmax regression: minimise C * sum(log loss) + the penalty, or the loss alone."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from betahat.errors import Invalid
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates
from betahat.training.linear.grids import count_of
from betahat.training.linear.likelihood_fits import LikelihoodFits
from betahat.training.linear.likelihood_search import BY_C, UnpenalisedCandidates, l1_ratios, penalised_candidates
from betahat.training.linear.maximum_likelihood import (
    FALLBACK_C,
    MaximumLikelihood,
    separation,
    separation_warning,
)
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.options import LinearOptions, Ratios, Strengths, as_list
from betahat.training.traits import AlgorithmTraits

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


class LogisticAlgorithm(LinearAlgorithm[Logistic]):
    def traits(self, options: Logistic) -> AlgorithmTraits:
        traits = AlgorithmTraits(classifies="always", gives_probabilities=True)
        if _is_unpenalised(options):
            is_plain = options.penalty != "firth"
            traits = replace(traits, takes_limits=is_plain, absorbs_levels=is_plain)
            return replace(traits, drops_missing=True, ignores_basis=True, has_errors=True)
        ratios = l1_ratios(options.penalty, options.l1_ratio)
        traits = replace(
            traits,
            candidates=count_of(options.C) * len(ratios),
            needs_cross_products=False,
            absorbs_levels=max(ratios) == 0,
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
            cs = None if options.C is None else as_list(options.C)
            penalty = "l2" if options.penalty == "auto" else options.penalty
            return [_penalised(fits, penalty, ratio, cs) for ratio in l1_ratios(options.penalty, options.l1_ratio)]
        if problem.wide and len(full_fit.terms) >= full_fit.rows:
            return [_after_separation(options, fits, full_fit.terms[:0])]
        maximum = MaximumLikelihood(fits, full_fit.terms)
        solution = maximum.solution
        if solution.separates_class or (len(solution.separating) and options.penalty == "none"):
            return [_after_separation(options, fits, solution.separating)]
        return [UnpenalisedCandidates.of(maximum, {"penalty": "firth" if fits.firth else "none"})]


def _after_separation(options: Logistic, fits: LikelihoodFits, separating: np.ndarray) -> Candidates:
    problem = fits.problem
    if options.penalty == "none":
        raise Invalid("separation", f"{separation(problem, separating)} Use the `penalty` `auto` or `l2`.", "/penalty")
    by = options.select.by if options.select and options.select.by else "cv"
    can_tune = by == "holdout" or (by == "cv" and problem.partition.has_cv)
    cs = None if can_tune else [FALLBACK_C * problem.full_fit.rows / problem.full_fit.weight]
    return replace(_penalised(fits, "l2", 0.0, cs), warnings=[separation_warning(problem, separating)])


def _penalised(fits: LikelihoodFits, penalty: str, l1_ratio: float, given: list[float] | None) -> Candidates:
    return penalised_candidates(fits, BY_C, penalty, l1_ratio, given, f"C * sum(log loss) + {PENALTIES[penalty]}")
