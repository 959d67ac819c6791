"""Errors of numeric predictions."""

from typing import Any, Protocol

import numpy as np

from betahat.metrics.quantiles import quartiles_of
from betahat.metrics.scored import Scored, ratio

HISTOGRAM_BINS = 30
SAMPLED_PREDICTIONS = 1000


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
    gini = _gini(_per_exposure(scored) if family.has_exposures else scored)
    return figures | {"deviance": deviance, "d2": 1 - ratio(deviance, null), "gini": gini}


def _per_exposure(scored: Scored) -> Scored:
    """Each row's rates, weighted by its exposure."""
    if scored.offsets is None:
        return scored
    exposures = np.exp(scored.offsets - scored.offsets.max())
    weights = exposures if scored.weights is None else exposures * scored.weights
    return Scored(scored.actual / exposures, scored.predicted / exposures, weights)


def _gini(scored: Scored) -> float:
    """The target's Gini coefficient in the order of the predictions, over that in its own order."""
    weights = np.ones(len(scored.actual), np.float32) if scored.weights is None else _shares_of_largest(scored.weights)
    # Rows to evaluate may have a target below zero. Raising them all alike changes no Gini.
    least = scored.actual.min()
    actual = _shares_of_largest(scored.actual - least if least < 0 else scored.actual)
    paying = np.flatnonzero(actual)
    amounts = actual[paying] * weights[paying]

    def lorenz_gap(order_by: np.ndarray) -> float:
        """The area between the diagonal and the Lorenz curve, up to a factor: a covariance with the midranks."""
        ordered, weights_in_order = _sorted_with(order_by, weights)
        before = np.zeros(len(ordered) + 1)
        np.cumsum(weights_in_order, dtype=float, out=before[1:])
        places, amounts_in_order = _sorted_with(order_by[paying], amounts)
        below, through = (before[np.searchsorted(ordered, places, side)] for side in ("left", "right"))
        return float(amounts_in_order @ (below + through - before[-1]))

    # Beside one wild prediction, the others' shares of the largest would all be zero.
    typical = np.median(scored.predicted[:: len(actual) // SAMPLED_PREDICTIONS + 1])
    return ratio(lorenz_gap(_in_single(scored.predicted, typical)), lorenz_gap(actual))


def _shares_of_largest(values: np.ndarray) -> np.ndarray:
    return _in_single(values, values.max())


def _in_single(values: np.ndarray, unit: float) -> np.ndarray:
    """As multiples of `unit`, in single precision, so that rates which differ only by rounding tie."""
    with np.errstate(over="ignore"):
        multiples = np.divide(values, unit or 1, out=np.empty(len(values), np.float32), casting="same_kind")
    # The bits of -0 would sort after those of every positive number.
    return np.abs(multiples, out=multiples)


def _sorted_with(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys that are not negative, in rising order, and their values.

    A key and its value fit one integer, and sorting those is several times quicker than following an `argsort`.
    """
    pairs = np.empty((len(keys), 2), "<f4")
    pairs[:, 0], pairs[:, 1] = values, keys
    pairs.view("<u8").ravel().sort()
    return pairs[:, 1].copy(), pairs[:, 0]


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
