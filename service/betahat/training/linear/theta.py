"""The negative binomial's theta, by turns with the coefficients, as R's `glm.nb` finds it."""

import numpy as np

from betahat.families import NegativeBinomial
from betahat.families.negative_binomial import best_theta
from betahat.families.tweedie import safe_exp
from betahat.training.design.chunks import Chunk
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.likelihood_fits import LikelihoodFits
from betahat.training.linear.maximum_likelihood import MaximumLikelihood

MOST_TURNS = 50


def _means(chunk: Chunk, coefficients: np.ndarray) -> list[np.ndarray]:
    return [safe_exp(chunk.linear_predictors(coefficients)[0])]


def with_theta(problem: TrainingProblem, terms: np.ndarray) -> TrainingProblem:
    """The problem with the theta that suits the unpenalised fit of these terms. Other families have none to find.

    All folds share it. With nearly as many terms as rows, it is that of the fit with no terms.
    """
    if not isinstance(family := problem.family, NegativeBinomial):
        return problem
    rows, trains = problem.rows, problem.partition.trains
    weights = None if rows.fit_weights is None else rows.fit_weights[trains]
    terms = terms if 2 * len(terms) < problem.full_fit.rows and not problem.wide else terms[:0]
    for _ in range(MOST_TURNS):
        objective, point, *_ = MaximumLikelihood(LikelihoodFits(problem), terms).solution
        means = np.concatenate(problem.passes.run(_means, objective.to_raw(point.w)))
        earlier, family = family, NegativeBinomial(best_theta(rows.actual[trains], means[trains], weights))
        problem = problem.with_family(family)
        if abs(family.theta / earlier.theta - 1) < 1e-8:
            break
    return problem
