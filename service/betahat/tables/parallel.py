"""Threads for work that Arrow and NumPy do without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread that reads a file holds a piece of the table, so memory would grow with the machine.
MOST_THREADS = 8


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, most_threads: int = MOST_THREADS
) -> Iterator[Result]:
    """Like `map`, drawing only as many items ahead as keep the threads busy."""
    items, threads = iter(items), min(threads, most_threads)
    first = list(islice(items, 2))
    alone = threads == 1 or len(first) < 2
    items = chain(first, items)
    if alone:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from map_on(pool, work, items, 2 * threads)


def map_on(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """`ordered_map` on threads that are already running."""
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
