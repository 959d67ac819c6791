"""What one pass learns of each segment: weighted sums and cross-products of the raw terms and the target."""

from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from betahat.solvers.factor import triangle
from betahat.training.design.absorbed_block import AbsorbedBlock
from betahat.training.design.chunks import Chunk
from betahat.training.design.passes import Passes, merge_keys


class Moments(NamedTuple):
    """Position 0 is the constant, so `sums[0]` is the total weight. The target is shifted too."""

    sums: np.ndarray
    with_target: np.ndarray
    squares: np.ndarray
    target_squares: float
    # An array or, with an absorbed category, a `Bordered` matrix. It is None where no fit needs it.
    cross: Any


def _moments(chunk: Chunk, target_shift: float, with_cross: bool) -> dict[int, tuple]:
    found = {}
    for segment, rows in chunk.by_segment():
        y = rows.y - target_shift
        weighted = rows.weigh(np.array([np.ones(len(y)), y]))
        sums, with_target = rows.x.sums(weighted)
        cross = rows.x.cross(rows.weights, sums) if with_cross else None
        squares = rows.x.squares(rows.weights) if cross is None else cross.diagonal().copy()
        found[segment] = sums, with_target, squares, weighted[1] @ y, cross
    return found


def gather_moments(passes: Passes, target_shift: float, with_cross: bool) -> dict[int, Moments]:
    return {segment: Moments(*sums) for segment, sums in passes.run(_moments, target_shift, with_cross).items()}


def total(parts: list[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    # Subtracting a fold from the whole would be quicker, but loses digits when the fold holds an outlier.
    return Moments(*(None if values[0] is None else reduce(add, values) for values in zip(*parts, strict=True)))  # type: ignore[arg-type]


def join_triangles(triangles: list[np.ndarray]) -> np.ndarray:
    return reduce(_stack, triangles)


def _stack(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    return triangle(np.vstack([upper, lower]))


def _triangles(chunk: Chunk, target_shift: float) -> dict[int, np.ndarray]:
    found = {}
    for segment, rows in chunk.by_segment():
        # Coded terms become dense here, so take them a few rows at a time.
        step = max(4 * rows.x.size, 2048)
        pieces = (rows.take(slice(start, start + step)) for start in range(0, len(rows.y), step))
        found[segment] = reduce(_stack, (_triangle_of(piece, target_shift) for piece in pieces))
    return found


def _triangle_of(rows: Chunk, target_shift: float) -> np.ndarray:
    matrix = np.vstack([rows.x.full(), rows.y - target_shift])
    return triangle((matrix if rows.weights is None else matrix * np.sqrt(rows.weights)).T)


def gather_triangles(passes: Passes, target_shift: float) -> dict[int, np.ndarray]:
    """Each segment's QR factor of [1, terms, target]: its moments, without the squared condition number."""
    return passes.run(_triangles, target_shift, merge=partial(merge_keys, _stack))


def _triangle_within_levels(
    chunk: Chunk, segments: tuple[int, ...], target_shift: float, means: np.ndarray
) -> np.ndarray:
    upper = np.zeros((len(means), len(means)))
    for rows in chunk.within(segments).pieces(len(means)):
        assert isinstance(rows.x, AbsorbedBlock)
        matrix = np.vstack([rows.x.others.full(), rows.y - target_shift]) - means.take(rows.x.slots, axis=1)
        upper = _stack(upper, (matrix if rows.weights is None else matrix * np.sqrt(rows.weights)).T)
    return upper


def gather_triangle_within_levels(
    passes: Passes, segments: tuple[int, ...], target_shift: float, means: np.ndarray
) -> np.ndarray:
    """The QR factor of [1, the terms that are not absorbed, target], less the `means` of each row's level."""
    return passes.run(_triangle_within_levels, segments, target_shift, means, merge=_stack)
