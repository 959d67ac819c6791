"""The best move by likelihood, without fitting most of them.

Every Newton step gives a move's loss a ceiling, which is the loss reached, and a floor, from the duality gap. A move
whose floor ranks behind another's ceiling cannot win, and takes no more steps. Most are out after the first.
"""

from functools import cached_property

import numpy as np

from betahat.solvers.factor import solve_damped
from betahat.solvers.newton import LONGEST_STEP, LOSS_ROUNDING
from betahat.training.linear.first_steps import Expansion, FirstSteps
from betahat.training.linear.held_likelihood import HeldLikelihood
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood_fits import LikelihoodFits
from betahat.training.linear.subset_likelihood import LikelihoodFitter, Solved
from betahat.training.linear.subsets import Ranking, Subset, SubsetFits, toggled

# In units of one row's loss: moves this close are tied, and a fit whose Newton decrement is this small is finished.
TIED, FINISHED = 1e-2, 1e-5
MOST_ROUNDS = 60


class Race:
    """Newton's method on many moves at once. Each array has a row for each move."""

    def __init__(self, held: HeldLikelihood, first: FirstSteps, fallback: Expansion) -> None:
        """A move whose first step overshoots goes back towards the `fallback`, a fit of its leading columns."""
        self._held, self.columns, self.foreseen = held, first.columns, first.foreseen
        self.points = np.zeros(first.coefficients.shape)
        self.points[:, : len(fallback.coefficients)] = fallback.coefficients
        self.steps = first.coefficients - self.points
        self.floors, self.ceilings = np.fmax(first.floors, 0), np.full(len(first.floors), fallback.loss)
        self.decrements = np.full(len(first.floors), np.inf)

    def advance(self, moves: np.ndarray, floors_below: float) -> None:
        steps = self.steps[moves]
        trials = self.points[moves] + steps
        found = self._held.newton(self.columns[moves], trials, floors_below)
        self.floors[moves] = np.fmax(self.floors[moves], found.floors)
        fell = found.losses <= self.ceilings[moves] * (1 + LOSS_ROUNDING)
        longest = abs(trials).max(axis=(1, 2), keepdims=True, initial=LONGEST_STEP)
        shares = longest / np.maximum(abs(found.steps).max(axis=(1, 2), keepdims=True, initial=0), longest)
        self.steps[moves] = np.where(fell[:, None, None], shares * found.steps, steps / 3)
        moved = moves[fell]
        self.points[moved], self.ceilings[moved] = trials[fell], found.losses[fell]
        self.decrements[moved] = found.decrements[fell]


class RacingFitter(LikelihoodFitter):
    """Moves that the race leaves tied, as under separation, are refitted by passes."""

    def __init__(self, squares: LeastSquaresProblem, fits: LikelihoodFits) -> None:
        super().__init__(squares, fits)
        self._outputs = self.problem.family.free_outputs
        self._blocks = [terms + self.fold.intercepts for terms in self.features]
        # The terms that a feature brings to any subset.
        self._sure_widths = np.array([np.count_nonzero(~self._entangled[terms]) for terms in self.features], int)
        self._expanded: tuple[Subset, Expansion] | None = None

    @cached_property
    def _held(self) -> HeldLikelihood:
        return HeldLikelihood(self.fits.likelihood, self.fold)

    @cached_property
    def _without_terms(self) -> Expansion:
        return self._expand(())

    def _columns(self, terms: np.ndarray) -> np.ndarray:
        return np.concatenate([[0], terms + 1]) if self.fold.intercept else terms

    def _expand(self, subset: Subset) -> Expansion:
        """Aliased terms are among its columns, since they may count once another feature has left."""
        columns = self._columns(self.every_term_of(subset))
        [solved] = self._solve([subset])
        return Expansion(self._held, columns, solved.coefficients[-self._outputs :, self._held.positions[columns]].T)

    def _row_loss(self, loss: float) -> float:
        """The order of one row's loss, in a fit with that total."""
        if self.problem.family.estimates_dispersion:
            return loss / self.fold.rows
        return self.fits.likelihood.scale * self.fold.weight / self.fold.rows

    def _race_from(self, current: Subset, features: np.ndarray, adding: bool) -> Race:
        if self._expanded is None or self._expanded[0] != current:
            self._expanded = current, self._expand(current)
        expansion, blocks = self._expanded[1], [self._blocks[feature] for feature in features.tolist()]
        if adding:
            return Race(self._held, expansion.adding(blocks), expansion)
        return Race(self._held, expansion.dropping(blocks), self._without_terms)

    def contenders(
        self, current: Subset, features: np.ndarray, ranking: Ranking, bar: float
    ) -> tuple[np.ndarray, SubsetFits]:
        adding, [present] = features[0] not in current, self._solve([current])
        tie = TIED * self._row_loss(present.deviance / 2)
        # The fewest coefficients that each move could leave. Only one that may have aliased terms could leave more.
        changes = np.maximum(self._sure_widths[features], 1) if adding else -self.widths[features]
        df = np.maximum(present.df + self._outputs * changes, 0)
        # No addition lowers the deviance below zero, and no drop lowers it at all.
        least = 0.0 if adding else max(present.deviance - 2 * tie, 0.0)
        hopeful = _can_reach(ranking(SubsetFits(np.full(len(df), least), df)), bar)
        features, df = features[hopeful], df[hopeful]
        # Dropping the only column leaves nothing to step along.
        if len(features) and (adding or self.fold.intercept or len(current) > 1):
            features = self._last_standing(current, features, df, ranking, bar, tie)
        return features, self.moves(current, features)

    def _last_standing(
        self, current: Subset, features: np.ndarray, df: np.ndarray, ranking: Ranking, bar: float, tie: float
    ) -> np.ndarray:
        """The winner, which is then fitted; or those that are tied for it; or none, if none can reach the bar."""
        race = self._race_from(current, features, adding=features[0] not in current)
        may_be_aliased = self._sure_widths[features] < self.widths[features]

        def ranks(losses: np.ndarray, moves: np.ndarray) -> np.ndarray:
            return ranking(SubsetFits(2 * np.maximum(losses[moves], 0), df[moves]))

        alive = _can_reach(ranks(race.floors - tie, np.arange(len(features))), bar).nonzero()[0]
        # The likeliest winner goes first and alone, to set a bar that spares most of the others any step.
        moving, is_settled = alive[ranks(race.foreseen, alive).argsort()[:1]], False
        for _ in range(MOST_ROUNDS):
            if not len(moving):
                break
            self.problem.context.progress.tick()
            for move in moving[may_be_aliased[moving]].tolist():
                terms = self._independent_terms(toggled(current, features[move]))
                df[move], may_be_aliased[move] = self._outputs * len(terms), False
            finished = FINISHED * self._row_loss(race.ceilings[moving[0]])
            race.advance(moving, floors_below=finished if is_settled else np.inf)
            if not is_settled:
                reached = ranks(race.ceilings, moving)
                bar = min(bar, reached.min())
                alive = alive[_can_reach(ranks(race.floors - tie, alive), bar)]
                is_settled = len(alive) == 1 and alive[0] == moving[reached.argmin()] and reached.min() <= bar
            is_open = race.ceilings[alive] - race.floors[alive] > tie
            moving = alive[is_open | (race.decrements[alive] > finished)] if len(alive) == 1 else alive[is_open]
            if len(alive) == 1 and not len(moving):
                self._record(toggled(current, features[alive[0]]), race, alive[0])
        return features[alive]

    def _record(self, subset: Subset, race: Race, move: int) -> None:
        """Keep a finished fit, after the last step that it has found."""
        terms, intercepts = self._independent_terms(subset), self.fold.intercepts
        by_column = np.zeros((self._held.padding + 1, self._outputs))
        by_column[race.columns[move]] = race.points[move] + race.steps[move]
        slopes = by_column[intercepts:-1]
        if np.count_nonzero(race.columns[move] != self._held.padding) > intercepts + len(terms):
            # The independent terms take over what the aliased ones held.
            used = np.union1d(terms, np.flatnonzero(slopes.any(axis=1)))
            gram, kept = self.squares.gram_of(used), np.searchsorted(used, terms)
            taken_over = solve_damped(gram[np.ix_(kept, kept)], gram[kept] @ slopes[used])
            slopes[used] = 0
            slopes[terms] = taken_over
        coefficients = np.zeros(self._near.shape)
        coefficients[-self._outputs :, self._held.positions] = by_column[:-1].T
        deviance = max(2 * race.ceilings[move] - race.decrements[move], 0)
        self._solved[frozenset(subset)] = Solved(coefficients, deviance, self._outputs * len(terms))


def _can_reach(best_cases: np.ndarray, bar: float) -> np.ndarray:
    return (best_cases <= bar) & (best_cases < np.inf)
