"""Errors of numeric predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.metrics.quantiles import quartiles_of
from betahat.metrics.scored import Scored, ratio

HISTOGRAM_BINS = 30

# From targets and predicted means to each row's deviance.
Deviances = Callable[[np.ndarray, np.ndarray], np.ndarray]


def errors(scored: Scored, deviances: Deviances | None = None) -> dict[str, Any]:
    residuals = scored.actual - scored.predicted
    mse = scored.mean_square(residuals)
    mae = scored.mean(np.abs(residuals, out=residuals))
    deviations = np.subtract(scored.actual, scored.actual[0], out=residuals)
    deviations -= scored.mean(deviations)
    figures = {"mse": mse, "rmse": mse**0.5, "mae": mae, "r2": 1 - ratio(mse, scored.mean_square(deviations))}
    if deviances is None:
        return figures
    overall = np.full(len(scored.actual), scored.mean(scored.actual))
    deviance, null = (scored.mean(deviances(scored.actual, means)) for means in (scored.predicted, overall))
    gini = ratio(_lorenz_gap(scored, scored.predicted), _lorenz_gap(scored, scored.actual))
    return figures | {"deviance": deviance, "d2": 1 - ratio(deviance, null), "gini": gini}


def _lorenz_gap(scored: Scored, order_by: np.ndarray) -> float:
    """The area between the diagonal and the target's Lorenz curve, up to a factor: its covariance with the midranks."""
    if scored.weights is None and order_by is scored.actual:
        order_by = amounts = np.sort(order_by)
        weights = None
    else:
        order = np.argsort(order_by)
        order_by, amounts = order_by.take(order), scored.actual.take(order)
        weights = None if scored.weights is None else scored.weights.take(order)
    starts = np.flatnonzero(np.r_[True, order_by[1:] != order_by[:-1]])
    if len(starts) == 1:
        return 0.0
    if weights is not None:
        amounts = amounts * weights
    if len(starts) < len(order_by):
        # Tied rows share their midrank.
        weights = np.diff(starts, append=len(order_by)) if weights is None else np.add.reduceat(weights, starts)
        amounts = np.add.reduceat(amounts, starts)
    midranks = np.arange(0.5, len(amounts)) if weights is None else np.cumsum(weights) - weights / 2
    midranks -= scored.total / 2
    return float(amounts @ midranks) / scored.total**2


def residual_summary(scored: Scored) -> dict[str, Any]:
    """Quartiles by linear interpolation, and a histogram. Weights matter only if they count rows."""
    residuals, rows = scored.actual - scored.predicted, scored.rows
    counts = scored.weights[np.argsort(residuals)] if scored.counted and scored.weights is not None else None
    residuals.sort()
    rows_before = None if counts is None else np.r_[0, np.cumsum(counts)]

    def at_ranks(ranks: np.ndarray) -> np.ndarray:
        return residuals[ranks if rows_before is None else np.searchsorted(rows_before, ranks, "right") - 1]

    q1, median, q3 = quartiles_of(rows, at_ranks)
    edges = np.linspace(residuals[0], residuals[-1], min(HISTOGRAM_BINS, int(np.ceil(np.sqrt(rows)))) + 1)
    bounds = np.r_[np.searchsorted(residuals, edges[:-1]), len(residuals)]
    counts = np.diff(bounds if rows_before is None else rows_before[bounds].round().astype(int))
    return {
        "min": residuals[0],
        "q1": q1,
        "median": median,
        "q3": q3,
        "max": residuals[-1],
        "histogram": {"edges": edges, "counts": counts},
    }
