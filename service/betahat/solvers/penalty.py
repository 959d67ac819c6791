"""Penalties and bounds, as the solvers take them."""

from typing import NamedTuple

import numpy as np


class Penalty(NamedTuple):
    """sum(l1 * |w|) + sum(l2 * w^2) / 2, subject to lower <= w <= upper. Each array has the shape of w."""

    l1: np.ndarray
    l2: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Penalty":
        return cls(np.zeros(size), np.zeros(size), np.full(size, -np.inf), np.full(size, np.inf))

    def scaled(self, strength: float) -> "Penalty":
        return Penalty(self.l1 * strength, self.l2 * strength, self.lower, self.upper)

    def take(self, members: np.ndarray) -> "Penalty":
        return Penalty(*(array[members] for array in self))

    @property
    def is_bounded(self) -> bool:
        return bool(np.count_nonzero(np.isfinite(self.lower)) or np.count_nonzero(np.isfinite(self.upper)))

    @property
    def is_smooth(self) -> bool:
        return not self.l1.any() and not self.is_bounded

    def value(self, w: np.ndarray) -> float:
        return float(self.l1 @ abs(w) + self.l2 @ (w * w) / 2)

    def clip(self, w: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(w, self.lower), self.upper)

    def unmet(self, w: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """The steepest slope that the L1 part and the bounds leave at `w`. It is zero at the optimum.

        `slope` is the gradient of all that is smooth.
        """
        # At zero the L1 part takes up as much of the slope as it can.
        unmet = slope + np.where(w == 0, -np.minimum(np.maximum(slope, -self.l1), self.l1), np.copysign(self.l1, w))
        unmet[np.where(unmet > 0, w <= self.lower, w >= self.upper)] = 0
        return unmet
