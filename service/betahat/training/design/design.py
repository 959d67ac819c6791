"""The raw terms that passes over the rows compute, once for all folds.

A fold's own terms depend on its training rows: their means fill missing values, and a level they lack counts as their
average. Each such term is a linear combination of raw terms, so no fold needs a pass of its own. For that the raw terms
hold every level, baseline included, fill missing values with a fixed number, and include each product again with
indicators of missing values in place of its numbers.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from betahat.errors import listing
from betahat.models.terms import Factor, TermEvaluator, TermGroup, categories_of, name_of
from betahat.models.variables import MISSING, Values, Variable, VariableLayout
from betahat.training.design.absorbed_block import AbsorbedBlock
from betahat.training.design.block import Block
from betahat.training.design.coded import CodedTerms, Packing
from betahat.training.design.features import Feature
from betahat.training.design.levels import TermList, widest_lone_category

# Up to this many dummies, or this many values of them, one dense product beats counting codes.
MOST_DENSE_DUMMIES, MOST_DENSE_VALUES = 32, 1 << 16
# A term is shifted to its median when that is this many times its spread from zero.
FAR_FROM_ZERO = 8
MOST_NAMED = 8


class Design:
    """Each raw term has a position. Position 0 is the constant, and the model's own terms follow it."""

    def __init__(self, variables: Sequence[Variable], features: list[Feature], rows: int, absorbs: bool) -> None:
        self.variables = variables
        self.features = features
        self.layout = layout = VariableLayout(variables)
        self.groups = groups = [group for feature in features for group in feature.groups]
        self.imputes_numbers = any(variables[index].nullable for index in layout.numbers)
        # Each variable's own sums are needed even where a formula uses it only within other terms.
        raw = dict.fromkeys([*groups, *((Factor(index),) for index in range(len(variables)))])
        if self.imputes_numbers:
            raw |= dict.fromkeys([variant for group in raw for variant in self.missing_variants(group)])
        # The positions of each group's terms, in which the last category's level changes fastest.
        self.spans: dict[TermGroup, range] = {}
        self.size = 1
        for group in raw:
            width = prod(self.widths_of(group)) if layout.categories else 1
            self.spans[group] = range(self.size, self.size + width)
            self.size += width
        self.groups_with_levels = [group for group in raw if layout.categories and categories_of(group, variables)]
        dummies = sum(len(self.spans[group]) for group in self.groups_with_levels)
        self._coded = self.groups_with_levels if dummies > max(MOST_DENSE_DUMMIES, MOST_DENSE_VALUES // rows) else []
        plain = [(Factor(index),) for index in layout.numbers]
        placed = {*plain, *self._coded}
        # The absorbed category, if there is one, and the positions of its levels.
        self.absorbed: int | None = None
        self.level_span = slice(self.size, self.size)
        if absorbs and (widest := widest_lone_category(groups, variables)) is not None:
            span = self.spans[(Factor(widest),)]
            self.absorbed, self.level_span = widest, slice(span.start, span.stop)
            self._coded = [group for group in self._coded if group != (Factor(widest),)]
        self._packing = self._packed(rows)
        self._computed = [group for group in raw if group not in placed]
        self._dense_positions = self.positions(plain + self._computed)
        self._coded_positions = self.positions(self._coded)
        # What stands in for a missing value of each numeric variable, and what is subtracted from each raw term.
        self.fills = np.zeros(len(layout.numbers))
        self.shift = np.zeros(self.size)
        # What is subtracted from some variables, by their index, before the terms are formed.
        self.centres: dict[int, float] = {}
        # Each term's median in a few typical rows, and the width of their middle 80%.
        self.medians, self.typical_spreads = np.zeros((2, self.size))

    def _packed(self, rows: int) -> Packing | None:
        """It puts the coded groups in the order in which they are packed: dummies first, from the narrowest."""
        with_numbers = {group for group in self._coded if len(categories_of(group, self.variables)) < len(group)}
        self._coded = sorted(self._coded, key=lambda group: (group in with_numbers, len(self.spans[group])))
        widths = [len(self.spans[group]) for group in self._coded]
        return Packing(widths, len(widths) - len(with_numbers), rows) if widths else None

    def widths_of(self, group: TermGroup) -> list[int]:
        return [self.variables[category].width for category in categories_of(group, self.variables)]

    def positions(self, groups: Sequence[TermGroup]) -> np.ndarray:
        spans = [self.spans[group] for group in groups]
        if len(spans) == 1:
            return np.arange(spans[0].start, spans[0].stop)
        return np.array([position for span in spans for position in span], np.intp)

    def placed(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """From the shape (any, these positions) to (any, all positions), with zeros at the rest."""
        placed = np.zeros((len(values), self.size))
        if self.absorbed is None:
            placed[:, positions] = values
            return placed
        # NumPy would go down the columns, which long rows make slow.
        for row, of_row in zip(placed, values, strict=True):
            row[positions] = of_row
        return placed

    @property
    def absorbed_levels(self) -> int:
        return self.level_span.stop - self.level_span.start

    @property
    def corner_size(self) -> int:
        """The number of raw terms that are not absorbed."""
        return self.size - self.absorbed_levels

    @cached_property
    def every_level(self) -> dict[TermGroup, frozenset[int]]:
        """The categories that have no baseline, for each group that has any such."""
        whole = (feature for feature in self.features if feature.every_level)
        return {group: feature.every_level for feature in whole for group in feature.groups}

    def position_of(self, factor: Factor) -> int:
        """The position of a plain number, or of its indicator of missing values."""
        return self.spans[(factor,)].start

    @cached_property
    def terms(self) -> TermList:
        """The term at each position that a model can use. The constant has no factors."""
        others = self.groups
        if self.layout.categories:
            groups = (group for group in self.groups if group[0].variable != self.absorbed)
            others = [term for group in groups for term in product(*map(self._at_each_level, group))]
        return TermList([(), *others], self.level_span, self.absorbed, self.variables)

    def _at_each_level(self, factor: Factor) -> list[Factor]:
        variable = self.variables[factor.variable]
        if variable.levels is None:
            return [factor]
        levels = [*range(len(variable.levels)), *([MISSING] if variable.nullable else [])]
        return [Factor(factor.variable, level=level) for level in levels]

    def names(self, positions: np.ndarray) -> list[str]:
        return [name_of(term, self.variables) for term in self.terms.take(positions)]

    def listing(self, positions: np.ndarray) -> str:
        """The first few terms' names, and a count of the rest."""
        names = self.names(positions[:MOST_NAMED])
        return listing(names + [""] * (len(positions) - len(names)), MOST_NAMED)

    def columns_behind(self, positions: np.ndarray) -> list[str]:
        used = (self.variables[factor.variable] for factor in self.terms.factors_at(positions))
        return list(dict.fromkeys(name for variable in used for name in variable.columns))

    @property
    def is_coded(self) -> bool:
        return bool(self._coded) or self.absorbed is not None

    @property
    def values_a_row(self) -> int:
        return len(self._dense_positions) + len(self._coded)

    def missing_variants(self, group: TermGroup) -> Iterator[TermGroup]:
        """The group, then the same with indicators of missing values in place of each subset of its imputed numbers."""
        choices = []
        for factor in group:
            variable = self.variables[factor.variable]
            imputed = variable.nullable and not variable.is_category and factor.level is None
            choices.append([factor, Factor(factor.variable, level=MISSING)] if imputed else [factor])
        return product(*choices)

    def with_centres(self, centres: dict[int, float]) -> "Design":
        centred = copy(self)
        centred.centres = centres
        return centred

    def raw_fill(self, variable: int) -> float:
        """What the raw terms hold for a missing value of that variable."""
        return self.fills[self.layout.row_of[variable]] - self.centres.get(variable, 0.0)

    def with_fills(self, typical: Values, means: Sequence[float]) -> "Design":
        """The design with each variable's median in a few typical rows as its fill, or its mean if they have none.

        Fills and shifts change no answer. They keep digits from cancelling, and medians do so despite outliers.
        """
        filled = copy(self)
        filled.fills = np.array(means, float)
        for row, numbers in enumerate(typical.numbers if self.imputes_numbers else ()):
            if len(present := np.sort(numbers[~np.isnan(numbers)])):
                filled.fills[row] = present[len(present) // 2]
        return filled

    def with_shift(self, typical: Values) -> "Design":
        """The design with each term that lies far from zero shifted by its median in a few typical rows."""
        ordered = np.sort(self.block(typical).dense, axis=1)
        low, median, high = (ordered[:, (typical.rows - 1) * tenth // 10] for tenth in (1, 5, 9))
        shifted = copy(self)
        shifted.shift, shifted.medians, shifted.typical_spreads = np.zeros((3, self.size))
        shifted.medians[self._dense_positions], shifted.typical_spreads[self._dense_positions] = median, high - low
        shifted.shift[self._dense_positions] = np.where(abs(median) > FAR_FROM_ZERO * (high - low), median, 0)
        indicators = [group for group in self._computed if any(factor.level == MISSING for factor in group)]
        shifted.shift[
            self.positions([group for group in self._computed if group in self.groups_with_levels] + indicators)
        ] = 0
        return shifted

    def block(self, values: Values) -> Block:
        """The raw terms of some rows. With nothing to add, fill or shift, the numbers are used in place."""
        evaluator = TermEvaluator(self.layout, values, self.fills, self.centres, self.imputes_numbers)
        dense = self._dense_terms(evaluator) if self._computed else evaluator.numbers
        shift = self.shift[self._dense_positions, None]
        if shift.any():
            dense = np.subtract(dense, shift, out=None if dense is values.numbers else dense)
        coded = self._coded_terms(evaluator, self._packing) if self._packing else None
        fields = self.size, dense, self._dense_positions, coded, self._coded_positions
        if self.absorbed is None:
            return Block(*fields)
        return AbsorbedBlock(*fields, span=self.level_span, slots=self._slots(evaluator, (Factor(self.absorbed),)))

    def _slots(self, evaluator: TermEvaluator, group: TermGroup) -> np.ndarray:
        return evaluator.slots(categories_of(group, self.variables), self.widths_of(group))

    def _dense_terms(self, evaluator: TermEvaluator) -> np.ndarray:
        dense = np.empty((len(self._dense_positions), evaluator.rows))
        start = len(evaluator.numbers)
        dense[:start] = evaluator.numbers
        for group in self._computed:
            width, values = len(self.spans[group]), evaluator.product(group)
            if width > 1:
                values = np.where(np.arange(width)[:, None] == self._slots(evaluator, group), values, 0.0)
            dense[start : start + width] = values
            start += width
        return dense

    def _coded_terms(self, evaluator: TermEvaluator, packing: Packing) -> CodedTerms:
        slots = [self._slots(evaluator, group) for group in self._coded]
        return packing.code(slots, [evaluator.product(group) for group in self._coded])
