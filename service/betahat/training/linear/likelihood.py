"""A family's loss over the rows, for many fits at once: one pass serves every fold and every candidate."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from betahat.families import Family
from betahat.solvers.bordered import Symmetric, in_basis, plus_diagonal
from betahat.solvers.newton import Fitting, together
from betahat.training.design.chunks import Chunk
from betahat.training.design.passes import LocalPasses, Merge, Passes, add
from betahat.training.design.problem import TrainingProblem

T = TypeVar("T")

# A Hessian from this many rows a term is good to a few per cent, which is enough to steer by.
SUBSAMPLE_ROWS_A_TERM = 320
FEWEST_SUBSAMPLE_ROWS, MOST_SUBSAMPLE_ROWS = 8_000, 120_000
# With fewer rows than this for each absorbed level, a subsample says too little of most of them.
FEWEST_SUBSAMPLE_ROWS_A_LEVEL = 40
# Many classes have thousands of directions of curvature. Taking a few at a time bounds a pass's memory.
DIRECTIONS_A_PASS = 128


def _losses_and_gradients(
    chunk: Chunk, family: Family, coefficients: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`coefficients` is (fits, outputs, positions), and `shares` weighs each segment for each fit."""

    def of_piece(rows: Chunk) -> tuple[np.ndarray, np.ndarray]:
        losses, slopes = family.losses_and_slopes(rows.linear_predictors(coefficients), rows.y)
        weights = rows.weigh(shares.take(rows.segments, axis=1))
        slopes *= weights[:, None]
        return np.vecdot(losses, weights), rows.x.sums(slopes.reshape(-1, rows.rows)).reshape(coefficients.shape)

    return reduce(add, map(of_piece, chunk.pieces(len(coefficients) * family.outputs)))


def _curved_cross_products(
    chunk: Chunk, family: Family, coefficients: np.ndarray, shares: np.ndarray, directions: slice, expected: bool
) -> tuple[Symmetric, ...]:
    """For each direction, the raw terms' cross-products, weighted by the rows' curvature in it."""

    def of_piece(rows: Chunk) -> tuple[Symmetric, ...]:
        curvature_of = family.information if expected else family.curvatures
        curvatures = curvature_of(rows.linear_predictors(coefficients), rows.y, directions)
        weights = rows.weigh(shares.take(rows.segments))
        return tuple(rows.x.cross(weights * curvature) for curvature in curvatures)

    return reduce(add, map(of_piece, chunk.pieces(family.outputs + 2 * len(family.contrasts[directions]))))


def _head(chunk: Chunk, fraction: float) -> list[Chunk]:
    return [chunk.take(slice(0, int(np.ceil(fraction * chunk.rows))))]


def _segment_weights(chunk: Chunk, segments: int) -> np.ndarray:
    return np.bincount(chunk.segments, chunk.weights, segments).astype(float)


def _with_class_weights(chunk: Chunk, class_weights: np.ndarray, task: Callable[..., T], *arguments: Any) -> T:
    return task(replace(chunk, weights=chunk.weigh(class_weights[chunk.y])), *arguments)


class ClassWeightedPasses(NamedTuple):
    """Passes in which each row's weight is multiplied by that of its class."""

    passes: Passes
    class_weights: np.ndarray

    def run(self, task: Callable[..., T], *arguments: Any, merge: Merge = add) -> T:
        return self.passes.run(_with_class_weights, self.class_weights, task, *arguments, merge=merge)


class Likelihood:
    """The rows and, where they are many, a subsample that gives cheap starts and Hessians."""

    def __init__(
        self,
        family: Family,
        passes: Passes,
        segment_weights: np.ndarray,
        scale: float = 1.0,
        subsample: "Likelihood | None" = None,
    ) -> None:
        self.family = family
        self.passes = passes
        self.segment_weights = segment_weights
        self.scale = scale
        self.subsample = subsample

    @classmethod
    def of(cls, problem: TrainingProblem, family: Family) -> "Likelihood":
        weights, context = problem.segment_weights, problem.context
        wanted = np.clip(SUBSAMPLE_ROWS_A_TERM * problem.design.size, FEWEST_SUBSAMPLE_ROWS, MOST_SUBSAMPLE_ROWS)
        fraction = wanted / np.count_nonzero(problem.partition.trains)
        scale = family.scale(problem.target_mean(problem.full_fit))
        if fraction > 0.4 or wanted < FEWEST_SUBSAMPLE_ROWS_A_LEVEL * problem.design.absorbed_levels:
            return cls(family, problem.passes, weights, scale)
        heads = problem.passes.run(_head, fraction)
        halves = [Chunk.join(half) for half in (heads[::2], heads[1::2]) if half]
        few = LocalPasses(halves, context.settings.threads, context.progress)
        subsample = cls(family, few, few.run(_segment_weights, len(weights)), scale)
        return cls(family, problem.passes, weights, scale, subsample)

    def with_class_weights(self, class_weights: list[float]) -> "Likelihood":
        subsample = self.subsample and self.subsample.with_class_weights(class_weights)
        passes = ClassWeightedPasses(self.passes, np.array(class_weights))
        return Likelihood(self.family, passes, self.segment_weights, self.scale, subsample)

    def run(self, fits: Sequence[Fitting[T]]) -> list[T]:
        return together(self.evaluate, fits)

    def evaluate(self, requests: Sequence[tuple["FoldObjective", np.ndarray]]) -> list[tuple[float, np.ndarray]]:
        """The mean loss and its gradient for each objective at its point."""
        coefficients = np.array([objective.to_raw(w) for objective, w in requests])
        shares = np.array([self.shares(objective) for objective, _ in requests])
        losses, gradients = self.passes.run(_losses_and_gradients, self.family, coefficients, shares)
        return [
            (loss, objective.from_raw(gradient))
            for (objective, _), loss, gradient in zip(requests, losses.tolist(), gradients, strict=True)
        ]

    def shares(self, objective: "FoldObjective") -> np.ndarray:
        """What a unit of weight in each segment counts for in the objective's mean."""
        return objective.membership / (objective.membership @ self.segment_weights or 1)

    def hessian(self, objective: "FoldObjective", w: np.ndarray, expected: bool = False) -> Any:
        """The sum over the family's contrasts c of c c' times (as a Kronecker product) that direction's X'WX."""
        contrasts, raw, shares = self.family.contrasts, objective.to_raw(w), self.shares(objective)
        blocks: dict[tuple[int, int], Any] = defaultdict(float)
        for start in range(0, len(contrasts), DIRECTIONS_A_PASS):
            directions = slice(start, start + DIRECTIONS_A_PASS)
            crosses = self.passes.run(_curved_cross_products, self.family, raw, shares, directions, expected)
            if self.family.outputs == 1:
                return in_basis(crosses[0], objective.maps[0])
            for contrast, cross in zip(contrasts[directions], crosses, strict=True):
                outputs = np.flatnonzero(contrast).tolist()
                for place, first in enumerate(outputs):
                    for second in outputs[place:]:
                        blocks[first, second] += contrast[first] * contrast[second] * cross
        maps, spans, hessian = objective.maps, objective.spans, np.empty((len(w), len(w)))
        for (first, second), cross in blocks.items():
            block = maps[first].T @ (maps[second].T @ cross).T
            hessian[spans[second], spans[first]], hessian[spans[first], spans[second]] = block.T, block
        return hessian


class FoldObjective:
    """One fit's view of a likelihood: the segments that it trains on, and the coefficients that are `free`.

    `free` is a mask in the shape (outputs, positions), `basis` takes scaled coefficients to raw ones, and `sizes` are
    the scaled terms' root mean squares. A point is the free coefficients, flattened.
    """

    def __init__(
        self, likelihood: Likelihood, basis: Any, sizes: np.ndarray, membership: np.ndarray, free: np.ndarray
    ) -> None:
        self.likelihood = likelihood
        self.free = free
        self.membership = membership
        self.maps = [basis[:, np.flatnonzero(row)] for row in free]
        self._transposed = [to_raw.T for to_raw in self.maps]
        ends = np.cumsum(free.sum(axis=1)).tolist()
        self.spans = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
        # The position of each entry of a point.
        self.positions = np.nonzero(free)[1]
        self.sizes = sizes[self.positions]

    def on(self, likelihood: Likelihood) -> "FoldObjective":
        """The same fit to other rows."""
        moved = copy(self)
        moved.likelihood = likelihood
        return moved

    @property
    def scale(self) -> float:
        return self.likelihood.scale

    @property
    def has_rough_hessian(self) -> bool:
        return self.likelihood.subsample is not None

    def hessian(self, w: np.ndarray, rough: bool = False) -> Any:
        subsample = self.likelihood.subsample
        if not rough or subsample is None:
            return self.likelihood.hessian(self, w)
        hessian = subsample.hessian(self, w)
        # A rare level that the subsample lacks has no curvature there: lend it the average.
        relative = hessian.diagonal() / self.sizes**2
        is_flat = relative < 0.02 * np.median(relative)
        return plus_diagonal(hessian, is_flat * np.median(relative) * self.sizes**2) if is_flat.any() else hessian

    def to_raw(self, w: np.ndarray) -> np.ndarray:
        return np.array([to_raw @ w[span] for to_raw, span in zip(self.maps, self.spans, strict=True)])

    def from_raw(self, gradient: np.ndarray) -> np.ndarray:
        return np.concatenate([back @ row for back, row in zip(self._transposed, gradient, strict=True)])

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        """The point in the shape (outputs, positions)."""
        coefficients = np.zeros(self.free.shape)
        coefficients[self.free] = w
        return coefficients
