"""Generalised linear models: minimise deviance / (2 n) + alpha * the penalty, or the deviance alone."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator

from betahat.errors import Invalid
from betahat.families import FamilyName
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates
from betahat.training.linear.grids import count_of
from betahat.training.linear.likelihood_fits import LikelihoodFits
from betahat.training.linear.likelihood_search import BY_ALPHA, UnpenalisedCandidates, l1_ratios, penalised_candidates
from betahat.training.linear.maximum_likelihood import MaximumLikelihood, separation
from betahat.training.linear.selection import Rule
from betahat.training.linear.theta import with_theta
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.options import FamilyOptions, LinearOptions, Ratios, Strengths, as_list
from betahat.training.traits import AlgorithmTraits

PENALTIES = {"l2": "|w|^2 / 2", "l1": "|w|_1", "elasticnet": "(l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)"}


class Glm(FamilyOptions, LinearOptions):
    """Counts, amounts and proportions, with the statistics of R's `glm`."""

    algorithm: Literal["glm"]
    family: FamilyName
    """How the target varies around its mean."""
    penalty: Literal["none", "l2", "l1", "elasticnet"] = "none"
    alpha: Strengths | None = None
    """The strength of the penalty, as in glmnet. A list is tuned; so by default is a grid."""
    l1_ratio: Ratios | None = None
    """For `elasticnet`: 0.5 by default. A list is tuned."""

    @model_validator(mode="after")
    def _options_fit_the_penalty(self) -> Self:
        if self.penalty == "none" and self.alpha is not None:
            raise ValueError("`alpha` is the strength of a penalty, so give a `penalty`: `l2`, `l1` or `elasticnet`")
        if self.l1_ratio is not None and self.penalty != "elasticnet":
            raise ValueError("`l1_ratio` goes with the `penalty` `elasticnet`")
        return self


class GlmAlgorithm(LinearAlgorithm[Glm]):
    def traits(self, options: Glm) -> AlgorithmTraits:
        traits = AlgorithmTraits(
            classifies="zero or one", gives_probabilities=True, takes_limits=True, absorbs_levels=True
        )
        if options.penalty == "none":
            return replace(traits, drops_missing=True, ignores_scale=True, ignores_basis=True, has_errors=True)
        ratios = l1_ratios(options.penalty, options.l1_ratio)
        return replace(
            traits,
            candidates=count_of(options.alpha) * len(ratios),
            needs_cross_products=options.family == "negative_binomial",
            penalty_factors="scale",
            absorbs_levels=max(ratios) == 0,
            selects_by=traits.selects_by if min(ratios) > 0 else ("cv", "holdout"),
        )

    def check_problem(self, options: Glm, problem: TrainingProblem, rule: Rule) -> None:
        fold = problem.full_fit
        if options.penalty == "none" and problem.wide and len(fold.terms) >= fold.rows:
            raise Invalid("separation", f"{separation(problem, fold.terms[:0])} Give a `penalty`.", "/penalty")

    def search(self, options: Glm, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        terms = problem.full_fit.terms
        fits = LikelihoodFits(with_theta(problem, terms))
        if options.penalty == "none":
            return [UnpenalisedCandidates.of(MaximumLikelihood(fits, terms), {"penalty": "none"})]
        alphas = None if options.alpha is None else as_list(options.alpha)
        objective = f"deviance / (2 n) + alpha * {PENALTIES[options.penalty]}"
        return [
            penalised_candidates(fits, BY_ALPHA, options.penalty, ratio, alphas, objective)
            for ratio in l1_ratios(options.penalty, options.l1_ratio)
        ]
