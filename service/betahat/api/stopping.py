"""Knowing that the server has been told to stop, while it still answers."""

import asyncio
import logging
import signal
from types import FrameType

from betahat.logs import log
from betahat.settings import Settings


class StopSignal:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.received = False

    def watch(self) -> None:
        """Call this once Uvicorn has set its signal handlers. They still run, and do the stopping."""
        uvicorn_handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        loop = asyncio.get_running_loop()

        def handle(number: int, frame: FrameType | None) -> None:
            if not self.received:
                self.received = True
                # The signal may have interrupted a write to the log.
                loop.call_soon_threadsafe(self._log, signal.Signals(number).name)
            if callable(stop := uvicorn_handlers[signal.Signals(number)]):
                stop(number, frame)

        for number in uvicorn_handlers:
            signal.signal(number, handle)

    def _log(self, signal_name: str) -> None:
        drain, shutdown = self._settings.drain_seconds, self._settings.shutdown_seconds
        log(logging.INFO, "stopping", signal=signal_name, drain_seconds=drain, shutdown_seconds=shutdown)
