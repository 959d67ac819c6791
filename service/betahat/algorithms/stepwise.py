"""Stepwise selection: add or drop one feature at a time, by least squares or by logistic fits."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from betahat.algorithms.linear.inference import least_squares_report
from betahat.algorithms.linear.search import Report, Search, Step
from betahat.algorithms.linear.selection import By, Rule, first_best
from betahat.algorithms.linear.subsets import Fits, Fitter, LikelihoodFitter, SquaresFitter, Subset, toggled
from betahat.algorithms.logistic import MaximumLikelihood
from betahat.algorithms.ols import Unpenalised
from betahat.algorithms.solvers.logistic_fits import LogisticFits
from betahat.algorithms.solvers.system import System
from betahat.errors import Invalid
from betahat.features.plan import Habits, Plan
from betahat.features.study import Study

P_TO_ENTER, P_TO_LEAVE = 0.05, 0.10
# A move must improve the score by more than this share, so that rounding cannot cause a cycle.
IMPROVEMENT = 1e-10

Direction = Literal["forward", "backward", "both"]


class SubsetOptions(Unpenalised):
    max_features: int | None = Field(None, ge=1, le=100_000)
    """The most features to keep. A category counts as one."""

    @property
    def selects_by(self) -> tuple[By, ...]:
        return "aic", "bic", "cv", "holdout"

    @property
    def tunes(self) -> bool:
        return True


class Stepwise(SubsetOptions):
    """R's `step`, and the same search by p-value, cross-validation or holdout. Classes get logistic fits."""

    algorithm: Literal["stepwise"]
    direction: Direction = "both"
    """`both` starts from the empty model."""

    @property
    def habits(self) -> Habits:
        return replace(super().habits, classifies="zero or one", many_classes=True)

    @property
    def selects_by(self) -> tuple[By, ...]:
        return *super().selects_by, "p_value"

    def gives_probabilities(self, plan: Plan) -> bool:
        return plan.classification

    def has_wide_method(self, plan: Plan) -> bool:
        return not plan.classification

    def searches(self, study: Study, rule: Rule) -> list[Search]:
        whole = study.folds[0]
        cramped = len(whole.terms) + whole.intercept >= whole.rows and study.sample.draws is None
        if self.direction == "backward" and cramped:
            detail = f"`backward` starts from all {len(whole.terms)} terms, which {whole.rows} rows cannot fit."
            raise Invalid("too_few_rows", f"{detail} Use `forward` or `both`.", "/direction")
        fits = LogisticFits(study) if study.sample.classes else None

        def walk(index: int) -> Walked:
            system = System(study, study.folds[index])
            fitter = LikelihoodFitter(system, fits) if fits else SquaresFitter(system)
            walk = Walk(fitter, rule, self.direction, self.max_features)
            subsets = walk.by_size() if rule.validates else walk.to_a_stop()
            return Walked.of(fitter, subsets, walk.steps, index)

        walks = study.each(walk, range(len(study.folds)))
        return [_logistic_search(walks, fits) if fits else subset_search(study, walks)]


class Walked(NamedTuple):
    """One fold's candidates, with each one's positions. Only the first fold keeps its system."""

    path: Any
    sizes: list[int]
    positions: list[np.ndarray]
    steps: list[Step]
    system: System | None

    @classmethod
    def of(cls, fitter: Fitter, subsets: list[Subset], steps: list[Step], fold: int) -> "Walked":
        positions = [fitter.system.terms[fitter.terms_of(subset)] for subset in subsets]
        return cls(fitter.path(subsets), list(map(len, subsets)), positions, steps, None if fold else fitter.system)


def subset_search(study: Study, walks: list[Walked]) -> Search:
    whole = walks[0]

    def report(index: int, coefficients: np.ndarray) -> Report:
        assert whole.system
        subset = np.searchsorted(whole.system.terms, whole.positions[index])
        return least_squares_report(whole.system, subset, whole.system.factor_of(subset), coefficients)

    params = [{"size": size} for size in whole.sizes]
    return Search(study, [walk.path for walk in walks], params, report, steps=whole.steps, along="size")


def _logistic_search(walks: list[Walked], fits: LogisticFits) -> Search:
    chosen_fits: dict[int, MaximumLikelihood] = {}

    def finish(chosen: list[int]) -> list[np.ndarray]:
        whole, *folds = (walk.positions[index] for walk, index in zip(walks, chosen, strict=True))
        fit = chosen_fits[chosen[0]] = MaximumLikelihood(fits, whole)
        return fit.with_folds(folds)

    search = subset_search(fits.study, walks)
    return replace(search, report=lambda index, _: chosen_fits[index].report(), probabilities=True, finish=finish)


class Move(NamedTuple):
    feature: int
    # What moves are ranked by; lower is better.
    score: float
    p_value: float


class Walk:
    """One fold's search. Moves are ranked by the holdout's metric when that chooses, else by AIC or BIC."""

    def __init__(self, fitter: Fitter, rule: Rule, direction: Direction, max_features: int | None) -> None:
        self.fitter, self.rule, self.direction = fitter, rule, direction
        self.most = max_features or len(fitter.features)
        fold, terms = fitter.fold, len(fitter.system.terms)
        # Near an exact fit every criterion runs to minus infinity, so a search that could get there stops at half.
        room = fold.rows - fold.intercept - 1
        self.most_df = room if terms <= room or max_features else min(room, fold.rows // 2)
        self.most_df *= max(fitter.study.sample.classes - 1, 1)
        self.steps: list[Step] = []
        self.current: Subset = ()
        if direction == "backward":
            independent = np.zeros(terms, bool)
            independent[fitter.system.factored.kept] = True
            self.current = tuple(f for f, own in enumerate(fitter.features) if independent[own].any())
        self._arrive()

    def _arrive(self) -> None:
        self.fits = self.fitter.fit(self.current)
        self.score = float(self._scores([self.current], self.fits)[0])

    def _scores(self, subsets: list[Subset], fits: Fits) -> np.ndarray:
        if self.rule.by == "holdout":
            return self.fitter.holdout_scores(subsets, self.rule)
        return self.fitter.criterion(fits, self.rule.by)

    def _best(self, adding: bool) -> Move | None:
        current = self.current
        if adding and len(current) >= self.most:
            return None
        features = np.delete(np.arange(len(self.fitter.features)), current).tolist() if adding else sorted(current)
        if not features:
            return None
        fits = self.fitter.moves(current, features)
        subsets = [toggled(current, feature) for feature in features] if self.rule.by == "holdout" else []
        scores = self._scores(subsets, fits)
        if adding:
            scores[(fits.df == self.fits.df) | (fits.df > self.most_df)] = np.inf
        if scores.min() == np.inf:
            return None
        if self.rule.by != "p_value":
            best = first_best(scores)
            return Move(features[best], scores[best], np.nan)
        p_values = self.fitter.p_values(*((self.fits, fits) if adding else (fits, self.fits)))
        # P-values can underflow to the same zero; the criterion then decides.
        best = np.lexsort([scores, np.where(scores < np.inf, p_values, 2) if adding else -p_values])[0]
        return Move(features[best], scores[best], p_values[best])

    def _take(self, move: Move, candidate: int) -> None:
        fields: dict[str, Any] = {
            "action": "drop" if move.feature in self.current else "add",
            "feature": self.fitter.name(move.feature),
        }
        self.current = toggled(self.current, move.feature)
        self._arrive()
        if self.rule.by != "cv":
            fields["score"] = move.p_value if self.rule.by == "p_value" else self.rule.sign * self.score
        self.steps.append(Step(fields, candidate))

    def to_a_stop(self) -> list[Subset]:
        """Move while the criterion improves or a p-value calls for it. Gives the subsets on the way."""
        trail = [self.current]
        while (move := self._next()) and set(toggled(self.current, move.feature)) not in map(set, trail):
            self._take(move, 0)
            trail.append(self.current)
        return trail[-1:] if self.rule.by == "p_value" else [s for s in trail if len(s) <= self.most]

    def _next(self) -> Move | None:
        drop = None if self.direction == "forward" else self._best(adding=False)
        if drop and (len(self.current) > self.most or drop.p_value > P_TO_LEAVE):
            return drop
        add = None if self.direction == "backward" else self._best(adding=True)
        if self.rule.by == "p_value":
            return add if add and add.p_value < P_TO_ENTER else None
        best = min(filter(None, (drop, add)), key=lambda move: move.score, default=None)
        return best if best and _improves(best.score, self.score) else None

    def by_size(self) -> list[Subset]:
        """Run to the end, and give the best subset found of each size.

        `both` floats: after each addition it drops for as long as that beats the best of the smaller size.
        """
        best = {len(self.current): (self.score, self.current)}
        while move := self._best(adding=self.direction != "backward"):
            while move:
                size = len(toggled(self.current, move.feature))
                self._take(move, min(size, self.most))
                # The score that was foreseen, as rounding in the refit must not let the same drop recur.
                if size not in best or _improves(move.score, best[size][0]):
                    best[size] = move.score, self.current
                move = self._best(adding=False) if self.direction == "both" and size > 2 else None
                if move and not _improves(move.score, best[size - 1][0]):
                    move = None
        return [best[size][1] for size in sorted(best) if size <= self.most]


def _improves(score: float, on: float) -> bool:
    return score < on - IMPROVEMENT * abs(on)
