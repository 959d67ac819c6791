"""The negative binomial family: counts whose variance is mean + mean^2 / theta."""

from typing import ClassVar

import numpy as np
from scipy import special

from betahat.families.tweedie import LogLinear, safe_exp

# Counts that vary no more than Poisson's have their maximum at an infinite theta.
LEAST_THETA, MOST_THETA = 1e-8, 1e6


class NegativeBinomial(LogLinear, frozen=True, tag="negative_binomial"):
    theta: float

    is_canonical: ClassVar[bool] = False

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, theta = safe_exp(linear), self.theta
        # The textbook's y log(y / mean) - (y + theta) log((y + theta) / (mean + theta)), regrouped so that large
        # counts do not cancel.
        of_counts = y * (np.logaddexp(0, np.log(theta) - linear) - np.log1p(theta / np.where(y > 0, y, 1)))
        larger, smaller = np.maximum(means, y), np.minimum(means, y)
        of_theta = theta * np.sign(means - y) * np.log1p((larger - smaller) / (smaller + theta))
        return (of_counts + of_theta)[:, 0], theta * (means - y) / (means + theta)

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        return self.information(linear, y) * (y + self.theta) / (safe_exp(linear) + self.theta)

    def information(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        return self.theta * special.expit(linear - np.log(self.theta))

    def scale(self, mean: float) -> float:
        return mean * self.theta / (mean + self.theta)

    def likelihood_constants(self, y: np.ndarray, weights: np.ndarray | float) -> np.ndarray | float:
        theta = self.theta
        combinations = -special.betaln(theta, y + 1) - np.log(theta + y)
        saturated = combinations - theta * np.log1p(y / theta) + special.xlogy(y, y / (theta + y))
        return -2 * weights * saturated

    @property
    def extra_parameters(self) -> int:
        return 1


def best_theta(y: np.ndarray, means: np.ndarray, weights: np.ndarray | None) -> float:
    """The theta of greatest likelihood for these counts and means."""
    from scipy.optimize import brentq

    distinct, place = np.unique(y, return_inverse=True)
    weights = np.ones(len(y)) if weights is None else weights
    weight_of_count = np.bincount(place, weights)

    def score(log_theta: float) -> float:
        theta = np.exp(log_theta)
        of_counts = weight_of_count @ (special.digamma(distinct + theta) - special.digamma(theta))
        return of_counts + weights @ ((means - y) / (means + theta) - np.log1p(means / theta))

    low, high = np.log([LEAST_THETA, MOST_THETA])
    if score(high) >= 0 or score(low) <= 0:
        return MOST_THETA if score(high) >= 0 else LEAST_THETA
    return float(np.exp(brentq(score, low, high, xtol=1e-12)))
