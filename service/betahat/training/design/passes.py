"""Passes over the rows: a pure function of one chunk, and an associative merge of its results."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

from betahat.tables.parallel import ordered_map
from betahat.training.design.chunks import Chunk, ChunkReader

T = TypeVar("T")
Merge = Callable[[Any, Any], Any]

# Chunks that had to be computed are kept for later passes, up to this much memory.
KEPT_BYTES = 256 << 20


def add(left: Any, right: Any) -> Any:
    """Tuples merge part by part and dicts key by key; arrays add, and lists join in row order."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    if isinstance(left, dict):
        return merge_keys(add, left, right)
    if left is not None:
        left += right
    return left


def merge_keys(merge: Merge, left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    return left | {key: merge(left[key], value) if key in left else value for key, value in right.items()}


class Rows(Protocol):
    def run(self, task: Callable[..., T], *arguments: Any, merge: Merge = add) -> T:
        """`task(chunk, *arguments)` for every chunk, merged in row order. The merge may reuse its left side."""


class LocalRows:
    """Passes on this process's threads."""

    def __init__(self, sources: Iterable[Chunk | Callable[[], Chunk]], threads: int) -> None:
        self.sources = list(sources)
        self.threads = threads
        self.room = KEPT_BYTES

    @classmethod
    def reading(cls, readers: Iterable[ChunkReader], threads: int) -> "LocalRows":
        return cls((partial(reader.chunk, run) for reader in readers for run in reader.runs), threads)

    def _chunk(self, index: int) -> Chunk:
        source = self.sources[index]
        if isinstance(source, Chunk):
            return source
        chunk = source()
        if chunk.x.own_bytes <= self.room or len(self.sources) == 1:
            self.room -= chunk.x.own_bytes
            self.sources[index] = chunk
        return chunk

    def run(self, task: Callable[..., T], *arguments: Any, merge: Merge = add) -> T:
        indices = range(len(self.sources))
        results = ordered_map(lambda i: task(self._chunk(i), *arguments), indices, self.threads, self.threads)
        return reduce(merge, results)
