"""Errors of numeric predictions."""

from typing import Any, Protocol

import numpy as np

from betahat.metrics.quantiles import quartiles_of
from betahat.metrics.scored import Scored, ratio

HISTOGRAM_BINS = 30


class MeanFamily(Protocol):
    """A family that predicts a number, and is judged by its deviance."""

    @property
    def has_exposures(self) -> bool: ...

    def deviances(self, y: np.ndarray, means: np.ndarray) -> np.ndarray: ...

    def null_means(self, y: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray) -> np.ndarray: ...


def errors(scored: Scored, family: MeanFamily | None = None) -> dict[str, Any]:
    residuals = scored.actual - scored.predicted
    mse = scored.mean_square(residuals)
    mae = scored.mean(np.abs(residuals, out=residuals))
    deviations = np.subtract(scored.actual, scored.actual[0], out=residuals)
    deviations -= scored.mean(deviations)
    figures = {"mse": mse, "rmse": mse**0.5, "mae": mae, "r2": 1 - ratio(mse, scored.mean_square(deviations))}
    if family is None:
        return figures
    if scored.offsets is None:
        null_means = np.full(len(scored.actual), scored.mean(scored.actual))
    else:
        null_means = family.null_means(scored.actual, scored.weights, scored.offsets)
    deviance, null = (scored.mean(family.deviances(scored.actual, means)) for means in (scored.predicted, null_means))
    rates = _per_exposure(scored) if family.has_exposures else scored
    gini = ratio(_lorenz_gap(rates, rates.predicted), _lorenz_gap(rates, rates.actual))
    return figures | {"deviance": deviance, "d2": 1 - ratio(deviance, null), "gini": gini}


def _per_exposure(scored: Scored) -> Scored:
    """Each row's rates, weighted by its exposure."""
    if scored.offsets is None:
        return scored
    exposures = np.exp(scored.offsets - scored.offsets.max())
    weights = exposures if scored.weights is None else exposures * scored.weights
    return Scored(scored.actual / exposures, scored.predicted / exposures, weights)


def _in_order(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of values that are not negative, and the places in it where each run of ties starts.

    Values tie when they agree in single precision, so rounding does not rank equal rates. A value's bits and its row
    then fit one integer, and integers sort several times faster than `argsort` runs.
    """
    keys = np.arange(len(values), dtype="<u8")
    rows, rounded = keys.view("<u4")[::2], keys.view("<f4")[1::2]
    np.divide(values, values.max() or 1, out=rounded, casting="same_kind")
    keys.sort()
    return rows, np.flatnonzero(np.r_[True, rounded[1:] != rounded[:-1]])


def _lorenz_gap(scored: Scored, order_by: np.ndarray) -> float:
    """The area between the diagonal and the target's Lorenz curve, up to a factor: its covariance with the midranks."""
    order, starts = _in_order(order_by)
    if len(starts) == 1:
        return 0.0
    amounts = scored.actual if scored.weights is None else scored.actual * scored.weights
    # Up to each boundary between runs of ties: the target's sum, and the weight.
    ends = np.r_[starts[1:], len(order)]
    sums = np.cumsum(amounts.take(order)).take(ends - 1)
    weights = ends if scored.weights is None else np.cumsum(scored.weights.take(order)).take(ends - 1)
    twice_the_area = sums[0] * weights[0] + (sums[1:] + sums[:-1]) @ np.diff(weights)
    return float(sums[-1] * weights[-1] - twice_the_area) / scored.total**2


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
