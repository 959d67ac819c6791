"""Dates as people write them. Patterns suit both `re` and Arrow."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.tables.stored import MICROSECONDS_A_DAY

CALENDAR = range(-62_167_219_200, 253_402_300_800)  # seconds since 1970

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_TIME = (
    "(?:(?:T|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.][0-9]+)?))?"
    " ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?"
    "(?:(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)


def _whole(date: str) -> str:
    return f"(?i)^{date}{_TIME}$"


# 02/01/2024: its groups are named as if the day came first.
EITHER_ORDER = _whole(f"(?P<day>[0-9]{{1,2}})[-/](?P<month>[0-9]{{1,2}})[-/]{_YEAR}")
SPELLINGS = (
    _whole("(?P<year>[0-9]{4})[-/.年](?P<month>[0-9]{1,2})[-/.月](?P<day>[0-9]{1,2})日?"),
    EITHER_ORDER,
    _whole(r"(?P<day>[0-9]{1,2})\. ?(?P<month>[0-9]{1,2})\. ?(?P<year>[0-9]{4})"),
    # With a short year, only full-width parts tell a date from a version number.
    _whole(r"(?P<day>[0-3][0-9])\.(?P<month>[01][0-9])\.(?P<year>[0-9]{2})"),
    _whole(f"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}"),
    _whole(f"{_MONTH}[- ]{_DAY},?[- ]{_YEAR}"),
)
# 24-01-31 and 24-Jan-31. These are read so only where the year is known to come first.
_SHORT_YEAR = "(?P<year>[0-9]{2})"
YEAR_FIRST = (
    _whole(f"{_SHORT_YEAR}[-/](?P<month>[0-9]{{1,2}})[-/](?P<day>[0-9]{{1,2}})"),
    _whole(rf"{_SHORT_YEAR}\.(?P<month>[01][0-9])\.(?P<day>[0-3][0-9])"),
    _whole(f"{_SHORT_YEAR}[-/ ]?{_MONTH}[-/ ]?(?P<day>[0-9]{{2}})"),
)
# Two-digit years from this one on are in the 1900s, as in POSIX.
PIVOT_YEAR = 69

# Months and quarters, which stand for their first day. The years are bounded, as 4711-03 is more likely a part number.
_FULL_YEAR = "(?P<year>1[5-9][0-9]{2}|2[01][0-9]{2})"
PERIODS = tuple(
    f"(?i)^{period}$"
    for period in (
        f"{_FULL_YEAR}[-/](?P<month>0[1-9]|1[0-2])",
        f"{_FULL_YEAR}(?:[- ]?M|年)(?P<month>0?[1-9]|1[0-2])月?",
        f"(?P<month>0?[1-9]|1[0-2])[-/]{_FULL_YEAR}",
        f"{_MONTH},?[-/ ]?{_FULL_YEAR}",
        f"{_FULL_YEAR}[-/ ]?{_MONTH}",
        f"{_FULL_YEAR}[-/:. ]?Q(?P<quarter>[1-4])",
        f"Q(?P<quarter>[1-4])[-/ ]?{_FULL_YEAR}",
    )
)


def match_any(text: pa.Array, spellings: Iterable[str]) -> pa.Array:
    return pc.match_substring_regex(text, "|".join(f"(?:{spelling})" for spelling in spellings))


def is_season(text: str) -> bool:
    """Whether a cell such as 2010-11 names two years in a row, though it could be a month too."""
    years = re.fullmatch("([0-9]{4})[-/]([0-9]{2})", text)
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])


def day_spellings(yearfirst: bool) -> tuple[str, ...]:
    """The ways to write a day. The first that a cell matches is the one that it is read by."""
    return YEAR_FIRST + SPELLINGS if yearfirst else SPELLINGS


def short_years(dates: pa.Array, yearfirst: bool) -> set[int]:
    """The years that these dates write with two digits."""
    years: set[str] = set()
    for spelling in day_spellings(yearfirst):
        parts = pc.extract_regex(dates, spelling)
        years.update(parts.drop_null().field("year").unique().to_pylist())
        dates = dates.filter(parts.is_null())
    return {int(year) for year in years if len(year) == 2}


def to_dates(text: pa.Array, dayfirst: bool, yearfirst: bool = False) -> pa.Array:
    """Timestamps, in UTC where there is an offset, with null for any cell that is no real date."""
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.timestamp("us"))
    stamps = np.zeros(len(text), np.int64)
    found = np.zeros(len(text), bool)
    for spelling in day_spellings(yearfirst) + PERIODS:
        parts = pc.extract_regex(text, spelling)
        if parts.null_count < len(parts):
            rows = parts.is_valid().to_numpy(zero_copy_only=False)
            if spelling in PERIODS:
                stamps[rows], found[rows] = _period_starts(parts.drop_null()), True
            else:
                swap = spelling == EITHER_ORDER and not dayfirst
                stamps[rows], found[rows] = _assemble(parts.drop_null(), swap)
            text = pc.if_else(parts.is_valid(), None, text)
        if text.null_count == len(text):
            break
    return pa.array(stamps, pa.timestamp("us"), mask=~found)


def _month_numbers(months: pa.Array) -> np.ndarray:
    """Months from 1 to 12, which are written either all as names or all as numbers."""
    named = pc.index_in(pc.utf8_lower(pc.utf8_slice_codeunits(months, 0, 3)), pa.array(_MONTHS))
    return months.cast(pa.int64()).to_numpy() if named.null_count else named.to_numpy() + 1


def _period_starts(parts: pa.StructArray) -> np.ndarray:
    """The start of each month or quarter, in microseconds since 1970."""
    if "quarter" in parts.type.names:
        month = 3 * parts.field("quarter").cast(pa.int64()).to_numpy() - 2
    else:
        month = _month_numbers(parts.field("month"))
    months = (parts.field("year").cast(pa.int64()).to_numpy() - 1970) * 12 + month - 1
    return months.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)


def _assemble(parts: pa.StructArray, swap: bool) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds since 1970, and whether each is on the calendar and the clock."""

    def number(name: str) -> np.ndarray:
        return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()

    def equals(name: str, value: str) -> np.ndarray:
        return pc.equal(pc.utf8_lower(parts.field(name)), value).to_numpy(zero_copy_only=False)

    day, month = number("day"), _month_numbers(parts.field("month"))
    if swap:
        day, month = month, day
    year = number("year")
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = np.where(short, year + np.where(year < PIVOT_YEAR, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype(np.int64)

    hour, minute, second = number("hour"), number("minute"), number("second")
    real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    real &= (hour < 24) & (minute < 60) & (second < 61)
    real &= (number("zone_hour") < 24) & (number("zone_minute") < 60) & ~(equals("half", "am") & (hour > 12))
    hour = np.where(equals("half", ""), hour, hour % 12 + np.where(equals("half", "pm"), 12, 0))
    offset = (number("zone_hour") * 60 + number("zone_minute")) * np.where(equals("sign", "-"), -1, 1)
    clock = np.rint(((hour * 60 + minute - offset) * 60 + second) * 1e6).astype(np.int64)
    return days.astype(np.int64) * MICROSECONDS_A_DAY + clock, real


def within_calendar(stamps: pa.Array) -> bool:
    """Whether typed dates all lie in the years 0 to 9999, and so fit the stored type."""
    seconds = stamps.cast(pa.timestamp("s"), safe=False).cast(pa.int64())
    return all(end is None or end in CALENDAR for end in pc.min_max(seconds).as_py().values())


def iso(microseconds: int) -> str:
    """ISO 8601, without the time at midnight and without a fraction on a whole second."""
    text = str(np.datetime64(microseconds, "us"))
    return text.removesuffix(".000000").removesuffix("T00:00:00")
