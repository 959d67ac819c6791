"""Best subset: of each size, the features with the least RSS."""

from itertools import combinations
from typing import Literal

import numpy as np

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.solvers.branch_and_bound import Features, best_subsets
from betahat.training.algorithms.stepwise import (
    SUBSET_TRAITS,
    FoundSubsets,
    SubsetAlgorithm,
    SubsetCandidates,
    SubsetOptions,
)
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, SearchStep
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule, first_best
from betahat.training.linear.stepwise_search import StepwiseSearch
from betahat.training.linear.subsets import SquaresFitter, Subset, SubsetFits, SubsetFitter
from betahat.training.options import By
from betahat.training.plan import ColumnPlan
from betahat.training.traits import AlgorithmTraits

MOST_FEATURES = 35
# A holdout's score has no bound to prune by, nor has the RSS with too few rows for the full fit.
MOST_UNPRUNED_FEATURES = 15
MOST_TERMS = 200


class BestSubset(SubsetOptions):
    """An exact search over all subsets, of up to 35 features (15 when the holdout chooses)."""

    algorithm: Literal["best_subset"]


class BestSubsetAlgorithm(SubsetAlgorithm[BestSubset]):
    def traits(self, options: BestSubset) -> AlgorithmTraits:
        return SUBSET_TRAITS

    def check(self, options: BestSubset, plan: ColumnPlan, settings: Settings) -> None:
        super().check(options, plan, settings)
        _check_size(len(plan.features), 0, unpruned=options.select is not None and options.select.by == "holdout")

    def check_problem(self, options: BestSubset, problem: TrainingProblem, rule: Rule) -> None:
        super().check_problem(options, problem, rule)
        fold = problem.full_fit
        features = len(SubsetFitter(LeastSquaresProblem(problem, fold)).features)
        _check_size(features, len(fold.terms), unpruned=rule.by == "holdout" or len(fold.terms) + 1 >= fold.rows)

    def search(self, options: BestSubset, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        full_fit = LeastSquaresProblem(problem, problem.full_fit)

        def search_fold(number: int) -> FoundSubsets:
            fitter = SquaresFitter(LeastSquaresProblem(problem, problem.folds[number]) if number else full_fit)
            subsets = _best_of_each_size(fitter, rule, options.max_features)
            steps = [
                SearchStep({"size": len(subset), "features": [fitter.names[feature] for feature in subset]}, candidate)
                for candidate, subset in enumerate(subsets)
                if subset
            ]
            return FoundSubsets.of(fitter, subsets, steps)

        return [SubsetCandidates.of(problem.map_folds(search_fold, range(len(problem.folds))), full_fit, None)]


def _check_size(features: int, terms: int, unpruned: bool) -> None:
    most = MOST_UNPRUNED_FEATURES if unpruned else MOST_FEATURES
    if features > most or terms > MOST_TERMS:
        when = " when a holdout chooses or rows are no more than terms" if unpruned else ""
        found = f"{features} features" if features > most else f"{terms} terms"
        detail = f"Best subset takes up to {most} features{when}, and {MOST_TERMS} terms; this has {found}."
        raise Invalid("too_many_features", f"{detail} Use `stepwise` or `lasso`, or name fewer.", "/features")


def _best_of_each_size(fitter: SquaresFitter, rule: Rule, max_features: int | None) -> list[Subset]:
    squares, count = fitter.squares, len(fitter.features)
    by: By = "bic" if rule.by == "bic" else "aic"
    known = StepwiseSearch(fitter, rule._replace(by=by), "both", max_features).best_of_each_size()
    if len(known) == 1:
        return known
    if rule.by == "holdout":
        of_size = (
            [s for s in combinations(range(count), len(found)) if fitter.with_margins([*s, *fitter.forced]) == s]
            for found in known
        )
        return [subsets[first_best(fitter.holdout_scores(subsets, rule))] for subsets in of_size]

    def criterion(rss: np.ndarray, df: np.ndarray) -> np.ndarray:
        # Subsets of one size differ in df only through categories; otherwise this ranks them by RSS.
        return fitter.criterion(SubsetFits(rss, df), by)

    tick = fitter.problem.context.progress.tick
    features = Features(fitter.features, fitter.margins, fitter.forced, fitter.intercept_stand_ins)
    return best_subsets(squares.gram, squares.xy, squares.yy, features, criterion, known, tick)
