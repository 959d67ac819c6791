"""The first Newton step of every move from one fit, and a floor under each move's loss. All share one Hessian."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from betahat.training.linear.duality_gap import Bends
from betahat.training.linear.held_likelihood import HeldLikelihood, Piece

# One Hessian covers the present columns and about this many that may join them.
JOINING_A_HESSIAN = 128


class FirstSteps(NamedTuple):
    """For each move: its padded columns, where its step leads, the loss foreseen there, and a floor under its loss."""

    columns: np.ndarray
    coefficients: np.ndarray
    foreseen: np.ndarray
    floors: np.ndarray


def _times(coefficients: np.ndarray, columns: np.ndarray, piece: Piece) -> np.ndarray:
    """From the shape (fits, columns, outputs) to their products with those columns: (fits, outputs, rows)."""
    fits, _, outputs = coefficients.shape
    if 3 * len(columns) < len(piece.x):
        by_output, x = coefficients.mT, piece.x[columns]
    else:
        # Multiplying the other columns by zero costs less than copying these.
        by_output, x = np.zeros((fits, outputs, len(piece.x))), piece.x
        by_output[..., columns] = coefficients.mT
    return (by_output.reshape(fits * outputs, len(x)) @ x).reshape(fits, outputs, -1)


class Expansion:
    """The loss to second order around a fit of some `columns`. A move adds or drops a block of columns."""

    def __init__(self, held: HeldLikelihood, columns: np.ndarray, coefficients: np.ndarray) -> None:
        self._held, self._columns, self._point = held, columns, coefficients.ravel()
        self.coefficients = coefficients
        self._at = [held.slopes(piece, _times(coefficients[None], columns, piece)) for piece in held.pieces]
        self.loss = sum(float(at.losses[0]) for at in self._at)

    def _flattened(self, columns: np.ndarray) -> np.ndarray:
        """The places of those columns' coefficients, once they are flattened."""
        outputs = self._held.outputs
        return columns if outputs == 1 else (columns[:, None] * outputs + np.arange(outputs)).ravel()

    def _gradient_and_hessian(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where few columns are left out, one Hessian of them all serves both the additions and the drops."""
        if self._held.padding - len(self._columns) > JOINING_A_HESSIAN:
            return self._derivatives(columns)
        (gradient, hessian), places = self._of_every_column, self._flattened(columns)
        return gradient[places], hessian[places][:, places]

    @cached_property
    def _of_every_column(self) -> tuple[np.ndarray, np.ndarray]:
        return self._derivatives(slice(-1))

    def _derivatives(self, columns: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        gradient: Any = 0
        hessian: Any = 0
        for piece, at in zip(self._held.pieces, self._at, strict=True):
            x = piece.x[columns]
            gradient += x @ at.slopes[0].T
            hessian += self._held.hessians(piece, x[None], at.bends)[0]
        self._held.damp(hessian)
        return gradient.ravel(), hessian

    def _membership(self, blocks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """With the blocks' coefficients laid end to end: which each block has, and which pairs share a block."""
        numbers = np.arange(len(blocks))
        owners = numbers.repeat([len(block) * self._held.outputs for block in blocks])
        return numbers[:, None] == owners, owners[:, None] == owners

    def _changes(self, columns: np.ndarray, steps: np.ndarray) -> Iterator[tuple[Piece, Bends, np.ndarray]]:
        """Each piece, how its losses bend, and what the flattened steps do to its linear predictors."""
        for piece, at in zip(self._held.pieces, self._at, strict=True):
            linear = _times(steps.reshape(len(steps), len(columns), -1), columns, piece)
            yield piece, at.bends, self._held.changes(at.bends, linear)

    def _gaps(self, columns: np.ndarray, steps: np.ndarray) -> np.ndarray:
        parts = [bends.gaps(changes, p.weights, p.reach) for p, bends, changes in self._changes(columns, steps)]
        return sum(parts[1:], parts[0])

    def adding(self, blocks: list[np.ndarray]) -> FirstSteps:
        """A move's columns are the present ones and then its own."""
        widths = np.array([len(block) for block in blocks])
        is_own = np.arange(widths.max()) < widths[:, None]
        edges = [0, *np.flatnonzero(np.diff(widths.cumsum() // JOINING_A_HESSIAN)) + 1, len(blocks)]
        batches = [self._adding(blocks[start:stop]) for start, stop in pairwise(edges)]
        present_steps, own_steps, foreseen, floors = map(np.concatenate, zip(*batches, strict=True))
        present, outputs = self.coefficients.shape
        columns = np.full((len(blocks), present + is_own.shape[1]), self._held.padding)
        columns[:, :present], columns[:, present:][is_own] = self._columns, np.concatenate(blocks)
        coefficients = np.zeros((*columns.shape, outputs))
        coefficients[:, :present] = self.coefficients + present_steps.reshape(len(blocks), present, outputs)
        coefficients[:, present:][is_own] = own_steps.reshape(-1, outputs)
        return FirstSteps(columns, coefficients, foreseen, floors)

    def _adding(self, blocks: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        """Each move's step of the present coefficients, the blocks' own steps, foreseen losses and floors."""
        columns, size = np.concatenate([self._columns, *blocks]), len(self._point)
        gradient, hessian = self._gradient_and_hessian(columns)
        (member, same_block), between = self._membership(blocks), hessian[size:, :size]
        # Eliminate the present coefficients. Each block then has a small system of its own, and one call solves all.
        solved = np.linalg.solve(hessian[:size, :size], np.column_stack([gradient[:size], between.T]))
        own_hessians = (hessian[size:, size:] - between @ solved[:, 1:]) * same_block
        own_steps = np.linalg.solve(own_hessians, between @ solved[:, 0] - gradient[size:])
        joined = member * own_steps
        steps = np.hstack([-solved[:, 0] - joined @ solved[:, 1:].T, joined])
        return steps[:, :size], own_steps, self.loss + steps @ gradient / 2, self.loss - self._gaps(columns, steps)

    def dropping(self, blocks: list[np.ndarray]) -> FirstSteps:
        """A move's columns are the present ones, with padding in place of its own."""
        columns, outputs = self._columns, self._held.outputs
        gradient, hessian = self._gradient_and_hessian(columns)
        (member, same_block), leaving = self._membership(blocks), np.searchsorted(columns, np.concatenate(blocks))
        is_own = np.zeros((len(blocks), len(columns)), bool)
        is_own[:, leaving], leaving = member[:, ::outputs], self._flattened(leaving)
        solved = np.linalg.solve(hessian, np.column_stack([gradient, np.eye(len(gradient))[:, leaving]]))
        onward, inverse = -solved[:, 0], solved[:, 1:]
        # A Lagrange multiplier pushes each leaving coefficient to zero, at the cost of Wald's statistic.
        own_inverses = inverse[leaving] * same_block
        multipliers = member * np.linalg.solve(own_inverses, (self._point + onward)[leaving])
        pushes, costs = -multipliers @ inverse.T, multipliers @ self._point[leaving]
        # Any share of the push gives a floor too, so take no more than the rows that matter have the slopes for.
        shrinkages = np.ones(len(blocks))
        for piece, bends, changes in self._changes(columns, pushes):
            matters = bends.curvatures * piece.reach > 1e-3 * bends.curvatures.mean()
            shrinkages = np.maximum(shrinkages, (bends.shrinkages(changes) * matters).max(axis=(1, 2)))
        floors = self.loss + costs / shrinkages - self._gaps(columns, onward + pushes / shrinkages[:, None])
        coefficients = (self._point + onward + pushes).reshape(len(blocks), len(columns), -1)
        coefficients[is_own] = 0
        return FirstSteps(np.where(is_own, self._held.padding, columns), coefficients, self.loss + costs / 2, floors)
