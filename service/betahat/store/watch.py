"""Notices an outage of the database, so that what can do without it does not wait for it."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from betahat.errors import Unavailable
from betahat.logs import log
from betahat.store.database import Database

Result = TypeVar("Result")

# The database gets half a second to answer. That is counted in short waits, so that a pause of this whole
# process, as when one thread holds the interpreter, uses up only one of them.
WAITS, WAIT_SECONDS = 5, 0.1
RETRY_SECONDS = 0.1
THREADS = 32


def finishes_in_time(call: Future[Any]) -> bool:
    """Wait for a call to the database, but only for as long as a working one may take."""
    return any(wait([call], WAIT_SECONDS).done for _ in range(WAITS))


async def finishes_in_time_on_loop(call: asyncio.Future[Any]) -> bool:
    """`finishes_in_time` for the event loop."""
    for _ in range(WAITS):
        await asyncio.wait([call], timeout=WAIT_SECONDS)
        if call.done():
            return True
    return False


class DatabaseWatch:
    """`is_down` is set by whoever meets an outage, and cleared by a thread that retries until it is over."""

    def __init__(self, database: Database) -> None:
        self.is_down = False
        self._database = database
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS)

    def start(self, call: Callable[..., Result], *args: Any) -> Future[Result]:
        """Run a call on a thread that requests do not share, so that its caller is free to stop waiting."""
        return self._threads.submit(call, *args)

    def database_answers(self) -> bool:
        if self.is_down:
            return False
        ping = self.start(self._ping)
        if finishes_in_time(ping) and ping.result():
            return True
        self.report_outage()
        return False

    def report_outage(self) -> None:
        with self._lock:
            if self.is_down:
                return
            self.is_down = True
        log(logging.ERROR, "database_down")
        threading.Thread(target=self._wait_for_recovery, daemon=True).start()

    def _wait_for_recovery(self) -> None:
        try:
            while not self._ping():
                time.sleep(RETRY_SECONDS)
            log(logging.INFO, "database_back")
        finally:
            self.is_down = False

    def _ping(self) -> bool:
        try:
            self._database.ping()
        except Unavailable:
            return False
        return True
