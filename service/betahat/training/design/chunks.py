"""Stored blocks to chunks: runs of usable rows, small enough to stay in the processor's cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from betahat.models.columns import NumberColumns
from betahat.models.variables import Variable
from betahat.tables.stored import as_numbers
from betahat.training.design.block import Block
from betahat.training.design.design import Design
from betahat.training.rows.splits import DROPPED

CHUNK_VALUES = 1 << 20
FEWEST_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Chunk:
    x: Block
    y: np.ndarray
    weights: np.ndarray | None
    segments: np.ndarray

    @classmethod
    def join(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        y, segments = (np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in ("y", "segments"))
        parts = [chunk.weights for chunk in chunks if chunk.weights is not None]
        weights = np.concatenate(parts) if parts else None
        return cls(Block.join([chunk.x for chunk in chunks]), y, weights, segments)

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        weights = None if self.weights is None else self.weights[rows]
        return Chunk(self.x.take(rows), self.y[rows], weights, self.segments[rows])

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

    def weigh(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights


@dataclass(frozen=True)
class Recipe:
    """All that a thread or a worker needs, beside a stored block and its rows' segments, to make chunks."""

    design: Design
    target: Variable
    weights: str | None

    @property
    def chunk_rows(self) -> int:
        # A chunk's cross-products cost size^2 to allocate and merge, so many terms call for many rows.
        return max(FEWEST_CHUNK_ROWS, CHUNK_VALUES // self.design.values_a_row, 64 * self.design.size)


class ChunkReader:
    """One stored block."""

    def __init__(self, recipe: Recipe, batch: pa.RecordBatch, segments: np.ndarray, draws: np.ndarray | None):
        self.design = design = recipe.design
        self.segments = segments
        numbers = [as_numbers(batch.column(design.inputs[index].name)) for index in design.numbers]
        self.numbers = NumberColumns(numbers, len(segments))
        self.codes = {i: design.inputs[i].read(batch.column(design.inputs[i].name)) for i in design.categories}
        self.y = recipe.target.read(batch.column(recipe.target.name))
        self.weights = None if recipe.weights is None else as_numbers(batch.column(recipe.weights))
        if draws is not None:
            self.weights = draws * (1.0 if self.weights is None else self.weights)
        size = recipe.chunk_rows
        pieces = -(-len(segments) // size)
        edges = np.linspace(0, len(segments), pieces + 1).astype(int).tolist()
        self.runs = [slice(a, b) for a, b in pairwise(edges) if segments[a:b].max() != DROPPED]

    def columns(self, rows: slice | np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        return self.numbers[rows], {index: codes[rows] for index, codes in self.codes.items()}

    def chunk(self, run: slice) -> Chunk:
        usable = self.segments[run] != DROPPED
        rows = run if usable.all() else np.flatnonzero(usable) + run.start
        weights = None if self.weights is None else self.weights[rows]
        return Chunk(self.design.block(*self.columns(rows)), self.y[rows], weights, self.segments[rows])
