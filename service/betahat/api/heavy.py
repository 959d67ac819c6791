"""Heavy work: whatever takes longer with more rows or a larger model.

It has threads of its own, so that it cannot keep small predictions and probes waiting. Only so many calls may wait
for those threads, and a call stops when its caller leaves or the server gives up on it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from betahat.cancellation import Cancellation, Cancelled
from betahat.errors import Busy
from betahat.settings import Settings

Result = TypeVar("Result")

# Encoding mostly holds the interpreter, so more threads would add nothing.
ENCODING_THREADS = 2


class HeavyPool:
    """One worker's threads for heavy work. Only the event loop touches its count."""

    def __init__(self, settings: Settings) -> None:
        self.computing = ThreadPoolExecutor(settings.max_running_calls, "heavy")
        # matplotlib is not thread-safe, and keeps a set of fonts for each thread.
        self.drawing = ThreadPoolExecutor(1, "charts")
        # An answer that has begun must not wait behind the calls that came after it.
        self.encoding = ThreadPoolExecutor(ENCODING_THREADS, "answers")
        # Work on a body that is still arriving goes at its sender's pace, so it must not hold up the calls.
        self.early = ThreadPoolExecutor(1, "early")
        self.capacity = settings.max_running_calls + settings.max_queued_calls
        # Calls that are waiting, running, or sending their answer.
        self.calls = 0


class HeadStart(Generic[Result]):
    """Work that may begin before its call has a place in the pool, if the one thread for such work is free."""

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._work: Future[Result] | None = None

    def begin(self, work: Callable[[], Result]) -> None:
        self._work = self._threads.submit(work)

    def result(self) -> Result | None:
        """Wait for the work, on the call's own thread. Work that has not started by now never does, and gives None."""
        return None if self._work is None or self._work.cancel() else self._work.result()

    async def ended(self) -> None:
        if self._work and not self._work.cancel():
            await asyncio.gather(asyncio.wrap_future(self._work), return_exceptions=True)


class HeavyWork:
    """One request's way into the pool. The request's body must have been read, except for a head start."""

    def __init__(self, pool: HeavyPool, receive: Receive) -> None:
        self._pool = pool
        self._receive = receive

    async def run(self, work: Callable[[], Result]) -> Result:
        """Call `work` on a thread. It can be stopped wherever it calls `cancellation.checkpoint`."""
        return await self._run_on(self._pool.computing, work)

    async def draw(self, work: Callable[[], Result]) -> Result:
        """Like `run`, for work that uses matplotlib. `work` imports it, so that an idle server does without."""
        return await self._run_on(self._pool.drawing, work)

    @asynccontextmanager
    async def head_start(self, stop: Callable[[], None]) -> AsyncIterator[HeadStart[Any]]:
        """Work begun in the block does not outlive it: `stop` is called to end it, and its end is waited for."""
        head_start = HeadStart[Any](self._pool.early)
        try:
            yield head_start
        finally:
            stop()
            await head_start.ended()

    def stream(
        self, chunks: Iterator[bytes], media_type: str, headers: Mapping[str, str] | None = None
    ) -> StreamingResponse:
        """An answer whose chunks are each made on a thread, when the caller has taken the one before."""
        return _Stream(self._pool, chunks, media_type, headers)

    async def _run_on(self, threads: Executor, work: Callable[[], Result]) -> Result:
        pool = self._pool
        if pool.calls >= pool.capacity:
            detail = f"The server already has {pool.calls} large requests in hand. Try again shortly."
            raise Busy("server_busy", detail)
        cancellation = Cancellation()
        submitted = threads.submit(cancellation.run, work)
        outcome = asyncio.wrap_future(submitted)
        leaving: asyncio.Future[Any] = asyncio.ensure_future(self._until_caller_leaves())
        pool.calls += 1
        try:
            await asyncio.wait([outcome, leaving], return_when=asyncio.FIRST_COMPLETED)
            cancellation.request()
            if submitted.cancel():
                # It never started, so it need not wait for a thread only to be stopped there.
                raise Cancelled
            # Work that is running keeps its place until it has really stopped.
            return await outcome
        finally:
            # This is also reached when the request outlasts a graceful stop.
            cancellation.request()
            outcome.cancel()
            leaving.cancel()
            pool.calls -= 1

    async def _until_caller_leaves(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


class _Stream(StreamingResponse):
    """It counts as a call until it is sent, because it holds the result in memory. It is never refused."""

    def __init__(
        self, pool: HeavyPool, chunks: Iterator[bytes], media_type: str, headers: Mapping[str, str] | None
    ) -> None:
        super().__init__(_made_on(pool.encoding, chunks), headers=headers, media_type=media_type)
        self._pool = pool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._pool.calls += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._pool.calls -= 1


async def _made_on(threads: Executor, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await asyncio.wrap_future(threads.submit(next, chunks, None))) is not None:
        yield chunk
