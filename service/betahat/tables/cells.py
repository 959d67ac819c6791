"""One column of cells to one kind. Uploads and predictions share these rules."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, quote
from betahat.tables.dates import to_dates, within_calendar
from betahat.tables.numbers import LARGEST_EXACT, to_numbers
from betahat.tables.schema import DecimalMark, ReadAs
from betahat.tables.stored import Kind

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among words these may be real levels, so they mark a missing value only among numbers, dates and booleans.
MISSING_AMONG_VALUES = frozenset(
    {"-", "--", "–", "—", ".", "..", "na", "n.a.", "n/a", "nan", "-nan", "null", "none", "nil", "missing"}
)
TRUE, FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
LONGEST_WORD = 100
FULL_WIDTH_NUMBER = "^[ -~！-～]*[０-９][ -~！-～]*$"
WANTED = {"numeric": "a finite number", "boolean": "true or false", "datetime": "a date"}


@dataclass(frozen=True)
class Rules:
    """The choices that hold for a whole file."""

    decimal: DecimalMark = "."
    dayfirst: bool = False
    missing: Sequence[str] = ()
    # Words and signs that stand for a missing value among numbers and dates.
    missing_words: Collection[str] = ()
    yearfirst: bool = False

    @classmethod
    def of(cls, read_as: ReadAs, missing_words: Collection[str] | None) -> "Rules":
        dayfirst, yearfirst = bool(read_as.dayfirst), bool(read_as.yearfirst)
        return cls(read_as.decimal or ".", dayfirst, read_as.missing or (), missing_words or (), yearfirst)

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The caller's markers as numbers, so that -999 covers -999.0 too."""
        numbers = []
        for marker in self.missing:
            with suppress(ValueError):
                numbers.append(float(marker.replace(self.decimal, ".")))
        # A file with 32-bit floats holds -999.9 as -999.90002.
        with np.errstate(over="ignore"):
            return numbers + [float(np.float32(number)) for number in numbers if number % 1 > 0]


def among(text: pa.Array, words: Iterable[str]) -> pa.Array:
    return pc.is_in(text, pa.array(words, pa.string()))


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type == pa.string()


def is_number(arrow_type: pa.DataType) -> bool:
    return pa.types.is_floating(arrow_type) or pa.types.is_integer(arrow_type) or pa.types.is_null(arrow_type)


def is_date(arrow_type: pa.DataType) -> bool:
    return pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type)


def tidy(text: pa.Array) -> pa.Array:
    """Without padding, and with accents composed, so that equal-looking cells are equal."""
    return pc.utf8_normalize(pc.utf8_trim_whitespace(pc.utf8_rtrim(text, "\0")), "NFC")


def blank_missing(text: pa.Array, missing: Iterable[str]) -> pa.Array:
    """Tidied cells of a column of values, with digits in ASCII and null for every marker of a missing value."""
    if not _is_ascii(text):
        text = pc.if_else(pc.match_substring_regex(text, FULL_WIDTH_NUMBER), pc.utf8_normalize(text, "NFKC"), text)
    marked = pc.or_(among(text, {*MISSING, *missing}), among(pc.ascii_lower(text), MISSING_AMONG_VALUES))
    return pc.if_else(marked, None, text)


def are_words(text: pa.Array) -> pa.Array:
    """Which cells are a word or a sign, as may stand for a missing number. One with a digit is a typing error."""
    has_digit = pc.match_substring_regex(text, r"[0-9\r\n]" if _is_ascii(text) else r"[\pN\r\n]")
    return pc.and_not(pc.less_equal(pc.utf8_length(text), LONGEST_WORD), has_digit)


def _is_ascii(text: pa.Array) -> bool:
    return not pc.string_is_ascii(text).false_count


def missing_markers(levels: Collection[str], missing: Iterable[str]) -> set[str]:
    """The markers of a missing value in a column with these values. Among two-letter codes, NA is one of them."""
    markers = {*MISSING, *missing}
    others = (level for level in levels if level not in markers)
    first = next(others, "")
    if "NA" not in missing and _is_code(first) and all(map(_is_code, others)):
        markers.remove("NA")
    return markers


def _is_code(level: str) -> bool:
    return re.fullmatch("[A-Z]{2}", level) is not None


def text_of(value: object, decimal: DecimalMark = ".") -> str | None:
    """A Python value as a cell of text. 1 and 1.0 are both "1"."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) <= LARGEST_EXACT
        return str(int(value)) if whole else repr(value).replace(".", decimal)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_text(cells: pa.Array, decimal: DecimalMark = ".") -> pa.Array:
    """A column of any type as strings, as `text_of` writes them."""
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary, decimal).take(cells.indices)
    if pa.types.is_floating(cells.type):
        # By way of its shortest digits, a 32-bit 0.1 stays 0.1.
        coded = cells.cast(pa.string()).dictionary_encode()
        words = [text_of(float(digits), decimal) for digits in coded.dictionary.to_pylist()]
        return pa.array(words, pa.string()).take(coded.indices)
    if pa.types.is_decimal(cells.type):
        return pc.replace_substring(cells.cast(pa.string()), ".", decimal)
    if pa.types.is_duration(cells.type):
        # Arrow writes a bare count, in whatever unit the file has.
        cells = cells.cast(pa.duration("us"), safe=False)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return cells.cast(pa.string())
    try:
        return pa.array([text_of(value) for value in cells.to_pylist()], pa.string())
    except (ValueError, OverflowError) as error:
        raise Invalid(
            "unreadable_file", f"A column of type {quote(cells.type)} cannot be read. Leave it out."
        ) from error


def convert(cells: pa.Array, kind: Kind, rules: Rules, refuse: Callable[[int, str], Invalid]) -> pa.Array:
    """Cells as float64, bool or timestamp[us], with null for missing values.

    `refuse` makes the error for the first cell that is none of these, from its row and its text.
    """
    if kind == "numeric" and is_number(cells.type):
        return without_markers(cells, rules).cast(pa.float64(), safe=False)
    if kind == "boolean" and pa.types.is_boolean(cells.type):
        return cells
    if kind == "datetime" and is_date(cells.type) and within_calendar(cells):
        return cells.cast(pa.timestamp("us"), safe=False)

    coded = as_text(cells, rules.decimal).dictionary_encode()
    markers = rules.missing if kind == "boolean" else [*rules.missing, *rules.missing_words]
    text = blank_missing(tidy(coded.dictionary), markers)
    if kind == "numeric":
        values = to_numbers(text, rules.decimal)
    elif kind == "datetime":
        values = to_dates(text, rules.dayfirst, rules.yearfirst)
    else:
        lower = pc.ascii_lower(text)
        values = pc.if_else(among(lower, TRUE + FALSE), among(lower, TRUE), None)
    if values.null_count > text.null_count:
        row = pc.index(pc.and_(values.is_null(), text.is_valid()).take(coded.indices), True).as_py()
        raise refuse(row, coded[row].as_py())
    return (without_markers(values, rules) if kind == "numeric" else values).take(coded.indices)


def without_markers(numbers: pa.Array, rules: Rules) -> pa.Array:
    """Numbers with null for the caller's markers, which are compared in the numbers' precision."""
    if not rules.missing_numbers or pa.types.is_null(numbers.type):
        return numbers
    values = numbers.to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        markers = np.array(rules.missing_numbers, np.float32 if numbers.type == pa.float32() else np.float64)
    return pc.if_else(np.isin(values, markers), None, numbers)


def wrong_value(name: str, place: str, value: object, kind: Kind, remedy: str) -> Invalid:
    if kind == "datetime" and to_dates(pa.array([str(value).strip()]), False, yearfirst=True)[0].is_valid:
        remedy += " If its year comes first, set `yearfirst=true` for the file."
    return Invalid(
        "invalid_value",
        f"Column {quote(name)} has {quote(value)} at {place}, which is not {WANTED[kind]}. {remedy}",
    )
