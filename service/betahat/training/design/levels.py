"""One category of many levels may be absorbed: its block of every cross-product is kept as a diagonal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat

import numpy as np

from betahat.models.terms import Factor, Term, TermGroup
from betahat.models.variables import MISSING, Variable

# Up to this many levels, or this many for each other term, whole matrices are about as quick.
MOST_UNABSORBED_LEVELS, LEVELS_AN_OTHER_TERM = 500, 4
# Past this many, a model keeps no covariance, and its description lists only the first few of the category's terms.
MOST_LEVELS_IN_FULL, LISTED_OF_MORE = 12_000, 1000


def is_worth_absorbing(levels: int, terms: int) -> bool:
    """`terms` counts the levels too."""
    return levels > max(MOST_UNABSORBED_LEVELS, LEVELS_AN_OTHER_TERM * (terms - levels))


def widest_lone_category(groups: Sequence[TermGroup], variables: Sequence[Variable]) -> int | None:
    """Of the categories that are a group on their own and part of no other, the one with the most levels."""
    uses = Counter(factor.variable for group in groups for factor in group)
    alone = [group[0].variable for group in groups if len(group) == 1 and uses[group[0].variable] == 1]
    categories = (index for index in alone if variables[index].is_category)
    return max(categories, key=lambda index: variables[index].width, default=None)


class TermList:
    """The term at each position. Those of an absorbed category, at `span`, are made only when they are asked for."""

    def __init__(self, others: list[Term], span: slice, category: int | None, variables: Sequence[Variable]) -> None:
        self._others, self._span, self._category = others, span, category
        self._width = span.stop - span.start
        self._missing_slot = -1 if category is None else len(variables[category].levels or ())

    def __len__(self) -> int:
        return len(self._others) + self._width

    def __getitem__(self, position: int) -> Term:
        if position < self._span.start:
            return self._others[position]
        return self.take(np.array([position]))[0]

    def take(self, positions: np.ndarray) -> list[Term]:
        if not self._width:
            return [self._others[position] for position in positions.tolist()]
        is_level = self._is_level(positions)
        slots, rest = positions[is_level] - self._span.start, positions[~is_level]
        levels = np.where(slots == self._missing_slot, MISSING, slots).tolist()
        # Factor's own constructor runs in Python, and takes three times as long.
        factors = map(partial(tuple.__new__, Factor), zip(repeat(self._category), repeat(1), levels))
        terms: list[Term] = list(zip(factors))
        for place, position in zip(np.flatnonzero(~is_level).tolist(), rest.tolist(), strict=True):
            terms.insert(place, self._others[position if position < self._span.start else position - self._width])
        return terms

    def _is_level(self, positions: np.ndarray) -> np.ndarray:
        return (positions >= self._span.start) & (positions < self._span.stop)

    def unabsorbed(self) -> Iterator[tuple[int, Term]]:
        """Each other term, after its position."""
        for place, term in enumerate(self._others):
            yield place + (self._width if place >= self._span.start else 0), term

    def factors_at(self, positions: np.ndarray) -> list[Factor]:
        """The factors of the terms at these positions. One absorbed level stands for all that are among them."""
        if self._width:
            positions = np.delete(positions, np.flatnonzero(self._is_level(positions))[1:])
        return [factor for term in self.take(positions) for factor in term]
