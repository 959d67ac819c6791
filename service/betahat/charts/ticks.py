"""The figures along an axis, where there is little room."""

from matplotlib.ticker import ScalarFormatter

from betahat.charts.words import datum

SUFFIXES = {"bn": 1e9, "M": 1e6, "k": 1e3}
# Smaller numbers, years among them, are written out. Larger ones get an exponent.
SHORTENED = (1e4, 1e12)


def short(value: float, largest: float | None = None) -> str:
    """A round number, such as 250k, in the unit that suits the `largest` on its axis."""
    largest = largest or abs(value)
    if not value or not SHORTENED[0] <= largest < SHORTENED[1]:
        return datum(value)
    suffix = next(suffix for suffix, unit in SUFFIXES.items() if largest >= unit)
    return f"{value / SUFFIXES[suffix]:g}{suffix}".replace("-", "−")


class Ticks(ScalarFormatter):
    """matplotlib's figures, but for large ones, which take a suffix in place of zeros or a factor."""

    _largest = 0.0

    def set_locs(self, locs: list[float]) -> None:
        super().set_locs(locs)
        # A locator also gives a tick beyond each end.
        largest = max(map(abs, locs[1:-1]), default=0)
        # Ticks that differ only in their later digits are better as distances from an offset.
        shortened = SHORTENED[0] <= largest < SHORTENED[1] and max(locs) - min(locs) > largest / 1000
        self._largest = largest if shortened else 0

    def __call__(self, x: float, pos: int | None = None) -> str:
        return short(x, self._largest) if self._largest else super().__call__(x, pos)

    def get_offset(self) -> str:
        return "" if self._largest else super().get_offset()
