"""The normal family: least squares."""

from typing import ClassVar

import numpy as np

from betahat.families.base import Family, Totals
from betahat.families.links import IDENTITY, Link


class Gaussian(Family, frozen=True, tag="gaussian"):
    """The deviance is the residual sum of squares."""

    is_least_squares: ClassVar[bool] = True
    estimates_dispersion: ClassVar[bool] = True
    metric: ClassVar[str] = "mse"
    loss_name: ClassVar[str] = "RSS"

    @property
    def link(self) -> Link:
        return IDENTITY

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        linear -= y
        return linear[:, 0] ** 2 / 2, linear

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        return np.ones(linear.shape)

    def likelihood_constants(self, y: np.ndarray, weights: np.ndarray | float) -> np.ndarray | float:
        return -np.log(weights)

    def minus_twice_log_likelihood(self, deviance: np.ndarray, totals: Totals) -> np.ndarray:
        variance = np.maximum(deviance, totals.negligible_deviance) / totals.rows
        return totals.rows * (np.log(2 * np.pi * variance) + 1) + totals.constant
