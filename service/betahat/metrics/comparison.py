"""Paired tests of two models on the same rows. A difference is the first model's figure minus the second's."""

from typing import Any

import numpy as np
from scipy import special

from betahat.metrics.binary import Z_95, rank
from betahat.metrics.scored import Scored


def _variance_of_mean(values: np.ndarray, weights: np.ndarray | None, counted: bool) -> tuple[float, float, float]:
    """The mean, its variance, and the degrees of freedom behind that."""
    rows = len(values)
    if weights is not None:
        rows = weights.sum() if counted else weights.sum() ** 2 / (weights @ weights)
    mean = np.average(values, weights=weights)
    spread = np.average((values - mean) ** 2, weights=weights)
    return float(mean), float(spread / (rows - 1)) if rows > 1 else np.nan, float(rows - 1)


def _result(metric: str, difference: float, variance: float, df: float | None) -> dict[str, Any]:
    error = np.sqrt(variance)
    with np.errstate(divide="ignore"):
        distance = np.abs(difference) / error if difference else 0 * error
    margin = error * (Z_95 if df is None else special.stdtrit(df, 0.975))
    tail = special.ndtr(-distance) if df is None else special.stdtr(df, -distance)
    interval = None if np.isnan(margin) else [difference - margin, difference + margin]
    return {"metric": metric, "difference": difference, "interval": interval, "p_value": 2 * tail}


def _paired_placements(first: Scored, second: Scored) -> tuple[float, float] | None:
    rankings = rank(first), rank(second)
    if not rankings[0].defined:
        return None
    variance = 0.0
    for members, other_class in ((first.actual == 1, "negatives"), (first.actual != 1, "positives")):
        placements = [
            getattr(ranking, other_class).midranks(scored.predicted[members])
            for ranking, scored in zip(rankings, (first, second), strict=True)
        ]
        weights = None if first.weights is None else first.weights[members]
        variance += _variance_of_mean(placements[0] - placements[1], weights, first.counted)[1]
    return rankings[0].auc - rankings[1].auc, variance


def compare_auc(first: Scored, second: Scored) -> dict[str, Any]:
    """DeLong's paired test. Out-of-fold rows are paired within each fold."""
    pairs = [pair for pair in map(_paired_placements, first.by_fold(), second.by_fold()) if pair]
    difference, variance = np.mean(pairs, axis=0) if pairs else (np.nan, np.nan)
    return _result("auc", difference, variance / max(len(pairs), 1), None)


def _squared_errors(scored: Scored) -> np.ndarray:
    if scored.predicted.ndim == 1:
        return (scored.actual - scored.predicted) ** 2
    indicators = scored.actual[:, None] == np.arange(scored.predicted.shape[1])
    return ((indicators - scored.predicted) ** 2).sum(axis=1)


def mean_squared_error(scored: Scored) -> float:
    """For many classes it is the Brier score."""
    return scored.mean(_squared_errors(scored))


def compare_squared_errors(first: Scored, second: Scored) -> dict[str, Any]:
    """A paired t test."""
    differences = _squared_errors(first) - _squared_errors(second)
    metric = "mse" if first.predicted.ndim == 1 else "brier"
    return _result(metric, *_variance_of_mean(differences, first.weights, first.counted))
