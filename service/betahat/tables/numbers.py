"""Numbers as people write them, and the choice of decimal mark. Patterns suit both `re` and Arrow."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.tables.schema import DecimalMark

LARGEST_EXACT = 2**53

_CURRENCY = "(?:US|[RCA])?[$€£¥₹₩₽₺₪￥]"
_UNIT = f"(?P<sign>%|{_CURRENCY})"
_SAME_SIGNS = {"US$": "$", "￥": "¥"}
_SPACE = "[ \u00a0\u202f\u2009]"
_GROUPING = "[ \u00a0\u202f\u2009'’]"
_SIGN = "[-+−]"


def _pattern(mark: str, thousands: str) -> str:
    whole = (
        f"[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:{_GROUPING}[0-9]{{3}})+"
        f"|[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}"  # Indian grouping: 12,34,567
    )
    digits = f"(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    before = f"(?:{_CURRENCY}{_SPACE}*)?"
    after = f"(?:{_SPACE}*(?:%|{_CURRENCY}))?"
    signed = f"(?:{_SIGN}?{before}|{before}{_SIGN}){digits}{after}"
    # Accountants put a negative amount in brackets.
    return rf"^(?:{signed}|{before}\({before}{digits}{after}\)|{_SIGN}?(?i:inf|infinity))$"


NUMBER: dict[DecimalMark, str] = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}
INTEGER = "^[-+]?[0-9]+$"
PADDED = "^0[0-9]+$"
# No leading zeros: 007 is a code, and not another spelling of 7.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?")


def fits(text: pa.Array, mark: DecimalMark) -> pa.Array:
    return pc.match_substring_regex(text, NUMBER[mark])


def to_numbers(text: pa.Array, mark: DecimalMark) -> pa.Array:
    """Floats, with null for any cell that is not a finite number under this decimal mark."""
    text = pc.if_else(fits(text, mark), text, None)
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.replace_substring_regex(text, "[(−]", "-")
        text = pc.replace_substring_regex(text, "[^-0-9.eE]", "")
        # Nothing but a sign is left of an infinity.
        numbers = pc.if_else(pc.match_substring_regex(text, "[0-9]"), text, None).cast(pa.float64())
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def signs_of(numbers: pa.Array) -> set[str]:
    """The percent and currency signs of these written numbers, with "" if one that is not 0 has none."""
    has_sign = pc.match_substring_regex(numbers, _UNIT)
    signs = pc.extract_regex(numbers.filter(has_sign), _UNIT).field("sign").unique().to_pylist()
    found = {_SAME_SIGNS.get(sign, sign) for sign in signs}
    has_bare = pc.match_substring_regex(numbers.filter(pc.invert(has_sign)), "[1-9]").true_count
    return found | {""} if has_bare else found


def are_codes(integers: pa.Array) -> bool:
    """Whether reading these written integers as floats would lose a leading zero or a last digit."""
    digits = pc.utf8_ltrim(integers, "+-")
    length, limit = pc.binary_length(digits), str(LARGEST_EXACT)
    inexact = pc.or_(pc.greater(length, len(limit)), pc.and_(pc.equal(length, len(limit)), pc.greater(digits, limit)))
    return bool(pc.any(pc.or_(inexact, pc.match_substring_regex(integers, PADDED))).as_py())


def as_matrix(numbers: pa.RecordBatch) -> np.ndarray:
    """One row for each column, with NaN for null."""
    return numbers.to_tensor(null_to_nan=True, row_major=False).to_numpy().T.astype(np.float64, copy=False)


def large_rows(matrix: np.ndarray) -> list[int]:
    """The rows with a value so large that a float may have lost some of its digits."""
    largest = np.fmax(np.fmax.reduce(matrix, axis=1), -np.fmin.reduce(matrix, axis=1))
    return np.flatnonzero(largest >= LARGEST_EXACT).tolist()
