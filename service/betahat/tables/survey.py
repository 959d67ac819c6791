"""What the cells of a text column look like."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from betahat.tables.cells import are_words, blank_missing, tidy
from betahat.tables.dates import EITHER_ORDER, PERIODS, YEAR_FIRST, day_spellings, match_any, to_dates
from betahat.tables.numbers import INTEGER, are_codes, fits, signs_of
from betahat.tables.schema import DecimalMark
from betahat.tables.years import ShortYears

Choice = TypeVar("Choice")
SAMPLE = 32
# 12 kg or 12kg, but not labels such as 1Fam, 2nd or "1. Male".
WITH_UNIT = r"^-?[0-9](?:[0-9.,]*[0-9])?(?P<unit> [^0-9 .<>=+-][^0-9]{0,7}| ?°[CF]?|[a-zµ/²³]{1,5}|[A-Za-z][BWLz])$"


@dataclass
class Clues(Generic[Choice]):
    """A cell that can only be read under each choice, and one that the choice would change."""

    only: dict[Choice, str] = field(default_factory=dict)
    either: str | None = None

    def note(self, text: pa.Array, fitting: Mapping[Choice, pa.Array], differs: pa.Array) -> None:
        both = pc.and_(*fitting.values())
        for choice, mask in fitting.items():
            if cells := text.filter(pc.and_not(mask, both)):
                self.only.setdefault(choice, cells[0].as_py())
        if cells := text.filter(pc.and_(both, differs)):
            self.either = self.either or cells[0].as_py()


@dataclass
class Survey:
    """Counts of cells by their looks. Missing values are not counted."""

    # Whether two-digit years are known to come first.
    yearfirst: bool = False
    present: int = 0
    numbers: int = 0
    integers: int = 0
    # Months and quarters count as dates too.
    dates: int = 0
    periods: int = 0
    # Cells with no digit in them.
    words: int = 0
    with_units: int = 0
    codes: bool = False
    # The percent and currency signs of the numbers, with "" if some have none.
    signs: set[str] = field(default_factory=set)
    # The first few different cells of each sort. The others have a digit, but are neither numbers nor dates.
    some_numbers: set[str] = field(default_factory=set)
    some_periods: set[str] = field(default_factory=set)
    some_words: set[str] = field(default_factory=set)
    some_others: set[str] = field(default_factory=set)
    some_units: set[str] = field(default_factory=set)
    decimal: Clues[DecimalMark] = field(default_factory=Clues)
    dayfirst: Clues[bool] = field(default_factory=Clues)
    years: ShortYears = field(default_factory=ShortYears)
    # The first few different parts of dates such as 02/01/2024, by their names if the day came first.
    date_parts: dict[str, set[str]] = field(default_factory=lambda: {"day": set(), "month": set(), "year": set()})

    @classmethod
    def of(cls, blocks: Iterable[pa.Array], missing: Sequence[str], yearfirst: bool = False) -> "Survey":
        survey = cls(yearfirst)
        for block in blocks:
            cells, counts = block.value_counts().flatten()
            text = blank_missing(tidy(cells), missing)
            survey._add(text.drop_null(), counts.filter(text.is_valid()))
        return survey

    @property
    def others(self) -> int:
        return self.present - self.numbers - self.dates - self.words

    @property
    def percent(self) -> bool:
        return "%" in self.signs

    @property
    def dayfirst_of_series(self) -> bool | None:
        """The order under which the dates are the first days of months over several years, if there is one."""
        first, second = ({int(part) for part in self.date_parts[name]} for name in ("day", "month"))
        if len(self.date_parts["year"]) < 2 or {1} not in (first, second) or len(first | second) < 4:
            return None
        return first == {1}

    def _add(self, text: pa.Array, counts: pa.Array) -> None:
        def total(mask: pa.Array) -> int:
            return pc.sum(counts.filter(mask), min_count=0).as_py()

        self.present += pc.sum(counts, min_count=0).as_py()
        if pc.any(pc.match_substring_regex(text, "[0-9]|(?i:^.?inf)")).as_py():
            fitting: dict[DecimalMark, pa.Array] = {".": fits(text, "."), ",": fits(text, ",")}
            numeric, integer = pc.or_(*fitting.values()), pc.match_substring_regex(text, INTEGER)
            self.numbers += total(numeric)
            self.integers += total(integer)
            self.codes = self.codes or are_codes(text.filter(integer))
            self.signs |= signs_of(text.filter(numeric))
            self.decimal.note(text, fitting, pc.match_substring_regex(text, "[.,]"))
            _sample(self.some_numbers, text.filter(numeric))
            text, counts = text.filter(pc.invert(numeric)), counts.filter(pc.invert(numeric))
            if text:
                dated = match_any(text, day_spellings(self.yearfirst) + PERIODS)
                self._add_dates(text.filter(dated), counts.filter(dated))
                text, counts = text.filter(pc.invert(dated)), counts.filter(pc.invert(dated))
        if text:
            is_word = are_words(text)
            self.words += total(is_word)
            _sample(self.some_words, text.filter(is_word))
            self._add_others(text.filter(pc.invert(is_word)), counts.filter(pc.invert(is_word)))

    def _add_dates(self, dates: pa.Array, counts: pa.Array) -> None:
        self.dates += pc.sum(counts, min_count=0).as_py()
        # Most dates are in ISO 8601, which leaves nothing to note.
        unusual = pc.invert(pc.match_substring_regex(dates, "^[0-9]{4}-[0-9]{2}-"))
        if unusual.true_count:
            dates, counts = dates.filter(unusual), counts.filter(unusual)
            is_period = match_any(dates, PERIODS)
            self.periods += pc.sum(counts.filter(is_period), min_count=0).as_py()
            _sample(self.some_periods, dates.filter(is_period))
            self._note_order(dates)

    def _add_others(self, text: pa.Array, counts: pa.Array) -> None:
        _sample(self.some_others, text)
        if text and (with_unit := pc.match_substring_regex(text, WITH_UNIT)).true_count:
            self.with_units += pc.sum(counts.filter(with_unit)).as_py()
            _sample(self.some_units, pc.extract_regex(text.filter(with_unit), WITH_UNIT).field("unit"))

    def _note_order(self, dates: pa.Array) -> None:
        self.years.note(dates, self.yearfirst)
        if self.yearfirst:
            dates = dates.filter(pc.invert(match_any(dates, YEAR_FIRST)))
        if dates and (text := dates.filter(pc.match_substring_regex(dates, EITHER_ORDER))):
            parts = pc.extract_regex(text, EITHER_ORDER)
            for name, sample in self.date_parts.items():
                _sample(sample, parts.field(name))
            read = {dayfirst: to_dates(text, dayfirst) for dayfirst in (True, False)}
            fitting = {dayfirst: stamps.is_valid() for dayfirst, stamps in read.items()}
            self.dayfirst.note(text, fitting, pc.not_equal(*read.values()))


def _sample(sample: set[str], text: pa.Array) -> None:
    """Add cells until the sample is full. While it has fewer than SAMPLE, it holds all there are."""
    if len(sample) < SAMPLE:
        sample.update(text.unique()[:SAMPLE].to_pylist())
