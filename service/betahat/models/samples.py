"""Samples of a table's rows, read as a model's inputs."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from betahat.models.variables import BatchReader, Values, VariableLayout


def spread_sample(rows: int, most: int, repeats: np.ndarray | None = None) -> np.ndarray:
    """Rising positions of every row or, past `most`, of one drawn from each of that many equal runs.

    A row stands for its number of `repeats`, and so may come more than once. The draw is the same each time.
    """
    ends = None if repeats is None else np.cumsum(repeats)
    total = rows if ends is None else float(ends[-1])
    if total <= most:
        points = np.arange(round(total)) + 0.5
    else:
        points = (np.arange(most) + np.random.default_rng(0).random(most)) * (total / most)
    return np.minimum(points.astype(np.intp) if ends is None else np.searchsorted(ends, points), rows - 1)


def joined(runs: Sequence[Values]) -> Values:
    return runs[0] if len(runs) == 1 else Values(*(np.concatenate(side, axis=1) for side in zip(*runs, strict=True)))


def read_at(layout: VariableLayout, batches: Iterable[pa.RecordBatch], positions: np.ndarray) -> Values:
    """The values of a table's rows at some rising positions, of which there is at least one."""
    runs, start = [], 0
    for batch in batches:
        if len(within := _within(positions, start, len(batch))):
            # Reading a category takes a pass over its cells, which is wasted on those that are left out.
            is_sparse = layout.categories and 10 * len(within) < len(batch)
            runs.append(BatchReader(layout, batch.take(within))[:] if is_sparse else BatchReader(layout, batch)[within])
        start += len(batch)
    return joined(runs)


def values_at(runs: Iterable[Values], positions: np.ndarray) -> Values:
    """Like `read_at`, for rows that are already read."""
    parts, start = [], 0
    for run in runs:
        within = _within(positions, start, run.rows)
        parts.append(Values(run.numbers[:, within], run.codes[:, within]))
        start += run.rows
    return joined(parts)


def _within(positions: np.ndarray, start: int, length: int) -> np.ndarray:
    first, last = positions.searchsorted([start, start + length])
    return positions[first:last] - start
