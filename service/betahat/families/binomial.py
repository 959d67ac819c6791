"""The binomial family: logistic regression."""

from typing import ClassVar

import numpy as np

from betahat.families.base import Family
from betahat.families.links import LARGEST_EXPONENT, LOGIT, Link


class Binomial(Family, frozen=True, tag="binomial"):
    """The target is 1 for the positive class and 0 for the other."""

    gives_probabilities: ClassVar[bool] = True
    metric: ClassVar[str] = "log_loss"
    loss_name: ClassVar[str] = "sum(log loss)"

    @property
    def link(self) -> Link:
        return LOGIT

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # With odds the odds against the row's own class, the loss is log(1 + odds). Every step works in place.
        signs = 1.0 - 2.0 * y
        linear *= signs
        odds = np.exp(np.minimum(linear, LARGEST_EXPONENT, out=linear), out=linear)
        totals = odds + 1
        slopes = np.divide(odds, totals, out=odds)
        slopes *= signs
        return np.log(totals, out=totals)[:, 0], slopes

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        odds = np.exp(-abs(linear))
        return odds / (1 + odds) ** 2

    def start(self, mean: float) -> np.ndarray:
        return super().start(float(np.clip(mean, 1e-9, 1 - 1e-9)))
