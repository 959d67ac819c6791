"""What can go wrong, and what is worth a warning. Only `api/` maps these to HTTP statuses."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, Field


class BetahatError(Exception):
    """A refusal with a stable `code` and a `detail` that names the cause and the remedy.

    `pointer` is the JSON pointer of the request field at fault, if there is one.
    """

    def __init__(self, code: str, detail: str, pointer: str | None = None) -> None:
        super().__init__(code, detail, pointer)
        self.code = code
        self.detail = detail
        self.pointer = pointer

    def __str__(self) -> str:
        return self.detail


class Invalid(BetahatError):
    """The request or its data cannot be used as it is."""


class NotFound(BetahatError):
    """Nothing is stored under that reference."""


class Conflict(BetahatError):
    """The request is sound, but what is stored now does not allow it."""


class TooLarge(BetahatError):
    """A body is past a stated limit."""


class Busy(BetahatError):
    """There is no room for more work just now."""


class Unavailable(BetahatError):
    """Something that the service relies on is out of order."""


def release_frames(error: BaseException | None) -> None:
    """Drop the tracebacks of an error and its causes, and with them the bodies and mapped files that those calls held.

    An error that has passed through a future is part of a reference cycle, so the variables in its traceback would live
    until a collection, which an idle server never runs. A removed file keeps its space while it is mapped.
    """
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error.__traceback__ = None
        error = error.__cause__ or error.__context__


class Notice(BaseModel):
    """Something that did not stop the request but may change how its answer is read."""

    code: str
    message: str
    columns: list[str] = []
    rows: list[int] | None = Field(default=None, exclude_if=lambda rows: rows is None)


def quote(value: Any) -> str:
    """A user's name or value as it appears in a message, cut to a readable length."""
    text = str(value)
    text = text if len(text) <= 80 else text[:77] + "..."
    return f"'{text}'" if isinstance(value, str) else text


def listing(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, quoted, and a count of the rest."""
    items = list(values)
    shown = ", ".join(quote(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def did_you_mean(value: Any, choices: Iterable[Any]) -> str:
    """A sentence, with a leading space, that offers the nearest choice; empty if none is near."""
    folded = {str(choice).casefold()[:200]: choice for choice in choices}
    nearest = get_close_matches(str(value).casefold()[:200], folded, n=1)
    return f" Did you mean {quote(folded[nearest[0]])}?" if nearest else ""
