"""Stopping long work from outside its thread, at the points where the work says that it can stop."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")


class Cancelled(Exception):
    """Nobody waits for the result any longer."""


class Cancellation:
    """Runs work on one thread, and lets another thread ask it to stop."""

    def __init__(self) -> None:
        self.requested = False

    def request(self) -> None:
        self.requested = True

    def run(self, work: Callable[[], Result]) -> Result:
        token = _CURRENT.set(self)
        try:
            checkpoint()
            return work()
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def checkpoint() -> None:
    """Raise `Cancelled` if the present work has been asked to stop.

    It does nothing outside `Cancellation.run`, and that includes any thread that the work starts.
    """
    cancellation = _CURRENT.get()
    if cancellation is not None and cancellation.requested:
        raise Cancelled
