"""Families whose variance is a power of the mean, under the log link: Poisson, Tweedie and gamma."""

from typing import ClassVar

import numpy as np
from scipy import special

from betahat.families.base import Family, Totals
from betahat.families.links import LARGEST_EXPONENT, LOG, Link


def safe_exp(values: np.ndarray) -> np.ndarray:
    """A trial step may go far. Its loss must then be huge, and not undefined, even when summed."""
    bounded = np.minimum(values, LARGEST_EXPONENT / 2, dtype=float)
    return np.exp(bounded, out=bounded)


def _y_log_y(y: np.ndarray) -> np.ndarray:
    """It is 0 at 0, as SciPy's `xlogy` is, which takes several times as long."""
    return y * np.log(np.maximum(y, np.finfo(float).tiny))


class LogLinear(Family, frozen=True):
    metric: ClassVar[str] = "deviance"
    loss_name: ClassVar[str] = "deviance"
    targets: ClassVar[str] = "0 or more"

    @property
    def link(self) -> Link:
        return LOG

    def allows(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def start(self, mean: float) -> np.ndarray:
        return np.log([max(mean, 1e-300)])


class Poisson(LogLinear, frozen=True, tag="poisson"):
    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = safe_exp(linear)
        slopes -= y
        linear *= -y
        linear += slopes
        linear += _y_log_y(y)
        return linear[:, 0], slopes

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        return safe_exp(linear)

    def null_means(self, y: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray) -> np.ndarray:
        means = np.exp(offsets - offsets.max())
        means *= np.average(y, weights=weights) / np.average(means, weights=weights)
        return means

    def scale(self, mean: float) -> float:
        return mean

    def likelihood_constants(self, y: np.ndarray, weights: np.ndarray | float) -> np.ndarray | float:
        # Zeros add nothing, and are often most of the rows.
        constants, counted = np.zeros(len(y)), np.flatnonzero(y)
        counts = y[counted]
        constants[counted] = -2 * (_y_log_y(counts) - counts - special.gammaln(counts + 1))
        return weights * constants


def _quasi_criterion(deviance: np.ndarray, totals: Totals) -> np.ndarray:
    """Minus twice the extended quasi-likelihood (Nelder and Pregibon, 1987), up to a constant. It only ranks fits."""
    return totals.rows * np.log(np.maximum(deviance, totals.negligible_deviance) / totals.rows)


class QuasiPoisson(Poisson, frozen=True, tag="quasipoisson"):
    estimates_dispersion: ClassVar[bool] = True
    has_likelihood: ClassVar[bool] = False

    def minus_twice_log_likelihood(self, deviance: np.ndarray, totals: Totals) -> np.ndarray:
        return _quasi_criterion(deviance, totals)


class Gamma(LogLinear, frozen=True, tag="gamma"):
    estimates_dispersion: ClassVar[bool] = True
    is_canonical: ClassVar[bool] = False
    targets: ClassVar[str] = "above 0"

    def allows(self, y: np.ndarray) -> np.ndarray:
        return y > 0

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_ratios = np.subtract(np.log(y), linear, out=linear)
        slopes = np.subtract(1, safe_exp(log_ratios))
        return -(slopes + log_ratios)[:, 0], slopes

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        return y * safe_exp(-linear)

    def information(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        return np.ones(linear.shape)

    def likelihood_constants(self, y: np.ndarray, weights: np.ndarray | float) -> np.ndarray | float:
        return 2 * weights * np.log(y)

    def minus_twice_log_likelihood(self, deviance: np.ndarray, totals: Totals) -> np.ndarray:
        """As in R, at the shape a = weight / deviance: a row has a log(a) - lgamma(a) - a (1 + its loss) - log(y)."""
        deviance = np.maximum(deviance, 1e-20 * totals.weight)
        shape = totals.weight / deviance
        per_weight = shape * np.log(shape) - special.gammaln(shape) - shape
        # At a large shape those terms cancel, and Stirling's series gives what they leave.
        per_weight = np.where(shape < 1e4, per_weight, np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape))
        return totals.constant - 2 * totals.weight * per_weight + shape * deviance


class Tweedie(LogLinear, frozen=True, tag="tweedie"):
    """A Poisson number of gamma amounts, whose variance is the mean to a `power` between 1 and 2."""

    power: float

    estimates_dispersion: ClassVar[bool] = True
    is_canonical: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = False

    def _parts(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """mean^(2 - power), and y times mean^(1 - power)."""
        return safe_exp((2 - self.power) * linear), y * safe_exp((1 - self.power) * linear)

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (rising, falling), power = self._parts(linear, y), self.power
        saturated = y ** (2 - power) / ((1 - power) * (2 - power))
        return (rising / (2 - power) - falling / (1 - power) + saturated)[:, 0], rising - falling

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        rising, falling = self._parts(linear, y)
        return (2 - self.power) * rising + (self.power - 1) * falling

    def information(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        return safe_exp((2 - self.power) * linear)

    def scale(self, mean: float) -> float:
        return mean ** (2 - self.power)

    def minus_twice_log_likelihood(self, deviance: np.ndarray, totals: Totals) -> np.ndarray:
        return _quasi_criterion(deviance, totals)
