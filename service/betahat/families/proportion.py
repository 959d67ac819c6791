"""The binomial family in general: a proportion of trials, or two classes, under any of three links."""

from typing import ClassVar, Literal

import numpy as np
from scipy import special

from betahat.families.base import Family
from betahat.families.links import CLOGLOG, LOGIT, PROBIT, Link

BinomialLink = Literal["logit", "probit", "cloglog"]
# Minus the log of a probability, with its first and second derivative by the linear predictor.
Surprise = tuple[np.ndarray, np.ndarray, np.ndarray]


def _of_logit(linear: np.ndarray) -> Surprise:
    against = special.expit(-linear)
    return -special.log_expit(linear), -against, against * special.expit(linear)


def _of_probit(linear: np.ndarray) -> Surprise:
    linear = np.clip(linear, -1e4, 37)
    # The density over the distribution function.
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-linear / np.sqrt(2))
    return -special.log_ndtr(linear), -ratio, ratio * (ratio + linear)


def _of_cloglog(linear: np.ndarray) -> tuple[Surprise, Surprise]:
    hazard = np.exp(np.clip(linear, -300, 300))
    probability = -np.expm1(-hazard)
    ratio = hazard * np.exp(-hazard) / probability
    of_success = -np.log(probability), -ratio, np.maximum(ratio * (ratio + hazard - 1), 0)
    return of_success, (hazard, hazard, hazard)


class Proportion(Family, frozen=True, tag="proportion"):
    """A row's weight is its number of trials."""

    link_name: BinomialLink

    metric: ClassVar[str] = "deviance"
    loss_name: ClassVar[str] = "deviance"
    is_canonical: ClassVar[bool] = False
    targets: ClassVar[str] = "from 0 to 1"

    @property
    def link(self) -> Link:
        return {"logit": LOGIT, "probit": PROBIT, "cloglog": CLOGLOG}[self.link_name]

    def allows(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    def _surprises(self, linear: np.ndarray) -> tuple[Surprise, Surprise]:
        """Of a success and of a failure."""
        if self.link_name == "cloglog":
            return _of_cloglog(linear)
        symmetric = _of_logit if self.link_name == "logit" else _of_probit
        value, slope, curvature = symmetric(-linear)
        return symmetric(linear), (value, -slope, curvature)

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        success, failure = self._surprises(linear)
        losses = y * success[0] + (1 - y) * failure[0] - _entropy(y)
        return losses[:, 0], y * success[1] + (1 - y) * failure[1]

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        success, failure = self._surprises(linear)
        return y * success[2] + (1 - y) * failure[2]

    def information(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        success, failure = self._surprises(linear)
        return -success[1] * failure[1]

    def start(self, mean: float) -> np.ndarray:
        return super().start(float(np.clip(mean, 1e-9, 1 - 1e-9)))

    def likelihood_constants(self, y: np.ndarray, weights: np.ndarray | float) -> np.ndarray | float:
        successes = weights * y
        combinations = -special.betaln(successes + 1, weights - successes + 1) - np.log1p(weights)
        return -2 * (combinations - weights * _entropy(y))


class LinkedBinomial(Proportion, frozen=True, tag="linked_binomial"):
    """Two classes. Under the logit link `Binomial` gives the same, and faster."""

    gives_probabilities: ClassVar[bool] = True
    metric: ClassVar[str] = "log_loss"


def _entropy(y: np.ndarray) -> np.ndarray:
    y = y.astype(float, copy=False)
    return special.entr(y) + special.entr(1 - y)
