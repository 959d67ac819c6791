"""The one rule by which a caller's label names a class, whatever type it arrives in."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from betahat.metrics.plain import label_text

# No leading zeros: 007 is a code, and not another spelling of 7.
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*)([.][0-9]*)?([eE][-+]?[0-9]{1,3})?")
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_INITIALS = {"t": 1, "y": 1, "f": 0, "n": 0}


def as_label(number: float) -> int | float:
    """A whole number as an integer, so that it reads 1 and not 1.0."""
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def as_labels(numbers: np.ndarray) -> list[int | float]:
    if ((numbers == np.floor(numbers)) & (abs(numbers) <= 2**53)).all():
        return numbers.astype(np.int64).tolist()
    return list(map(as_label, numbers.tolist()))


def _is_word(label: Any) -> bool:
    return isinstance(label, str) and not _PLAIN_NUMBER.fullmatch(label.strip())


def number_of(label: Any) -> Decimal | int | None:
    """What 1, "1.0", true and "Yes" have in common. Any other word has no number."""
    if _is_word(label) or isinstance(label, bool):
        return _TRUTHS.get(label_text(label).strip().casefold())
    return Decimal(str(label))


def find_label(label: Any, classes: Iterable[Any]) -> Any | None:
    """The class that is spelt as `label` is, or else the only one that is the same number in another type."""
    known = list(classes)
    if spelt_alike := [other for other in known if label_text(other) == label_text(label)]:
        return spelt_alike[0]
    number = number_of(label)
    if _is_word(label):
        # One word never stands for another, but T and F can only mean true and false among numbers.
        known, number = [other for other in known if not _is_word(other)], _INITIALS.get(label.casefold(), number)
    same = [other for other in known if number is not None and number_of(other) == number]
    return same[0] if len(same) == 1 else None


def default_positive(sizes: Mapping[Any, float]) -> Any:
    """1, true or yes; else the rarer of the sorted classes, and of two equally common the later."""
    for label in sizes:
        if number_of(label) == 1:
            return label
    return min(reversed(list(sizes)), key=sizes.__getitem__)
