"""Best subset: of each size, the features with the least RSS."""

from itertools import combinations
from typing import Literal

import numpy as np

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.solvers.branch_and_bound import best_subsets
from betahat.training.algorithms.stepwise import SubsetOptions, Walked, subset_search
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Step
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.scoring import deviance_of_squares
from betahat.training.linear.selection import By, Rule, first_best
from betahat.training.linear.stepwise_search import StepwiseSearch
from betahat.training.linear.subsets import Fits, SquaresFitter, Subset
from betahat.training.plan import ColumnPlan

MOST_FEATURES = 35
# A holdout's score has no bound to prune by, nor has the RSS with too few rows for the full fit.
MOST_UNPRUNED_FEATURES = 15
MOST_TERMS = 200


class BestSubset(SubsetOptions):
    """An exact search over all subsets, of up to 35 features (15 when the holdout chooses)."""

    algorithm: Literal["best_subset"]

    def check(self, plan: ColumnPlan, settings: Settings) -> None:
        super().check(plan, settings)
        by_holdout = self.select is not None and self.select.by == "holdout"
        _check_size(len(plan.features), 0, by_holdout)

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        def search(index: int) -> Walked:
            fitter = SquaresFitter(LeastSquaresProblem(problem, problem.folds[index]))
            subsets = _best_of_each_size(fitter, rule, self.max_features)
            steps = [Step({"size": len(s), "features": list(map(fitter.name, s))}, len(s)) for s in subsets[1:]]
            return Walked.of(fitter, subsets, steps, index)

        whole = problem.folds[0]
        if problem.sample.draws is None:
            features = len(SquaresFitter(LeastSquaresProblem(problem, whole)).features)
            _check_size(features, len(whole.terms), rule.by == "holdout" or len(whole.terms) + 1 >= whole.rows)
        return [subset_search(problem, problem.each(search, range(len(problem.folds))))]


def _check_size(features: int, terms: int, unpruned: bool) -> None:
    most = MOST_UNPRUNED_FEATURES if unpruned else MOST_FEATURES
    if features > most or terms > MOST_TERMS:
        when = " when a holdout chooses or rows are no more than terms" if unpruned else ""
        found = f"{features} features" if features > most else f"{terms} terms"
        detail = f"Best subset takes up to {most} features{when}, and {MOST_TERMS} terms; this has {found}."
        raise Invalid("too_many_features", f"{detail} Use `stepwise` or `lasso`, or name fewer.", "/features")


def _best_of_each_size(fitter: SquaresFitter, rule: Rule, max_features: int | None) -> list[Subset]:
    system, count = fitter.system, len(fitter.features)
    by: By = "bic" if rule.by == "bic" else "aic"
    most = max_features or count
    known = StepwiseSearch(fitter, rule._replace(by=by), "both", most).by_size()
    if len(known) == 1:
        return known
    if rule.by == "holdout":
        of_size = (list(combinations(range(count), size)) for size in range(len(known)))
        return [subsets[first_best(fitter.holdout_scores(subsets, rule))] for subsets in of_size]

    def criterion(rss: np.ndarray, df: np.ndarray) -> np.ndarray:
        # Subsets of one size differ in df only through categories; otherwise this ranks them by RSS.
        return fitter.criterion(Fits(deviance_of_squares(fitter.fold, rss), df), by)

    gram = system.gram_of(np.arange(len(system.terms)))
    return best_subsets(gram, system.xy, system.yy, fitter.features, criterion, known)
