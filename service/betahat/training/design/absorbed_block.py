"""Rows of a design matrix that has an absorbed category, whose cross-products are bordered matrices."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from betahat.solvers.bordered import Bordered, outside
from betahat.training.design.block import Block, sums_in_cells


@dataclass(frozen=True, kw_only=True)
class AbsorbedBlock(Block):
    """A `Block` of the other terms. The levels lie at `span`, and `slots` has each row's place there."""

    span: slice
    slots: np.ndarray

    @property
    def levels(self) -> int:
        return self.span.stop - self.span.start

    @cached_property
    def others(self) -> Block:
        """Their positions are closed up."""

        def closed_up(positions: Any) -> np.ndarray:
            return np.where(positions < self.span.start, positions, positions - self.levels)

        dense_positions, coded_positions = closed_up(self.dense_positions), closed_up(self.coded_positions)
        return Block(self.size - self.levels, self.dense, dense_positions, self.coded, coded_positions)

    def followed_by(self, blocks: list[Any]) -> "AbsorbedBlock":
        joined: Any = super().followed_by(blocks)
        return replace(joined, slots=np.concatenate([block.slots for block in [self, *blocks]]))

    @property
    def heap_bytes(self) -> int:
        return super().heap_bytes + self.slots.nbytes

    def take(self, rows: np.ndarray | slice) -> "AbsorbedBlock":
        taken: Any = super().take(rows)
        return replace(taken, slots=self.slots[rows])

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        result = super().times(coefficients)
        for of_fit, at_levels in zip(result, coefficients[:, self.span], strict=True):
            of_fit += at_levels.take(self.slots)
        return result

    def combined(self, coefficients: np.ndarray) -> "AbsorbedBlock":
        """The constant, a dense term for each row of `coefficients`, and then the same levels."""
        positions = np.arange(1, len(coefficients) + 1)
        span = slice(1 + len(positions), 1 + len(positions) + self.levels)
        return AbsorbedBlock(
            span.stop, self.times(coefficients), positions, None, positions[:0], span=span, slots=self.slots
        )

    def _level_sums(self, weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.slots, weights, self.levels).astype(float, copy=False)

    def sums(self, weights: np.ndarray) -> np.ndarray:
        result = super().sums(weights)
        for sums, of_set in zip(result, weights, strict=True):
            sums[self.span] = self._level_sums(of_set)
        return result

    def level_sums_by(self, groups: np.ndarray, count: int, weights: np.ndarray) -> sparse.csr_array:
        """The weight at each level in each of `count` groups of rows: shape (groups, levels)."""
        return sums_in_cells(weights, groups, self.slots, (count, self.levels))

    def squares(self, weights: np.ndarray | None) -> np.ndarray:
        result = super().squares(weights)
        result[self.span] = self._level_sums(weights)
        return result

    def cross(self, weights: np.ndarray | None, sums: np.ndarray | None = None) -> Bordered:
        border = self.others.full_sums_by(self.slots, self.levels, weights)
        corner = self.others.cross(weights, border.sum(axis=1) if sums is None else sums[outside(self.span, self.size)])
        return Bordered(self.span, border[0].copy(), border, corner)

    def quadratic(self, form: Bordered) -> np.ndarray:
        """No row is at two levels, so nothing of the form between two levels is needed."""
        with_levels = self.others.times_own(form.border, self.slots)
        return self.others.quadratic(form.corner) + 2 * with_levels + form.of_levels.take(self.slots)

    def full(self) -> np.ndarray:
        result = super().full()
        result[self.span] = np.arange(self.levels)[:, None] == self.slots
        return result
