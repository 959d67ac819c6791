"""How far a loss can still fall, from one Newton step.

Let the step change a row's linear predictor by d, where its loss has the slope s and the curvature w. The slopes
s + w d are orthogonal to every term, so the tangents with those slopes sum to the same whatever the coefficients, and
no fit has a smaller loss than that sum. The duality gap is how far the tangents lie below the present losses.

For the losses here a row's part of the gap is a Kullback-Leibler divergence, between masses m and m (1 + r), where
the sum of m r^2 is w d^2. It is at most w d^2 (1 + shrinkage) / 2, with `shrinkage` the largest -r.

A shrinkage above 1 asks for a slope that the loss never has, as it does for ever where rows are separated. That
line stays below the loss only so far, and is lowered until it does so for all of the row's `reach`.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.families import Family
from betahat.families.binomial import Binomial
from betahat.families.links import LOGIT
from betahat.families.multinomial import Multinomial
from betahat.families.negative_binomial import NegativeBinomial
from betahat.families.proportion import Proportion
from betahat.families.tweedie import Gamma, Poisson, Tweedie


class Bends(NamedTuple):
    """How the rows' losses bend, in the shape (fits, outputs, rows). With many classes `curvatures` are probabilities.

    A change d of the linear predictor has the shrinkage -d * `down` or d * `up`, whichever is positive.
    """

    curvatures: np.ndarray
    down: np.ndarray | float
    up: np.ndarray | float

    def relative(self, changes: np.ndarray) -> np.ndarray:
        """Changes of the linear predictors, less the part common to all classes, which moves no probability."""
        if changes.shape[1] == 1:
            return changes
        return changes - (changes * self.curvatures).sum(axis=1, keepdims=True)

    def shrinkages(self, changes: np.ndarray) -> np.ndarray:
        falling = changes * -self.down
        return np.maximum(falling, changes * self.up, out=falling)

    def gaps(self, changes: np.ndarray, weights: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Each fit's duality gap over these rows, from the `relative` changes that its Newton step makes."""
        curvatures, squares, cubes = self.curvatures * weights, changes * changes, self.shrinkages(changes)
        cubes *= squares
        gaps = (np.vecdot(squares, curvatures) + np.vecdot(cubes, curvatures)) / 2
        # Where the shrinkage is above 1 so is |d|, and this is more than the part of w d that no slope allows.
        excess = np.maximum(np.subtract(cubes, squares, out=cubes), 0, out=cubes)
        return (gaps + np.vecdot(excess, curvatures * reach)).sum(axis=1)


def _is_logistic(family: Family) -> bool:
    return isinstance(family, Binomial | Proportion) and family.link == LOGIT


def has_gap(family: Family) -> bool:
    return _is_logistic(family) or isinstance(family, Multinomial | Poisson | Gamma | Tweedie | NegativeBinomial)


def bends_of(family: Family, linear: np.ndarray, slopes: np.ndarray, y: np.ndarray) -> Bends:
    """For a family that `has_gap`, from the linear predictors and the slopes of the losses there."""
    if _is_logistic(family):
        probabilities = slopes + y
        against = 1 - probabilities
        return Bends(probabilities * against, against, probabilities)
    if isinstance(family, Multinomial):
        return Bends(slopes + (y == np.arange(family.classes)[:, None]), 1.0, 0.0)
    curvatures = family.curvatures(linear, y)
    if isinstance(family, NegativeBinomial):
        shares = special.expit(linear - np.log(family.theta))
        return Bends(curvatures, 1 - shares, shares)
    power = family.power if isinstance(family, Tweedie) else 2.0 if isinstance(family, Gamma) else 1.0
    return Bends(curvatures, 2 - power, power - 1)
