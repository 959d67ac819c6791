"""Passes over the rows: a pure function of one chunk, and an associative merge of its results."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, Protocol, TypeVar

from betahat.tables.parallel import map_on
from betahat.training.context import Progress
from betahat.training.design.chunks import Chunk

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


class Passes(Protocol):
    def run(self, task: Callable[..., T], *arguments: Any, merge: Merge = add) -> T:
        """`task(chunk, *arguments)` for every chunk, merged in row order. The merge may reuse its left side."""


class LocalPasses:
    """Passes on this process's threads, over chunks or the functions that make them."""

    def __init__(
        self, sources: Iterable[Chunk | Callable[[], Chunk]], threads: int, progress: Progress, room: int = KEPT_BYTES
    ) -> None:
        self._sources = list(sources)
        self._threads = min(threads, len(self._sources))
        # Its threads start at the first pass, and end with this object.
        self._pool = ThreadPoolExecutor(self._threads) if self._threads > 1 else None
        self._progress = progress
        self._room = room

    def _chunk(self, index: int) -> Chunk:
        source = self._sources[index]
        if isinstance(source, Chunk):
            return source
        chunk = source()
        if chunk.x.heap_bytes <= self._room or len(self._sources) == 1:
            self._room -= chunk.x.heap_bytes
            self._sources[index] = chunk
        return chunk

    def run(self, task: Callable[..., T], *arguments: Any, merge: Merge = add) -> T:
        def work(index: int) -> T:
            self._progress.tick()
            return task(self._chunk(index), *arguments)

        indices = range(len(self._sources))
        return reduce(merge, map_on(self._pool, work, indices, 2 * self._threads) if self._pool else map(work, indices))
