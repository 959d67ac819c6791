"""Errors of numeric predictions."""

from typing import Any

import numpy as np

from betahat.metrics.scored import Scored, ratio

HISTOGRAM_BINS = 30


def errors(scored: Scored) -> dict[str, Any]:
    residuals = scored.actual - scored.predicted
    mse = scored.mean_square(residuals)
    mae = scored.mean(np.abs(residuals, out=residuals))
    deviations = np.subtract(scored.actual, scored.actual[0], out=residuals)
    deviations -= scored.mean(deviations)
    return {"mse": mse, "rmse": mse**0.5, "mae": mae, "r2": 1 - ratio(mse, scored.mean_square(deviations))}


def residual_summary(scored: Scored) -> dict[str, Any]:
    """Quartiles by linear interpolation, and a histogram. Weights matter only if they count rows."""
    residuals, rows = scored.actual - scored.predicted, scored.rows
    counts = scored.weights[np.argsort(residuals)] if scored.counted and scored.weights is not None else None
    residuals.sort()
    rows_before = None if counts is None else np.r_[0, np.cumsum(counts)]

    def at_rank(ranks: np.ndarray) -> np.ndarray:
        return residuals[ranks.astype(int) if rows_before is None else np.searchsorted(rows_before, ranks, "right") - 1]

    ranks = np.array([0.25, 0.5, 0.75]) * (rows - 1)
    low, high = at_rank(np.floor(ranks)), at_rank(np.ceil(ranks))
    q1, median, q3 = low + (high - low) * (ranks % 1)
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
