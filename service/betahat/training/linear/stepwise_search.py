"""A stepwise search on one fold."""

from typing import Any, Literal, NamedTuple

import numpy as np

from betahat.training.linear.candidates import SearchStep
from betahat.training.linear.selection import Rule, first_best
from betahat.training.linear.subsets import Subset, SubsetFits, SubsetFitter, toggled

P_TO_ENTER, P_TO_LEAVE = 0.05, 0.10
# A move must improve the score by more than this share, so that rounding cannot cause a cycle.
IMPROVEMENT = 1e-10

Direction = Literal["forward", "backward", "both"]


class Move(NamedTuple):
    feature: int
    # What moves are ranked by; lower is better.
    score: float
    p_value: float


class StepwiseSearch:
    """One fold's search. Moves are ranked by the holdout's metric when that chooses, else by AIC or BIC."""

    def __init__(self, fitter: SubsetFitter, rule: Rule, direction: Direction, max_features: int | None) -> None:
        self.fitter, self.rule, self.direction = fitter, rule, direction
        self.most = max_features or len(fitter.features)
        fold, terms = fitter.fold, len(fitter.squares.terms)
        # Near an exact fit every criterion runs to minus infinity, so a search that could get there stops at half.
        room = fold.rows - fold.intercepts - 1
        self.most_df = room if terms <= room or max_features else min(room, fold.rows // 2)
        self.most_df *= fitter.problem.family.free_outputs
        self.steps: list[SearchStep] = []
        self.current: Subset = ()
        if direction == "backward":
            independent = np.zeros(terms, bool)
            independent[fitter.squares.factored.kept] = True
            self.current = tuple(f for f, members in enumerate(fitter.features) if independent[members].any())
        self._arrive()

    def _arrive(self) -> None:
        self.fitter.problem.context.progress.tick()
        self.fits = self.fitter.fit(self.current)
        self.score = float(self._scores([self.current], self.fits)[0])

    def _scores(self, subsets: list[Subset], fits: SubsetFits) -> np.ndarray:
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
        self.steps.append(SearchStep(fields, candidate))

    def until_no_gain(self) -> list[Subset]:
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

    def best_of_each_size(self) -> list[Subset]:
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
