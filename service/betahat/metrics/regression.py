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
    """Quartiles by linear interpolation, and a histogram. Each row counts once, whatever its weight."""
    residuals = scored.actual - scored.predicted
    residuals.sort()
    position = np.array([0.25, 0.5, 0.75]) * (len(residuals) - 1)
    low, high = residuals[np.floor(position).astype(int)], residuals[np.ceil(position).astype(int)]
    q1, median, q3 = low + (high - low) * (position % 1)
    bins = min(HISTOGRAM_BINS, int(np.ceil(np.sqrt(len(residuals)))))
    edges = np.linspace(residuals[0], residuals[-1], bins + 1)
    counts = np.diff([*np.searchsorted(residuals, edges[:-1]), len(residuals)])
    return {
        "min": residuals[0],
        "q1": q1,
        "median": median,
        "q3": q3,
        "max": residuals[-1],
        "histogram": {"edges": edges, "counts": counts},
    }
