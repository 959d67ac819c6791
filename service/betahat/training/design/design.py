"""The raw terms that passes over the rows compute, once for all folds.

A fold's own terms depend on its training rows: their means fill the gaps, and a level they lack counts
as their average. Each such term is a linear combination of raw terms, so no fold needs a pass of its own.
For that the raw terms hold every level, baseline included, fill gaps with a fixed value, and include
each product again with gap indicators in place of its numbers.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from betahat.models.terms import Factor, Term, TermGroup, categories_of, terms_of, width_of
from betahat.models.variables import MISSING, Variable
from betahat.training.design.block import Block

# Up to this many dummies, one dense product beats counting codes.
MOST_DENSE_DUMMIES = 32
# A term is shifted to its median when that is this many times its spread from zero.
FAR_FROM_ZERO = 8


class Design:
    def __init__(self, inputs: Sequence[Variable], families: list[TermGroup]) -> None:
        self.inputs = inputs
        self.numbers = [index for index, column in enumerate(inputs) if column.levels is None]
        self.categories = [index for index, column in enumerate(inputs) if column.levels is not None]
        self.has_gaps = any(inputs[index].gaps for index in self.numbers)
        self.families = families
        raw = dict.fromkeys(families)
        if self.has_gaps:
            raw |= dict.fromkeys(variant for group in families for variant in self.gap_variants(group))
        self.spans: dict[TermGroup, range] = {}
        self.size = 1
        for group in raw:
            width = width_of(group, inputs) if self.categories else 1
            self.spans[group] = range(self.size, self.size + width)
            self.size += width
        self.with_levels = [group for group in raw if self.categories and categories_of(group, inputs)]
        dummies = sum(len(self.spans[group]) for group in self.with_levels)
        self._coded = self.with_levels if dummies > MOST_DENSE_DUMMIES else []
        plain = [(Factor(index),) for index in self.numbers]
        placed = {*plain, *self._coded}
        self._computed = [group for group in raw if group not in placed]
        self._dense_index = self.positions(plain + self._computed)
        self._coded_index = self.positions(self._coded)
        self._row_of = {index: row for row, index in enumerate(self.numbers)}
        self.fills = np.zeros(len(inputs))
        self.shift = np.zeros(self.size)

    def positions(self, families: Sequence[TermGroup]) -> np.ndarray:
        return np.array([position for group in families for position in self.spans[group]], np.intp)

    @cached_property
    def terms(self) -> list[Term]:
        """The term at each position that a model can use. Position 0, the constant, has no factors."""
        if not self.categories:
            return [(), *self.families]
        return [(), *(term for group in self.families for term in terms_of(group, self.inputs))]

    @property
    def is_coded(self) -> bool:
        return bool(self._coded)

    @property
    def values_a_row(self) -> int:
        return len(self._dense_index) + len(self._coded)

    def gap_variants(self, group: TermGroup) -> Iterator[TermGroup]:
        """The group, then the same with gap indicators in place of each subset of its imputed numbers."""
        choices = []
        for factor in group:
            column = self.inputs[factor.input]
            imputed = column.gaps and column.levels is None and factor.level is None
            choices.append([factor, Factor(factor.input, level=MISSING)] if imputed else [factor])
        return product(*choices)

    def centre_on(self, numbers: np.ndarray, codes: dict[int, np.ndarray], means: list[float], shift: bool) -> None:
        """Take fills and shifts from a few rows. They change no answer, and keep digits from cancelling.

        Medians resist outliers; the dataset's `means` serve where these rows have only gaps.
        """
        for index, values in zip(self.numbers, numbers, strict=True) if self.has_gaps else ():
            present = np.sort(values[~np.isnan(values)])
            self.fills[index] = present[len(present) // 2] if len(present) else means[index]
        if shift:
            values = np.sort(self.block(numbers, codes).dense, axis=1)
            low, median, high = (values[:, (values.shape[1] - 1) * tenth // 10] for tenth in (1, 5, 9))
            self.shift[self._dense_index] = np.where(abs(median) > FAR_FROM_ZERO * (high - low), median, 0)
            indicators = [f for f in self._computed if any(factor.level == MISSING for factor in f)]
            self.shift[self.positions(self.with_levels + indicators)] = 0

    def block(self, numbers: np.ndarray, codes: dict[int, np.ndarray]) -> Block:
        """`numbers` has a row for each numeric input. With nothing to add or shift it is used in place."""
        rows = numbers.shape[1]
        shift = self.shift[self._dense_index, None]
        gaps = np.isnan(numbers) if self.has_gaps else None
        dense = numbers
        if self._computed:
            dense = np.empty((len(self._dense_index), rows))
            dense[: len(numbers)] = numbers
            if gaps is not None:
                np.copyto(dense[: len(numbers)], self.fills[self.numbers, None], where=gaps)

        def evaluate(group: TermGroup) -> tuple[np.ndarray | float, np.ndarray | None]:
            value: np.ndarray | float = 1.0
            slot = None
            for index, power, level in group:
                if index in codes:
                    width = self.inputs[index].width
                    own = codes[index] % width if self.inputs[index].gaps else codes[index]
                    slot = own if slot is None else slot * width + own
                elif level == MISSING and gaps is not None:
                    value = value * gaps[self._row_of[index]]
                else:
                    value = value * dense[self._row_of[index]] ** power
            return value, slot

        filled = len(numbers)
        for group in self._computed:
            value, slot = evaluate(group)
            width = len(self.spans[group])
            dense[filled : filled + width] = value if slot is None else (np.arange(width)[:, None] == slot) * value
            filled += width
        coded = None
        if self._coded:
            values, slots = np.ones((rows, len(self._coded))), np.empty((len(self._coded), rows), np.int32)
            filled = 0
            for column, group in enumerate(self._coded):
                value, slot = evaluate(group)
                assert slot is not None
                np.add(slot, filled, out=slots[column], casting="unsafe")
                if isinstance(value, np.ndarray):
                    values[:, column] = value
                filled += len(self.spans[group])
            starts = np.arange(0, slots.size + 1, len(self._coded), dtype=np.int32)
            coded = sparse.csr_array((values.ravel(), slots.T.ravel(), starts), (rows, filled))
        if shift.any():
            dense = np.subtract(dense, shift, out=None if dense is numbers else dense)
        return Block(self.size, dense, self._dense_index, coded, self._coded_index)
