"""Figures that show where numeric predictions go wrong: deviance residuals, and actual against expected."""

from typing import NamedTuple

import numpy as np

from betahat.metrics.regression import MeanFamily
from betahat.metrics.scored import Scored

GROUPS = 10


def deviance_residuals(scored: Scored, family: MeanFamily) -> np.ndarray:
    """As R's. A weight that counts rows repeats a residual, and does not enlarge it."""
    weights = 1.0 if scored.weights is None or scored.counted else scored.weights
    sizes = np.sqrt(weights * np.maximum(family.deviances(scored.actual, scored.predicted), 0))
    return np.sign(scored.actual - scored.predicted) * sizes


class Deciles(NamedTuple):
    """`places` are from 1 to 10. Where predictions tie, some are absent."""

    places: np.ndarray
    actual: np.ndarray
    expected: np.ndarray


def by_decile(scored: Scored, exposures: np.ndarray | None = None) -> Deciles:
    """Means in tenths of the weight, from the lowest prediction. With exposures: rates, in tenths of the exposure."""
    weights = np.ones(len(scored.actual)) if scored.weights is None else scored.weights
    rates, sizes = scored.predicted, weights
    if exposures is not None:
        # Dividing leaves rounding errors, which must not part rows of one rate.
        rates, sizes = np.log(np.maximum(rates / exposures, np.finfo(float).tiny)).round(10), weights * exposures
    ranks = np.unique(rates, return_inverse=True)[1]
    shares = np.bincount(ranks, sizes) / sizes.sum()
    groups = np.minimum((GROUPS * (shares.cumsum() - shares / 2)).astype(int), GROUPS - 1)[ranks]
    size, actual, expected = (
        np.bincount(groups, values) for values in (sizes, weights * scored.actual, weights * scored.predicted)
    )
    present = np.flatnonzero(size)
    return Deciles(present + 1, actual[present] / size[present], expected[present] / size[present])
