"""Two-digit years: at which end of a date they stand, and in which century."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, Notice, listing, quote
from betahat.tables.dates import PIVOT_YEAR, YEAR_FIRST, match_any, short_years, to_dates

# Four digits in a row, before any time of day.
FULL_YEAR = "^[^:]*[0-9]{4}([^0-9]|$)"
# Days spread over a month, so few tables have years that spread this much further than their days.
SUSPECT_SPREAD = np.timedelta64(10 * 365, "D")
# Nor do many keep to one month and a few of its days, year after year.
SUSPECT_RATIO = 10


@dataclass
class Calendar:
    """Where a column's dates lie under one way of reading them."""

    ends: list[np.datetime64] = field(default_factory=list)
    all_start_months: bool = True
    all_start_or_end_months: bool = True

    def add(self, stamps: pa.Array) -> None:
        days = stamps.drop_null().to_numpy().astype("datetime64[D]")
        if len(days):
            self.ends = [min([days.min(), *self.ends]), max([days.max(), *self.ends])]
            self.all_start_months &= bool(_start_months(days).all())
            self.all_start_or_end_months &= bool((_start_months(days) | _start_months(days + 1)).all())

    @property
    def span(self) -> np.timedelta64:
        return self.ends[1] - self.ends[0] if self.ends else np.timedelta64(0, "D")


def _start_months(days: np.ndarray) -> np.ndarray:
    return days == days.astype("datetime64[M]")


@dataclass
class ShortYears:
    """What one column's dates show of their two-digit years."""

    # The years, as the dates are read.
    read: set[int] = field(default_factory=set)
    # The dates that are real with the year first: one of them, and all of them as read each way.
    example: str | None = None
    if_first: Calendar = field(default_factory=Calendar)
    if_last: Calendar = field(default_factory=Calendar)
    # Whether some date is not real with the year first.
    shown_last: bool = False

    def note(self, dates: pa.Array, yearfirst: bool) -> None:
        dates = dates.filter(pc.invert(pc.match_substring_regex(dates, FULL_YEAR)))
        if not dates:
            return
        self.read |= short_years(dates, yearfirst)
        with_year_first = to_dates(dates, dayfirst=False, yearfirst=True)
        fits = pc.and_(match_any(dates, YEAR_FIRST), with_year_first.is_valid())
        self.shown_last |= fits.false_count > 0
        if fitting := dates.filter(fits):
            self.example = self.example or fitting[0].as_py()
            self.if_first.add(with_year_first.filter(fits))
            self.if_last.add(to_dates(fitting, dayfirst=True))

    @property
    def may_be_first(self) -> bool:
        return self.example is not None and not self.shown_last

    @property
    def seem_first(self) -> bool:
        """Whether the dates lie much closer together with the year first, or only then make a monthly series."""
        first, last = self.if_first, self.if_last
        if last.all_start_or_end_months:
            return False
        is_closer = last.span >= first.span + SUSPECT_SPREAD or last.span > SUSPECT_RATIO * first.span
        is_monthly = first.all_start_months and 0 < first.span < SUSPECT_RATIO * last.span
        return bool(is_closer or is_monthly)


def ambiguous_year(name: str, years: ShortYears) -> Invalid:
    return Invalid(
        "ambiguous_date",
        f"Column {quote(name)} has {quote(years.example)}, which may have the year first or last. "
        "Write dates as 2024-01-31 or, for a file, set the `yearfirst` option to true or false.",
    )


def warn_of_future_years(columns: Mapping[str, ShortYears], warnings: list[Notice]) -> None:
    """A two-digit year that is read as still to come may well be one of the last century."""
    to_come = set(range(datetime.now(UTC).year - 2000 + 1, PIVOT_YEAR))
    if future := {name: max(years.read & to_come) for name, years in columns.items() if years.read & to_come}:
        latest = max(future.values())
        message = (
            f"Two-digit years in {listing(future)} were read as in the future, up to 20{latest}. "
            f"If that is 19{latest}, write the years with four digits."
        )
        warnings.append(Notice(code="guessed_century", message=message, columns=list(future)))
