"""The part of a long run of columns or inputs that one page shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query

MOST_SHOWN = 1000

Start = Annotated[int, Query(ge=0, le=10**9)]


@dataclass(frozen=True)
class Window:
    everything: Sequence[Any]
    start: int

    @property
    def shown(self) -> Sequence[Any]:
        return self.everything[self.start : self.start + MOST_SHOWN]

    @property
    def is_whole(self) -> bool:
        return len(self.shown) == len(self.everything)

    @property
    def earlier(self) -> int | None:
        return max(min(self.start, len(self.everything)) - MOST_SHOWN, 0) if self.start else None

    @property
    def later(self) -> int | None:
        return self.start + MOST_SHOWN if self.start + MOST_SHOWN < len(self.everything) else None
