"""Two-digit years: at which end of a date they stand, and in which century."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, Notice, listing, quote
from betahat.tables.dates import PIVOT_YEAR, YEAR_FIRST, match_any, short_years, to_dates

# Days spread over a month, so few tables have years that spread this much further than their days.
SUSPECT_SPREAD = 10
# A yearly or monthly series may keep to these days.
MONTH_BOUNDS = {1, 30, 31}


@dataclass
class ShortYears:
    """What one column's dates show of their two-digit years."""

    # As the dates are read, and as they would be with the year first.
    read: set[int] = field(default_factory=set)
    if_first: set[int] = field(default_factory=set)
    # A date that is real with the year first, and whether another shows that the year is last.
    example: str | None = None
    shown_last: bool = False

    def note(self, dates: pa.Array, yearfirst: bool) -> None:
        dates = dates.filter(pc.invert(pc.match_substring_regex(dates, "^[^:]*[0-9]{4}([^0-9]|$)")))
        if not dates:
            return
        self.read |= short_years(dates, yearfirst)
        fitting = dates.filter(pc.and_(match_any(dates, YEAR_FIRST), to_dates(dates, False, yearfirst=True).is_valid()))
        self.shown_last |= len(fitting) < len(dates)
        if fitting:
            self.example = self.example or fitting[0].as_py()
            self.if_first |= short_years(fitting, yearfirst=True)

    @property
    def may_be_first(self) -> bool:
        return self.example is not None and not self.shown_last

    @property
    def seem_first(self) -> bool:
        """Whether the dates lie many years closer together with the year first."""
        spread, spread_if_first = (max(years) - min(years) for years in (self.read, self.if_first))
        return spread >= spread_if_first + SUSPECT_SPREAD and not self.if_first <= MONTH_BOUNDS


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
