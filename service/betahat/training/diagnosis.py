"""Warnings about columns, from a problem's moments."""

import numpy as np

from betahat.errors import Notice, listing
from betahat.models.terms import Factor
from betahat.training.design.problem import TrainingProblem
from betahat.training.plan import constant_warning

# A single column that explains this share of the target's variance is rarely an honest predictor.
LEAK = 0.998


def column_warnings(problem: TrainingProblem) -> list[Notice]:
    design, fold = problem.design, problem.full_fit
    in_use = {factor.variable for position in fold.terms.tolist() for factor in design.terms[position]}
    constants = [variable.name for index, variable in enumerate(design.variables) if index not in in_use]
    warnings = [constant_warning(constants)] if constants else []
    if len(in_use) > 1 and (leaks := _leaks(problem)):
        message = f"{listing(leaks)} alone gives the target almost exactly. If it is made from the target, "
        message += "or known only afterwards, `exclude` it."
        warnings.append(Notice(code="leak", message=message, columns=leaks))
    return warnings


def _leaks(problem: TrainingProblem) -> list[str]:
    design, fold = problem.design, problem.full_fit
    moments = fold.moments
    mean = moments.with_target[0] / fold.weight
    total = moments.target_squares - fold.weight * mean**2
    if total <= 0 or fold.rows < 4:
        return []
    covariation = moments.with_target - mean * moments.sums
    spreads = np.where(fold.spreads > 0, fold.spreads, np.inf)
    explained = (fold.imputation.mixed(covariation) / spreads) ** 2 / fold.weight
    strong = [design.terms[p] for p in np.flatnonzero(explained[: len(design.terms)] > LEAK * total).tolist()]
    suspects = {term[0].variable for term in strong if len(term) == 1 and term[0].power == 1}
    for index in design.layout.categories:
        span = design.spans[(Factor(index),)]
        weights = moments.sums[span]
        seen = weights > 0
        # With a level for nearly every row, any target is explained.
        if 2 * seen.sum() <= fold.rows and (covariation[span][seen] ** 2 / weights[seen]).sum() > LEAK * total:
            suspects.add(index)
    return [design.variables[index].name for index in sorted(suspects)]
