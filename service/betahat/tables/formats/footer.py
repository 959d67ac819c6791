"""The rows below a table: notes, and those that `skip_footer` leaves out."""

import re
from collections.abc import Iterable
from itertools import chain, islice

from betahat.errors import quote
from betahat.tables.formats.header import Row, TableStart, looks
from betahat.tables.formats.source import Reading
from betahat.tables.schema import ReadAs

MOST_NOTES = 50
NOTE_START = re.compile(
    r"(?i)(?:(?:data )?sources?|(?:foot)?notes?|quelle|fuente|fonte|источник|出典|資料|资料来源|注)\s*[:：]"
    r"|(?:\(?[0-9a-z]\)|\[[0-9a-z]\]|[*†‡©※]+)\s*\w+\W+\w"
    # What database clients print below a result.
    r"|\(?[0-9]+ rows?\b"
)
TOTAL_LABEL = re.compile(r"(grand |sub-?)?total[se]?|sum|summe|gesamt|insgesamt|合计|总计|合計|итого", re.IGNORECASE)
SENTENCE_LENGTH = 20
RECORDED_LENGTH = 200

# Where a row starts in its file, its cells, and whether an empty row is just above it.
PlacedRow = tuple[int, Row, bool]


class Footer:
    """Finds where a table's rows end. `notes` then holds the notes that were left out."""

    def __init__(self, table: TableStart, reading: Reading, read_as: ReadAs) -> None:
        self.table = table
        self.reading = reading
        self.read_as = read_as
        self.notes: list[str] = []
        self.ends_with_total = False

    def find_start(self, upwards: Iterable[PlacedRow], end: int) -> int:
        """Where the footer starts, or `end` if there is none. `upwards` are the filled rows, from the last."""
        given, trained_as = self.reading.options.skip_footer, self.reading.trained_as
        upwards = iter(upwards)
        if given is not None:
            skipped = list(islice(upwards, given))
            self.read_as.footer = _as_line(skipped[-1][1]) if skipped else None
            return skipped[-1][0] if skipped else end

        if trained_as.skip_footer == 0:
            return end
        if trained_as.skip_footer and trained_as.footer:
            last_rows = list(islice(upwards, trained_as.skip_footer + 1))
            if len(last_rows) > trained_as.skip_footer and _as_line(last_rows[-2][1]) == trained_as.footer:
                return self._leave_out(last_rows[:-1])
            upwards = chain(last_rows, upwards)

        misfits: list[PlacedRow] = []
        notes: list[PlacedRow] = []
        for placed in islice(upwards, MOST_NOTES):
            _, row, after_empty_row = placed
            self.ends_with_total |= not misfits and self._is_labelled_total(row)
            if self._fits_table(row):
                break
            misfits.append(placed)
            if self._opens_notes(row, after_empty_row):
                notes = list(misfits)
        return self._leave_out(notes) if notes else end

    def describe(self) -> str:
        return (
            f"{len(self.notes)} line(s) below the table were left out, starting with {quote(self.notes[0])}. "
            "`skip_footer=0` keeps them."
        )

    def _leave_out(self, upwards: list[PlacedRow]) -> int:
        self.notes = [_as_line(row) for _, row, _ in reversed(upwards)]
        return upwards[-1][0]

    def _is_labelled_total(self, row: Row) -> bool:
        label = row[0].strip()
        others = [cells for cells in self.table.first_rows if cells[0] != label]
        is_alone = len(self.table.first_rows) - len(others) <= 1
        return TOTAL_LABEL.fullmatch(label) is not None and is_alone and len(others) > 1

    def _fits_table(self, row: Row) -> bool:
        width = len(self.table.names)
        filled = sum(bool(cell.strip()) for cell in row)
        if width == 1:
            return not (self._starts_with_value and NOTE_START.match(row[0].strip()))
        # A note may be followed by its explanation, or be cut in two by a comma.
        sparse = filled == 1 or (filled == 2 and (width > 4 or bool(NOTE_START.match(row[0].strip()))))
        return len(row) == width and not sparse

    def _opens_notes(self, row: Row, after_empty_row: bool) -> bool:
        """Whether a row that does not fit the table reads as a note, and not as a row with missing values."""
        text = row[0].strip()
        if looks(text) != "word" or any(looks(cell.strip()) == "number" for cell in row[1:] if not after_empty_row):
            return bool(NOTE_START.match(text)) and (self._starts_with_value or len(row) != len(self.table.names))
        if NOTE_START.match(text):
            return True
        is_phrase = re.search(r"\s|[:。]$", text) is not None
        longest_label = max((len(cells[0]) for cells in self.table.first_rows if cells[0] != text), default=len(text))
        is_long = len(text) >= max(SENTENCE_LENGTH, 2 * longest_label)
        set_apart = after_empty_row and not self.table.double_spaced
        return is_phrase and (self._starts_with_value or is_long or set_apart)

    @property
    def _starts_with_value(self) -> bool:
        return 0 in self.table.typed


def _as_line(row: Row) -> str:
    return ", ".join(filter(None, map(str.strip, row)))[:RECORDED_LENGTH]
