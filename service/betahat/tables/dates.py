"""Dates as people write them. Patterns suit both `re` and Arrow."""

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


def look_like_dates(text: pa.Array) -> pa.Array:
    return pc.match_substring_regex(text, "|".join(f"(?:{spelling})" for spelling in SPELLINGS))


def to_dates(text: pa.Array, dayfirst: bool) -> pa.Array:
    """Timestamps, in UTC where there is an offset, with null for any cell that is no real date."""
    try:
        return text.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        pass
    stamps = np.zeros(len(text), np.int64)
    found = np.zeros(len(text), bool)
    for spelling in SPELLINGS:
        parts = pc.extract_regex(text, spelling)
        if parts.null_count < len(parts):
            rows = parts.is_valid().to_numpy(zero_copy_only=False)
            swap = spelling == EITHER_ORDER and not dayfirst
            stamps[rows], found[rows] = _assemble(parts.drop_null(), swap)
        if found.sum() == len(text) - text.null_count:
            break
    return pa.array(stamps, pa.timestamp("us"), mask=~found)


def _assemble(parts: pa.StructArray, swap: bool) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds since 1970, and whether each is on the calendar and the clock."""

    def number(name: str) -> np.ndarray:
        return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()

    def equals(name: str, value: str) -> np.ndarray:
        return pc.equal(pc.utf8_lower(parts.field(name)), value).to_numpy(zero_copy_only=False)

    named = pc.index_in(pc.utf8_lower(pc.utf8_slice_codeunits(parts.field("month"), 0, 3)), pa.array(_MONTHS))
    day, month = number("day"), number("month") if named.null_count else named.to_numpy() + 1
    if swap:
        day, month = month, day
    year = number("year")
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = np.where(short, year + np.where(year < 69, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype(np.int64)

    hour, minute, second = number("hour"), number("minute"), number("second")
    real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    real &= (hour < 24) & (minute < 60) & (second < 61)
    hour = np.where(equals("half", ""), hour, hour % 12 + 12 * equals("half", "pm"))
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
