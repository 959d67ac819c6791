"""What a training may use, and how it says how far it has come."""

from collections.abc import Callable
from dataclasses import dataclass

from betahat.errors import Invalid
from betahat.settings import GIB, Settings

# A stage of unknown length shows as half done after this many ticks.
TICKS_TO_HALF = 200


class Progress:
    """A training's stage and the share of it that is done. The share never falls, and any thread may move it."""

    def __init__(self, report: Callable[[str, float], None]) -> None:
        self._report = report
        self._stage, self._start, self._end, self._done = "", 0.0, 0.0, 0.0

    @classmethod
    def silent(cls) -> "Progress":
        return cls(lambda stage, fraction: None)

    def begin(self, stage: str, until: float) -> None:
        """Start a stage that takes the whole up to the share `until`."""
        self._stage, self._start, self._end, self._done = stage, self._end, max(until, self._end), 0.0
        self.reach(0.0)

    def part(self, until: float) -> "Progress":
        """The progress of a part of the work, from where this has got to up to the share `until`."""
        start, self._end = self._end, max(until, self._end)
        return Progress(lambda stage, done: self._report(stage, start + done * (max(until, start) - start)))

    def reach(self, done: float) -> None:
        """Say what share of the present stage is done."""
        self._done = max(self._done, done)
        self._report(self._stage, self._start + self._done * (self._end - self._start))

    def tick(self) -> None:
        """Say that work of unknown length goes on. After n ticks the stage shows n / (n + TICKS_TO_HALF) done."""
        self.reach(self._done + (1 - self._done) ** 2 / TICKS_TO_HALF)


@dataclass(frozen=True)
class Context:
    settings: Settings
    progress: Progress

    def part(self, until: float) -> "Context":
        return Context(self.settings, self.progress.part(until))


def too_much_memory(needed_bytes: float, what: str, remedy: str, settings: Settings) -> Invalid:
    return Invalid(
        "too_many_terms",
        f"{what} would need about {needed_bytes / GIB:.3g} GiB; the limit (BETAHAT_MAX_TRAINING_BYTES) is "
        f"{settings.max_training_bytes / GIB:.3g} GiB. {remedy}",
    )


def check_memory(needed_bytes: float, what: str, remedy: str, settings: Settings) -> None:
    if needed_bytes > settings.max_training_bytes:
        raise too_much_memory(needed_bytes, what, remedy, settings)
