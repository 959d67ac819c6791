"""Penalties and bounds, as the solvers take them."""

from typing import NamedTuple

import numpy as np


class Bounds:
    """lower <= w <= upper. Most fits have none, and the solvers then skip every step that they would need."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.lower, self.upper = lower, upper
        self.exist = bool(np.isfinite(lower).any() or np.isfinite(upper).any())


class Penalty(NamedTuple):
    """sum(l1 * |w|) + sum(l2 * w^2) / 2, within bounds on w. Each array has the shape of w."""

    l1: np.ndarray
    l2: np.ndarray
    bounds: Bounds

    @classmethod
    def none(cls, size: int) -> "Penalty":
        return cls(np.zeros(size), np.zeros(size), Bounds(np.full(size, -np.inf), np.full(size, np.inf)))

    def scaled(self, strength: float) -> "Penalty":
        return Penalty(self.l1 * strength, self.l2 * strength, self.bounds)

    def take(self, members: np.ndarray) -> "Penalty":
        bounds = Bounds(self.bounds.lower[members], self.bounds.upper[members])
        return Penalty(self.l1[members], self.l2[members], bounds)

    @property
    def is_smooth(self) -> bool:
        return not np.count_nonzero(self.l1) and not self.bounds.exist

    @property
    def never_zeroed(self) -> np.ndarray:
        """Marks the coefficients that no strength of this penalty holds at zero."""
        return (self.l1 == 0) | (self.bounds.lower > 0) | (self.bounds.upper < 0)

    def value(self, w: np.ndarray) -> float:
        return float(self.l1.dot(abs(w)) + self.l2.dot(w * w) / 2)

    def clip(self, w: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(w, self.bounds.lower), self.bounds.upper) if self.bounds.exist else w

    def is_inside(self, w: np.ndarray) -> np.ndarray:
        """Marks the coefficients that are at neither of their bounds."""
        return (w > self.bounds.lower) & (w < self.bounds.upper)

    def unmet(self, w: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """The steepest slope that the L1 part and the bounds leave at `w`. It is zero at the optimum.

        `slope` is the gradient of all that is smooth.
        """
        # At zero the L1 part takes up as much of the slope as it can.
        unmet = slope + np.where(w, np.copysign(self.l1, w), np.minimum(np.maximum(-slope, -self.l1), self.l1))
        if self.bounds.exist:
            unmet[np.where(unmet > 0, w <= self.bounds.lower, w >= self.bounds.upper)] = 0
        return unmet
