"""Paired tests of two models on the same rows. A difference is the first model's figure minus the second's."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betahat.metrics.binary import rank
from betahat.metrics.clusters import Spread, clustered_spread, influences_on_auc, influences_on_mean
from betahat.metrics.scored import Scored


class Comparison(NamedTuple):
    metric: str
    difference: float
    spread: Spread

    def described(self) -> dict[str, Any]:
        difference, error, margin = self.difference, np.sqrt(self.spread.variance), self.spread.margin
        with np.errstate(divide="ignore"):
            distance = np.abs(difference) / error if difference else 0 * error
        return {
            "metric": self.metric,
            "difference": difference,
            "interval": None if np.isnan(margin) else [difference - margin, difference + margin],
            "p_value": 2 * special.stdtr(self.spread.df, -distance),
        }


def _spread_of_mean(values: np.ndarray, weights: np.ndarray | None, counted: bool) -> Spread:
    rows = len(values)
    if weights is not None:
        rows = weights.sum() if counted else weights.sum() ** 2 / (weights @ weights)
    spread = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return Spread(float(spread / (rows - 1)) if rows > 1 else np.nan, float(rows - 1))


def _delong_variance(scored: Scored, influences: np.ndarray) -> float:
    """Of independent rows. Each class adds the variance of the mean of its placements."""
    variance = 0.0
    for members in (scored.actual == 1, scored.actual != 1):
        weights = None if scored.weights is None else scored.weights[members]
        placements = influences[members] * (members.sum() if weights is None else weights.sum() / weights)
        variance += _spread_of_mean(placements, weights, scored.counted).variance
    return variance


def compare_auc(first: Scored, second: Scored) -> Comparison:
    """DeLong's paired test. Out-of-fold rows are paired within each fold."""
    differences, parts = [], []
    for ours, theirs in zip(first.by_fold(), second.by_fold(), strict=True):
        our_ranking, their_ranking = rank(ours), rank(theirs)
        if our_ranking.defined:
            differences.append(our_ranking.auc - their_ranking.auc)
            parts.append((ours, influences_on_auc(ours, our_ranking) - influences_on_auc(theirs, their_ranking)))
    if not parts:
        return Comparison("auc", np.nan, Spread(np.nan))
    if first.clusters is None:
        spread = Spread(sum(_delong_variance(*part) for part in parts) / len(parts) ** 2)
    else:
        spread = clustered_spread(parts, means=2)
    return Comparison("auc", float(np.mean(differences)), spread)


def _squared_errors(scored: Scored) -> np.ndarray:
    if scored.predicted.ndim == 1:
        return (scored.actual - scored.predicted) ** 2
    indicators = scored.actual[:, None] == np.arange(scored.predicted.shape[1])
    return ((indicators - scored.predicted) ** 2).sum(axis=1)


def mean_squared_error(scored: Scored) -> float:
    """For many classes it is the Brier score."""
    return scored.mean(_squared_errors(scored))


def compare_squared_errors(first: Scored, second: Scored) -> Comparison:
    """A paired t test."""
    differences = _squared_errors(first) - _squared_errors(second)
    metric = "mse" if first.predicted.ndim == 1 else "brier"
    if first.clusters is None:
        spread = _spread_of_mean(differences, first.weights, first.counted)
    else:
        spread = clustered_spread([(first, influences_on_mean(first, differences))], means=1)
    return Comparison(metric, first.mean(differences), spread)
