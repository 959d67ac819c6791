"""Warnings about columns, from a problem's moments."""

import numpy as np

from betahat.errors import Notice, listing
from betahat.models.terms import Factor
from betahat.training.design.problem import TrainingProblem
from betahat.training.planning.features import constant_warning

# A single column that explains this share of the target's variance is rarely an honest predictor.
LEAK = 0.99
# Nor is one with this AUC. It is first tried on a few rows of each class, and then on more.
LEAKING_AUC, ROWS_A_CLASS = 0.985, (48, 2000)
FEWEST_ROWS_FOR_AUC = 10


def column_warnings(problem: TrainingProblem) -> list[Notice]:
    design, fold = problem.design, problem.full_fit
    in_use = {factor.variable for factor in design.terms.factors_at(fold.terms)}
    offered = {factor.variable for group in design.groups for factor in group}
    constants = [design.variables[index].name for index in sorted(offered - in_use)]
    warnings = [constant_warning(constants)] if constants else []
    if len(in_use) > 1 and (leaks := [design.variables[index].name for index in sorted(_leaks(problem) & offered)]):
        message = f"{listing(leaks)} alone gives the target almost exactly. If it is made from the target, "
        message += "or known only afterwards, `exclude` it."
        warnings.append(Notice(code="leak", message=message, columns=leaks))
    return warnings


def _leaks(problem: TrainingProblem) -> set[int]:
    design, fold = problem.design, problem.full_fit
    moments = fold.moments
    mean = moments.with_target[0] / fold.weight
    total = moments.target_squares - fold.weight * mean**2
    if total <= 0 or fold.rows < 4:
        return set()
    covariation = moments.with_target - mean * moments.sums
    spreads = np.where(fold.spreads > 0, fold.spreads, np.inf)
    explained = (fold.imputation.mixed(covariation) / spreads) ** 2 / fold.weight
    strong = [design.terms[p] for p in np.flatnonzero(explained[: len(design.terms)] > LEAK * total).tolist()]
    suspects = {term[0].variable for term in strong if len(term) == 1 and term[0].power == 1}
    for index in design.layout.categories:
        span = design.positions([(Factor(index),)])
        weights = moments.sums[span]
        seen = weights > 0
        # With a level for nearly every row, any target is explained.
        if 2 * seen.sum() <= fold.rows and (covariation[span][seen] ** 2 / weights[seen]).sum() > LEAK * total:
            suspects.add(index)
    if problem.rows.classes == 2:
        suspects.update(_ranking_alone(problem))
    return suspects


def _ranking_alone(problem: TrainingProblem) -> list[int]:
    """The variables that alone put one class above the other. A level's score is its share of the positive class."""
    rows, layout, fold = problem.rows, problem.design.layout, problem.full_fit
    by_class = [np.flatnonzero(rows.partition.trains & (rows.actual == label)) for label in (0, 1)]
    if min(map(len, by_class)) < FEWEST_ROWS_FOR_AUC:
        return []
    suspects = np.array([*layout.numbers, *layout.categories])
    remaining = np.arange(len(suspects))
    for most, margin in zip(ROWS_A_CLASS, (0.05, 0.0), strict=True):
        sides = [members[:: -(-len(members) // most)] for members in by_class]
        chosen = np.sort(np.concatenate(sides))
        numbers, codes = rows.values(chosen)
        scores = np.vstack([np.nan_to_num(numbers, nan=np.inf), codes])
        for row, index in enumerate(layout.categories, len(numbers)):
            span = problem.design.positions([(Factor(index),)])
            weights = fold.moments.sums[span]
            # With a level for every few rows, any target is explained.
            has_few_levels = FEWEST_ROWS_FOR_AUC * np.count_nonzero(weights) <= fold.rows
            rates = fold.moments.with_target[span] / np.where(weights > 0, weights, np.inf)
            scores[row] = rates[codes[row - len(numbers)]] if has_few_levels else 0
        is_positive = rows.actual[chosen] == 1
        remaining = remaining[abs(_areas(scores[remaining], is_positive) - 0.5) > LEAKING_AUC - margin - 0.5]
        if not len(remaining):
            break
    return suspects[remaining].tolist()


def _areas(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """The AUC of each row of scores. Ties, sorted one way and then the other, count half."""
    positives, negatives = is_positive.sum(), (~is_positive).sum()
    rank_sums = np.zeros(len(scores))
    for first in (np.argsort(is_positive, kind="stable"), np.argsort(~is_positive, kind="stable")):
        in_order = is_positive[first][np.argsort(scores[:, first], axis=1, kind="stable")]
        rank_sums += np.where(in_order, np.arange(len(first)), 0).sum(axis=1) / 2
    return (rank_sums - positives * (positives - 1) / 2) / (positives * negatives)
