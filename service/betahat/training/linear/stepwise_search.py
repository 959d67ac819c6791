"""A stepwise search on one fold."""

from functools import partial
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
    """Moves are ranked by the holdout's metric when that chooses, else by AIC or BIC.

    As in R, an interaction enters only after its margins, and a margin stays for as long as the interaction does.
    """

    def __init__(self, fitter: SubsetFitter, rule: Rule, direction: Direction, max_features: int | None) -> None:
        self.fitter, self.rule, self.direction = fitter, rule, direction
        self.most = max(len(fitter.features) if max_features is None else max_features, len(fitter.forced))
        fold, terms = fitter.fold, len(fitter.squares.terms)
        # Near an exact fit every criterion runs to minus infinity, so a search that could get there stops at half.
        room = fold.rows - fold.intercepts - 1
        most_terms = room if terms <= room or max_features else min(room, fold.rows // 2)
        self.most_df = most_terms * fitter.problem.family.free_outputs
        # Each interaction, beside each of its margins.
        pairs = [(feature, margin) for feature, margins in enumerate(fitter.margins) for margin in margins]
        self._needs = np.array(pairs, int).reshape(-1, 2).T
        self.steps: list[SearchStep] = []
        self.current: Subset = fitter.forced
        if direction == "backward":
            independent = np.isin(np.arange(terms), fitter.squares.factored.kept)
            useful = [feature for feature, members in enumerate(fitter.features) if independent[members].any()]
            self.current = fitter.with_margins([*useful, *fitter.forced])
        self.fits, self.score = self._refit()

    def _refit(self) -> tuple[SubsetFits, float]:
        self.fitter.problem.context.progress.tick()
        fits = self.fitter.fit(self.current)
        return fits, float(self._scores([self.current], fits)[0])

    def _scores(self, subsets: list[Subset], fits: SubsetFits) -> np.ndarray:
        if self.rule.by == "holdout":
            return self.fitter.holdout_scores(subsets, self.rule)
        return self.fitter.criterion(fits, self.rule.by)

    def _movable(self, adding: bool) -> np.ndarray:
        is_in = np.zeros(len(self.fitter.features), bool)
        is_in[list(self.current)] = True
        products, margins = self._needs
        if adding:
            movable = ~is_in & (len(self.current) < self.most)
            movable[products[~is_in[margins]]] = False
        else:
            movable = is_in.copy()
            movable[margins[is_in[products]]] = movable[list(self.fitter.forced)] = False
        return movable.nonzero()[0]

    def _allowed(self, fits: SubsetFits, scores: np.ndarray, adding: bool) -> np.ndarray:
        """The scores, but infinity for an addition that brings no term, or too many."""
        return np.where((fits.df == self.fits.df) | (fits.df > self.most_df), np.inf, scores) if adding else scores

    def _p_values(self, fits: SubsetFits, adding: bool) -> np.ndarray:
        return self.fitter.p_values(*((self.fits, fits) if adding else (fits, self.fits)))

    def _ranks(self, fits: SubsetFits, adding: bool) -> np.ndarray:
        """The criterion, or else the p-value of an addition and minus that of a drop."""
        ranks = self.fitter.criterion(fits, self.rule.by)
        if self.rule.by == "p_value":
            p_values = self._p_values(fits, adding)
            # Where they underflow to the same zero, the criterion decides.
            ranks = np.where(p_values > 0, p_values, np.minimum(ranks - self.score, 0)) if adding else -p_values
        return self._allowed(fits, ranks, adding)

    def _best(self, adding: bool, bar: float = np.inf) -> Move | None:
        """The best move. One that does not rank below the `bar` is of no use to the caller, and may go unfound."""
        if not len(features := self._movable(adding)):
            return None
        if self.rule.by == "holdout":
            fits = self.fitter.moves(self.current, features)
        else:
            features, fits = self.fitter.contenders(self.current, features, partial(self._ranks, adding=adding), bar)
        subsets = [toggled(self.current, feature) for feature in features] if self.rule.by == "holdout" else []
        scores = self._allowed(fits, self._scores(subsets, fits), adding)
        if scores.min(initial=np.inf) == np.inf:
            return None
        if self.rule.by != "p_value":
            best = first_best(scores)
            return Move(int(features[best]), scores[best], np.nan)
        p_values = self._p_values(fits, adding)
        best = np.lexsort([scores, np.where(scores < np.inf, p_values, 2) if adding else -p_values])[0]
        return Move(int(features[best]), scores[best], p_values[best])

    def _take(self, move: Move, candidate: int) -> None:
        fields: dict[str, Any] = {
            "action": "drop" if move.feature in self.current else "add",
            "feature": self.fitter.names[move.feature],
        }
        self.current = toggled(self.current, move.feature)
        self.fits, self.score = self._refit()
        if self.rule.by != "cv":
            fields["score"] = move.p_value if self.rule.by == "p_value" else self.rule.sign * self.score
        self.steps.append(SearchStep(fields, candidate))

    def until_no_gain(self) -> list[Subset]:
        """Move while the criterion improves or a p-value calls for it. Gives the subsets on the way."""
        trail, seen = [self.current], {frozenset(self.current)}
        while (move := self._next()) and frozenset(toggled(self.current, move.feature)) not in seen:
            self._take(move, 0)
            seen.add(frozenset(self.current))
            trail.append(self.current)
        return trail[-1:] if self.rule.by == "p_value" else [subset for subset in trail if len(subset) <= self.most]

    def _next(self) -> Move | None:
        may_add, may_drop = self.direction != "backward", self.direction != "forward"
        if len(self.current) > self.most:
            return self._best(adding=False)
        if self.rule.by == "p_value":
            drop = self._best(adding=False, bar=-P_TO_LEAVE) if may_drop else None
            if drop and drop.p_value > P_TO_LEAVE:
                return drop
            add = self._best(adding=True, bar=P_TO_ENTER) if may_add else None
            return add if add and add.p_value < P_TO_ENTER else None
        add = self._best(adding=True, bar=self.score) if may_add else None
        drop = self._best(adding=False, bar=min(self.score, add.score if add else np.inf)) if may_drop else None
        best = min(filter(None, (drop, add)), key=lambda move: move.score, default=None)
        return best if best and _improves(best.score, self.score) else None

    def best_of_each_size(self) -> list[Subset]:
        """Run to the end, and give the best subset found of each size, from that of the forced features up.

        `both` floats: after each addition it drops for as long as that beats the best of the smaller size.
        """
        best, fewest = {len(self.current): (self.score, self.current)}, len(self.fitter.forced)
        while move := self._best(adding=self.direction != "backward"):
            while move:
                size = len(toggled(self.current, move.feature))
                self._take(move, min(size, self.most) - fewest)
                # The score that was foreseen, as rounding in the refit must not let the same drop recur.
                if size not in best or _improves(move.score, best[size][0]):
                    best[size] = move.score, self.current
                floats = self.direction == "both" and size > fewest + 2
                move = self._best(adding=False, bar=best[size - 1][0]) if floats else None
                if move and not _improves(move.score, best[size - 1][0]):
                    move = None
        return [best[size][1] for size in sorted(best) if size <= self.most]


def _improves(score: float, on: float) -> bool:
    return score < on - IMPROVEMENT * abs(on)
