"""Rows with a known outcome and a prediction: what every metric is computed from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Scored:
    """`actual` is a number or a class's index. `predicted` has one column for each class past two.

    `folds` is set for out-of-fold rows, where AUC is the mean over the folds: scores from different
    fits are not on one scale. Leave-one-out rows (`alone`) have no AUC for the same reason.
    """

    actual: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray | None = None
    folds: np.ndarray | None = None
    alone: bool = False
    # Whether the weights count rows, so that a row of weight w is as much evidence as w rows.
    counted: bool = False
    # Rows that share a number here may share their errors.
    clusters: np.ndarray | None = None
    # What each row's linear predictor has before any term, such as the logarithm of its exposure.
    offsets: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Scored":
        taken: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **taken)

    def by_fold(self) -> list["Scored"]:
        if self.folds is None:
            return [self]
        present = np.flatnonzero(np.bincount(self.folds))
        return [self.take(np.flatnonzero(self.folds == fold)) for fold in present]

    def against_rest(self, index: int) -> "Scored":
        return replace(self, actual=self.actual == index, predicted=self.predicted[:, index])

    @property
    def total(self) -> float:
        return float(len(self.actual) if self.weights is None else self.weights.sum())

    @property
    def rows(self) -> int:
        return round(self.total) if self.counted else len(self.actual)

    def mean(self, values: np.ndarray) -> float:
        return float(values.sum() if self.weights is None else self.weights @ values) / self.total

    def mean_square(self, values: np.ndarray) -> float:
        return float(values @ (values if self.weights is None else self.weights * values)) / self.total


def ratio(numerator: float, denominator: float) -> float:
    """NaN where the denominator is zero."""
    return numerator / denominator if denominator else np.nan
