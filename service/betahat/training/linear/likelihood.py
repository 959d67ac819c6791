"""The logistic and softmax loss of many fits at once: one pass serves every fold and every candidate."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from betahat.training.design.chunks import Chunk
from betahat.training.design.passes import LocalRows, Rows

# A Hessian from this many rows a term is good to a few per cent, which is enough to steer by.
SUBSAMPLE_ROWS_A_TERM = 320
FEWEST_SUBSAMPLE_ROWS, MOST_SUBSAMPLE_ROWS = 8_000, 120_000
# exp() overflows a little past this.
LARGEST_EXPONENT = 700.0


def outputs_for(classes: int) -> int:
    """Two classes need one linear predictor; more need one each."""
    return classes if classes > 2 else 1


def apply(chunk: Chunk, coefficients: np.ndarray) -> np.ndarray:
    """Linear predictors: fits by outputs by rows."""
    return chunk.x.times(coefficients.reshape(-1, chunk.x.size)).reshape(*coefficients.shape[:2], -1)


def losses_and_slopes(linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log loss, and its derivative by each linear predictor, which takes `linear`'s memory."""
    if linear.shape[1] == 1:
        signs = 1.0 - 2.0 * y
        linear *= signs
        odds_against = np.exp(np.minimum(linear, LARGEST_EXPONENT, out=linear), out=linear)
        totals = odds_against + 1
        odds_against /= totals
        odds_against *= signs
        return np.log(totals, out=totals)[:, 0], odds_against
    rows = np.arange(len(y))
    linear -= linear.max(axis=1, keepdims=True)
    of_actual = linear[:, y, rows]
    totals = np.exp(linear, out=linear).sum(axis=1)
    linear /= totals[:, None]
    linear[:, y, rows] -= 1
    return np.log(totals) - of_actual, linear


def _evaluate(chunk: Chunk, coefficients: np.ndarray, membership: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    losses, slopes = losses_and_slopes(apply(chunk, coefficients), chunk.y)
    weights = chunk.weigh(membership.take(chunk.segments, axis=1))
    slopes *= weights[:, None]
    gradients = chunk.x.sums(slopes.reshape(-1, len(chunk.y))).reshape(coefficients.shape)
    return np.vecdot(losses, weights), gradients


def _curvature(chunk: Chunk, coefficients: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """Cross-products weighted by the product of two classes' probabilities, for each pair of classes."""
    linear = chunk.x.times(coefficients)
    weights = chunk.weigh(membership.take(chunk.segments))
    if len(linear) == 1:
        odds = np.exp(-abs(linear[0]))
        return chunk.x.cross(weights * odds / (1 + odds) ** 2)[None]
    pairs = combinations(special.softmax(linear, axis=0), 2)
    return np.array([chunk.x.cross(weights * first * second) for first, second in pairs])


def _head(chunk: Chunk, fraction: float) -> list[Chunk]:
    return [chunk.take(slice(0, int(np.ceil(fraction * len(chunk.y)))))]


def _segment_weights(chunk: Chunk, segments: int) -> np.ndarray:
    return np.bincount(chunk.segments, chunk.weights, segments).astype(float)


class Likelihood:
    """The rows, and where they are many, a subsample that gives cheap starts and Hessians."""

    def __init__(self, rows: Rows, segment_weights: np.ndarray, subsample: "Likelihood | None" = None) -> None:
        self.rows = rows
        self.segment_weights = segment_weights
        self.subsample = subsample

    @classmethod
    def with_subsample(cls, rows: Rows, weights: np.ndarray, count: int, terms: int, threads: int) -> "Likelihood":
        fraction = np.clip(SUBSAMPLE_ROWS_A_TERM * terms, FEWEST_SUBSAMPLE_ROWS, MOST_SUBSAMPLE_ROWS) / count
        if fraction > 0.4:
            return cls(rows, weights)
        heads = rows.run(_head, fraction)
        few = LocalRows([Chunk.join(part) for part in (heads[::2], heads[1::2]) if part], threads)
        return cls(rows, weights, cls(few, few.run(_segment_weights, len(weights))))

    def evaluate(self, requests: Sequence[tuple["Objective", np.ndarray]]) -> list[tuple[float, np.ndarray]]:
        """The mean loss and its gradient for each objective at its point."""
        coefficients = np.array([objective.to_raw(w) for objective, w in requests])
        shares = np.array([self.shares(objective) for objective, _ in requests])
        losses, gradients = self.rows.run(_evaluate, coefficients, shares)
        return [
            (loss, objective.from_raw(gradient))
            for (objective, _), loss, gradient in zip(requests, losses.tolist(), gradients, strict=True)
        ]

    def shares(self, objective: "Objective") -> np.ndarray:
        """What a unit of weight in each segment counts for in the objective's mean."""
        return objective.membership / (objective.membership @ self.segment_weights or 1)

    def hessian(self, objective: "Objective", w: np.ndarray) -> np.ndarray:
        crosses = self.rows.run(_curvature, objective.to_raw(w), self.shares(objective))
        maps, spans = objective.maps, objective.spans
        if len(maps) == 1:
            return maps[0].T @ (maps[0].T @ crosses[0]).T
        hessian = np.empty((len(w), len(w)))
        own = np.zeros((len(maps), *crosses.shape[1:]))
        for (first, second), cross in zip(combinations(range(len(maps)), 2), crosses, strict=True):
            block = maps[first].T @ (maps[second].T @ cross).T
            hessian[spans[first], spans[second]], hessian[spans[second], spans[first]] = -block, -block.T
            # p (1 - p) is the sum of p times each other class's probability.
            own[first] += cross
            own[second] += cross
        for to_raw, span, cross in zip(maps, spans, own, strict=True):
            hessian[span, span] = to_raw.T @ (to_raw.T @ cross).T
        return hessian


class Objective:
    """One fit's view of a likelihood: the segments it trains on, and the coefficients that are `free`.

    `free` is outputs by positions, `basis` takes scaled coefficients to raw ones, and `sizes` are the scaled
    terms' root mean squares. Points are the free coefficients, flattened.
    """

    def __init__(self, basis: Any, sizes: np.ndarray, membership: np.ndarray, free: np.ndarray) -> None:
        self.free = free
        self.membership = membership
        self.maps = [basis[:, np.flatnonzero(row)] for row in free]
        self._transposed = [to_raw.T for to_raw in self.maps]
        ends = np.cumsum(free.sum(axis=1)).tolist()
        self.spans = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
        self._positions = np.nonzero(free)[1]
        self.sizes = sizes[self._positions]

    @cached_property
    def penalised(self) -> np.ndarray:
        return (self._positions > 0).astype(float)

    def to_raw(self, w: np.ndarray) -> np.ndarray:
        return np.array([to_raw @ w[span] for to_raw, span in zip(self.maps, self.spans, strict=True)])

    def from_raw(self, gradient: np.ndarray) -> np.ndarray:
        return np.concatenate([back @ row for back, row in zip(self._transposed, gradient, strict=True)])

    def spread(self, w: np.ndarray) -> np.ndarray:
        """The point as outputs by positions."""
        coefficients = np.zeros(self.free.shape)
        coefficients[self.free] = w
        return coefficients
