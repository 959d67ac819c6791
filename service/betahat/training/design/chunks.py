"""Stored blocks to chunks: runs of rows small enough to stay in the processor's cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from betahat.models.derived import DerivingReader
from betahat.training.design.block import Block
from betahat.training.design.design import Design

CHUNK_VALUES = 1 << 20
FEWEST_CHUNK_ROWS = 2048
# What a pass finds in a chunk grows with the absorbed levels, so a chunk has at least this many rows for each.
ROWS_A_LEVEL = 4
# The most values that a task should hold at once for the rows of one chunk.
MOST_WORKING_VALUES = 1 << 21


@dataclass(frozen=True)
class Chunk:
    """Some rows: their raw terms, and arrays with an entry for each."""

    x: Block
    y: np.ndarray
    segments: np.ndarray
    weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    offsets: np.ndarray | None = None

    def _arrays(self) -> list[np.ndarray | None]:
        return [self.y, self.segments, self.weights, self.clusters, self.offsets]

    @classmethod
    def join(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        by_field = zip(*(chunk._arrays() for chunk in chunks), strict=True)
        joined = [None if parts[0] is None else np.concatenate(parts) for parts in by_field]
        return cls(chunks[0].x.followed_by([chunk.x for chunk in chunks[1:]]), *joined)  # type: ignore[arg-type]

    @property
    def rows(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        taken = [None if array is None else array[rows] for array in self._arrays()]
        return Chunk(self.x.take(rows), *taken)  # type: ignore[arg-type]

    def within(self, segments: tuple[int, ...]) -> "Chunk":
        wanted = np.zeros(int(self.segments.max(initial=max(segments))) + 1, bool)
        wanted[list(segments)] = True
        inside = wanted[self.segments]
        return self if inside.all() else self.take(np.flatnonzero(inside))

    def by_segment(self) -> Iterator[tuple[int, "Chunk"]]:
        counts = np.bincount(self.segments)
        ends = np.cumsum(counts)
        present = np.flatnonzero(counts).tolist()
        if len(present) == 1:
            yield present[0], self
            return
        ordered = self.take(np.argsort(self.segments, kind="stable"))
        for segment in present:
            yield segment, ordered.take(slice(ends[segment] - counts[segment], ends[segment]))

    def pieces(self, values_a_row: int) -> list["Chunk"]:
        """The chunk, cut up so that a task which holds that many values for each row stays small."""
        step = max(64, MOST_WORKING_VALUES // max(values_a_row, 1))
        if self.rows <= step:
            return [self]
        return [self.take(slice(start, start + step)) for start in range(0, self.rows, step)]

    def weigh(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def linear_predictors(self, coefficients: np.ndarray) -> np.ndarray:
        """From raw coefficients in the shape (..., positions) to the shape (..., rows)."""
        linear = self.x.times(coefficients.reshape(-1, self.x.size))
        if self.offsets is not None:
            linear += self.offsets
        return linear.reshape(*coefficients.shape[:-1], self.rows)


class BlockRows(NamedTuple):
    """The rows to use of one stored block, and what training has decided for each."""

    block: int
    # Their places in the block, or None for all of its rows, which can then be read in place.
    places: np.ndarray | None
    # A chunk's arrays, in its order.
    arrays: list[np.ndarray | None]
    rows: int


def most_rows(design: Design) -> int:
    """A chunk's cross-products cost as much to allocate and merge for few rows, so many terms call for many rows."""
    for_terms = max(64 * design.corner_size, 2 * ROWS_A_LEVEL * design.absorbed_levels)
    return max(FEWEST_CHUNK_ROWS, CHUNK_VALUES // max(design.values_a_row, 1), for_terms)


class ChunkReader:
    """Makes the chunks of one stored block. It opens the block among the `readers` only then, on a pass's thread."""

    def __init__(self, design: Design, readers: Mapping[int, DerivingReader], rows: BlockRows) -> None:
        self._design = design
        self._rows = rows
        self._readers = readers
        count = rows.rows
        edges = np.linspace(0, count, -(-count // most_rows(design)) + 1).astype(int).tolist()
        self.runs = [slice(start, stop) for start, stop in pairwise(edges)]

    def chunk(self, run: slice) -> Chunk:
        rows = self._rows
        places = run if rows.places is None else rows.places[run]
        arrays = [None if array is None else array[run] for array in rows.arrays]
        return Chunk(self._design.block(self._readers[rows.block][places]), *arrays)  # type: ignore[arg-type]


def chunk_sources(design: Design, readers: Sequence[ChunkReader]) -> list[Callable[[], Chunk]]:
    """The function that makes each chunk, in the order of the rows. With many levels a chunk joins several blocks."""
    sources = [partial(reader.chunk, run) for reader in readers for run in reader.runs]
    rows = sum(reader.runs[-1].stop for reader in readers)
    count = max(1, rows // max(ROWS_A_LEVEL * design.absorbed_levels, 1))
    if count >= len(sources):
        return list(sources)
    edges = np.linspace(0, len(sources), count + 1).round().astype(int).tolist()
    return [partial(_joined, sources[start:stop]) for start, stop in pairwise(edges)]


def _joined(sources: Sequence[Callable[[], Chunk]]) -> Chunk:
    return Chunk.join([source() for source in sources]) if len(sources) > 1 else sources[0]()
