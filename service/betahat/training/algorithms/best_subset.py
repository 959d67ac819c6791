"""Best subset: of each size, the features with the least RSS."""

from itertools import combinations
from math import comb
from typing import Literal

import numpy as np

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.solvers.branch_and_bound import Features, SubsetTree
from betahat.training.algorithms.stepwise import (
    SUBSET_TRAITS,
    FoundSubsets,
    SubsetAlgorithm,
    SubsetCandidates,
    SubsetOptions,
)
from betahat.training.context import Progress
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, SearchStep
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule, first_best
from betahat.training.linear.stepwise_search import StepwiseSearch
from betahat.training.linear.subset_squares import SquaresFitter
from betahat.training.linear.subsets import Subset, SubsetFits
from betahat.training.options import By, as_list
from betahat.training.plan import ColumnPlan
from betahat.training.traits import AlgorithmTraits

MOST_FEATURES = 35
# A holdout's score has no bound to prune by, nor has the RSS with too few rows for the full fit.
MOST_UNPRUNED_FEATURES = 15
MOST_TERMS = 200
# In the units of `SubsetTree`, over every fold, degree and resample. It covers six searches of 30 numbers in which
# nothing can be pruned. A training that was expected to need less is stopped at twice as much.
MOST_WORK = 3e11
OVERRUN = 2
# Progress ticks this many times in the most work that a training can take.
TICKS = 1000


class BestSubset(SubsetOptions):
    """An exact search over all subsets, of up to 35 features (15 when the holdout chooses).

    30 numbers with five folds are always taken. A search that would need more work is refused.
    """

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
        fitter = SquaresFitter(LeastSquaresProblem(problem, fold))
        _check_size(len(fitter.features), len(fold.terms), rule.by == "holdout" or len(fold.terms) + 1 >= fold.rows)
        searches = _searches(options, problem)
        if not FoldSearch(fitter, rule, options.max_features).is_within(MOST_WORK / searches):
            raise _too_long(len(fitter.features), searches)

    def search(self, options: BestSubset, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        full_fit, searches = LeastSquaresProblem(problem, problem.full_fit), _searches(options, problem)
        first = FoldSearch(SquaresFitter(full_fit), rule, options.max_features)
        allowed = OVERRUN * MOST_WORK / searches * len(problem.folds)
        expected = min(first.most_work * len(problem.folds), allowed)
        meter = WorkMeter(problem.context.progress, expected, allowed, _too_long(len(first.fitter.features), searches))

        def search_fold(number: int) -> FoundSubsets:
            search = first
            if number:
                squares = LeastSquaresProblem(problem, problem.folds[number])
                search = FoldSearch(SquaresFitter(squares), rule, options.max_features)
            fitter, subsets = search.fitter, search.best_of_each_size(meter)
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


def _searches(options: BestSubset, problem: TrainingProblem) -> int:
    """How many times a training searches."""
    refits = 2 if options.holdout and options.holdout.refit else 1
    return refits * (len(problem.folds) * len(as_list(options.degree)) + (options.bootstrap or 0))


def _too_long(features: int, searches: int) -> Invalid:
    repeats = f" {searches} times over, for the folds and any resamples" if searches > 1 else ""
    detail = f"Too many subsets of these {features} features could be the best to search them all{repeats}."
    fewer = " `cv`: null and no `bootstrap` leave one search." if searches > 1 else ""
    remedy = f"Name fewer features, set a small `max_features`, or use `stepwise` or `lasso`.{fewer}"
    return Invalid("too_many_features", f"{detail} {remedy}", "/features")


class WorkMeter:
    """Turns the work of the folds' searches into progress, and raises the `refusal` past what is `allowed`."""

    def __init__(self, progress: Progress, expected: float, allowed: float, refusal: Invalid) -> None:
        self._progress, self._work_a_tick, self._allowed, self._refusal = progress, expected / TICKS, allowed, refusal
        self._done, self._next_tick = 0.0, 0.0

    def add(self, work: float) -> None:
        self._done += work
        if self._done > self._allowed:
            raise self._refusal
        if self._done >= self._next_tick:
            self._next_tick = self._done + self._work_a_tick
            self._progress.tick()


class FoldSearch:
    """A stepwise search settles which sizes there are, and gives a good subset of each."""

    def __init__(self, fitter: SquaresFitter, rule: Rule, max_features: int | None) -> None:
        self.fitter, self._rule = fitter, rule
        by: By = "bic" if rule.by == "bic" else "aic"
        self._known = StepwiseSearch(fitter, rule._replace(by=by), "both", max_features).best_of_each_size()
        self._tree = None

        def criterion(rss: np.ndarray, df: np.ndarray) -> np.ndarray:
            # Subsets of one size differ in df only through categories; otherwise this ranks them by RSS.
            return fitter.criterion(SubsetFits(rss, df), by)

        if len(self._known) > 1 and rule.by != "holdout":
            squares = fitter.squares
            features = Features(fitter.features, fitter.margins, fitter.forced, fitter.intercept_stand_ins)
            self._tree = SubsetTree(squares.gram, squares.xy, squares.yy, features, criterion, self._known)

    @property
    def _work_to_score(self) -> float:
        """That of fitting one subset and scoring it on the holdout: from its moments, or else row by row."""
        problem, terms = self.fitter.problem, len(self.fitter.squares.terms)
        rows = 0 if self._rule.metric == "mse" else np.count_nonzero(~problem.partition.trains)
        return 1e5 + 20 * terms**2 + terms**3 / 20 + rows * (10 + terms / 4)

    @property
    def most_work(self) -> float:
        if self._tree:
            return self._tree.most_work
        return self._work_to_score * sum(comb(len(self.fitter.features), len(found)) for found in self._known[1:])

    def is_within(self, work: float) -> bool:
        return self.most_work <= work or (self._tree is not None and self._tree.likely_work() <= work)

    def best_of_each_size(self, meter: WorkMeter) -> list[Subset]:
        if self._tree:
            return self._tree.search(meter.add)
        fitter, best = self.fitter, self._known[:1]
        for found in self._known[1:]:
            of_size = combinations(range(len(fitter.features)), len(found))
            subsets = [subset for subset in of_size if fitter.with_margins([*subset, *fitter.forced]) == subset]
            meter.add(len(subsets) * self._work_to_score)
            best.append(subsets[first_best(fitter.holdout_scores(subsets, self._rule))])
        return best
