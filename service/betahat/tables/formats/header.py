"""Where the table starts among the first rows of a text file or a sheet, and which rows are its header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile, zip_longest

from betahat.errors import Invalid, Notice, quote
from betahat.tables.cells import MISSING, MISSING_AMONG_VALUES
from betahat.tables.dates import PERIODS, SPELLINGS
from betahat.tables.formats.source import Reading
from betahat.tables.numbers import NUMBER
from betahat.tables.schema import ReadAs
from betahat.tables.spelling import match_names

Row = list[str]

HEAD_ROWS = 100
# The looks of this many columns, over this many rows, are enough to tell names from values.
SAMPLED_COLUMNS, SAMPLED_ROWS = 100, 12
COMMENT = ("#", "```")
WHOLE = re.compile("[0-9]{1,6}")
YEARS = range(1800, 2200)
MOST_HEADER_ROWS = 4
# What database clients and Markdown draw below the names.
RULE = re.compile(":?[-=][-=+]{2,}:?")


@dataclass
class TableStart:
    """What the first rows show of a table."""

    names: list[str]
    header: bool
    # Indices into the rows: the table's first row, header included, and its first row of data.
    top: int
    start: int
    header_rows: int | None
    # The cells of the header's further rows, such as units.
    subheadings: list[str]
    first_rows: list[Row]
    # The positions of columns that hold numbers, dates or booleans.
    typed: set[int]
    double_spaced: bool
    # Whether a later row that equals the header can only be the header again.
    header_is_unmistakable: bool

    def described(self, read_as: ReadAs) -> ReadAs:
        """Add the choices about the header to the record of a file's reading."""
        read_as.header = self.header
        read_as.header_rows = self.header_rows
        read_as.subheadings = self.subheadings or None
        return read_as


def looks(cell: str) -> str | None:
    """Whether a cell is a number, a date, a boolean or a word; None for a missing value."""
    if cell in MISSING or cell.lower() in MISSING_AMONG_VALUES:
        return None
    if any(re.match(pattern, cell) for pattern in NUMBER.values()):
        return "number"
    if cell.lower() in ("true", "false"):
        return "boolean"
    dated = re.search("[0-9]", cell) and any(re.match(pattern, cell) for pattern in SPELLINGS + PERIODS)
    return "date" if dated else "word"


def find_table(rows: Sequence[Row], reading: Reading, row_labels: bool = False) -> TableStart:
    """Find the table among a file's first rows. `row_labels` allows a header one name short, as R writes it."""
    rows = [[cell.strip() for cell in row] for row in rows]
    if not any(map(any, rows)):
        raise Invalid("empty_file", "The file is empty. Send a table with at least one row.")
    head = _Head(rows, reading)
    top, header = head.find_top()
    names = head.names_in(top, row_labels) if header else [f"V{position}" for position in range(head.width)]

    if titles := [row for row in rows[:top] if any(row) and not row[0].startswith(COMMENT)]:
        first = " ".join(filter(None, titles[0]))
        message = f"{len(titles)} line(s) above the table were left out, starting with {quote(first)}."
        reading.warnings.append(Notice(code="skipped_lines", message=message))

    may_have_further_rows = header and (len(names) == head.width or reading.options.header_rows)
    further = head.further_header_rows(top) if may_have_further_rows else []
    for index in further:
        names = _told_apart(names, rows[index])
    if further:
        message = (
            f"{len(further)} row(s) below the names, starting with {quote(', '.join(filter(None, rows[further[0]])))}, "
            "were read as part of the header. If they are data, set `header_rows=1`."
        )
        reading.warnings.append(Notice(code="extra_header", message=message))
    if head.takes_trained_names:
        names = list(reading.trained_as.columns or names)

    start = max([top, *further]) + 1 if header else top
    data = [index for index in head.filled if index >= start]
    has_words = header and any(looks(cell) == "word" for cell in rows[top])
    return TableStart(
        names=names,
        header=header,
        top=top,
        start=start,
        header_rows=1 + len(further) if further else reading.options.header_rows,
        subheadings=sorted({cell for index in further for cell in rows[index] if cell}),
        first_rows=[rows[index] for index in data if len(rows[index]) == len(names)],
        typed=set(head.typed),
        double_spaced=len(data) > 2 and all(later - earlier > 1 for earlier, later in pairwise(data)),
        header_is_unmistakable=has_words and (len(names) > 2 or (len(names) == 2 and bool(head.typed))),
    )


def _told_apart(names: Row, below: Row) -> Row:
    """Names that are empty or repeated, as a heading over several columns is, joined to the cells below them.

    Where those cells are a full set of different names, they replace the headings.
    """
    counts = Counter(names)
    cells = below + [""] * (len(names) - len(below))
    if max(counts.values()) > 1 and all(cells) and len(set(cells)) == len(cells):
        return cells
    return [
        f"{name} {cell}".strip() if not name or counts[name] > 1 else name
        for name, cell in zip(names, cells, strict=False)
    ]


def _usual_look(tally: Counter[str]) -> str:
    """The commonest look in a column. Values win a tie, as a short table's sample may take in a header or a note."""
    return max(tally, key=lambda look: (tally[look], look != "word"), default="word")


class _Head:
    """The first rows. The later ones show how wide the table is and what its columns hold."""

    def __init__(self, rows: list[Row], reading: Reading) -> None:
        self.rows = rows
        self.reading = reading
        self.filled = [index for index, row in enumerate(rows) if any(row)]
        plain = [rows[index] for index in self.filled if not rows[index][0].startswith(COMMENT)]
        plain = plain or [rows[index] for index in self.filled]
        # Titles and footers are narrower than the table, and may outnumber the rows of a short one.
        widths = Counter(map(len, plain))
        self.width = max(widths, key=lambda width: (min(width, 3) * widths[width], width))
        reading.check_width(self.width)
        # The rows of the table's width, and a sample of the later ones, which are surely data.
        self.regular = [row for row in plain if len(row) == self.width]
        self.body = self.regular[len(self.regular) // 2 :][-SAMPLED_ROWS:]
        self.used_columns = sum(map(any, zip(*self.regular, strict=True)))
        columns = list(zip(*self.body, strict=True))[:SAMPLED_COLUMNS]
        tallies = [Counter(filter(None, map(looks, column))) for column in columns]
        self.typed = {position: look for position, look in enumerate(map(_usual_look, tallies)) if look != "word"}
        self.takes_trained_names = False

    def find_top(self) -> tuple[int, bool]:
        """The index of the table's first row, and whether it is a header."""
        given, known, trained_as = self.reading.options.header, self.reading.known, self.reading.trained_as
        if known:
            best, hits = self._row_with_most_inputs()
            if hits == len(known) and len(self.rows[best]) > 1 and given is not False:
                return best, True
            renamed = trained_as.columns is not None and not self.reading.options.columns
            if renamed and hits < len(known) and len(trained_as.columns or ()) == self.width:
                self.takes_trained_names = True
                given = False if given is None and not trained_as.header else given
            elif given is None and not hits and all(re.fullmatch("V[0-9]+", name) for name in known):
                given = False

        top = self._first_full_row()
        if given is not False and top is not None and self._is_header(top):
            return top, True
        top = next((index for index in self.filled if not self._is_title(index)), self.filled[0])
        if given is not None:
            return top, given
        # Above data, a row of another length may be a header that does not fit: the parser will say so.
        return top, len(self.rows[top]) != self.width or self._is_header(top)

    def names_in(self, top: int, row_labels: bool) -> Row:
        """The names in the header's first row, made as many as the columns where the reason for a difference shows."""
        names = list(self.rows[top])
        is_one_short = len(names) == self.width - 1
        if names[0] == "#" and len(names) == self.width + 1:
            del names[0]
        elif is_one_short and not any(row[-1] for row in self.body):
            names.append("")
        elif is_one_short and row_labels and self._has_labels(top):
            names.insert(0, "")
        elif not any(names[self.width :]):
            del names[self.width :]
        names[0] = names[0].removeprefix("# ")
        are_quoted = all(re.fullmatch("'.*'", name) for name in names if name)
        return [name[1:-1] for name in names] if are_quoted else names

    def _row_with_most_inputs(self) -> tuple[int, int]:
        """The row that names most of the model's inputs, and how many. A title may spell one in another way."""
        known = self.reading.known
        for index in self.filled:
            if len(self.rows[index]) > 1 and set(self.rows[index]).issuperset(known):
                return index, len(known)
        hits = {index: len(match_names(known, self.rows[index])) for index in self.filled}
        best = max(hits, key=lambda index: (hits[index], len(self.rows[index]) == self.width))
        return best, hits[best]

    def further_header_rows(self, top: int) -> list[int]:
        """The indices of the rows below the names that belong to the header: units, or a second level of names."""
        below = [index for index in self.filled if index > top]
        if given := self.reading.options.header_rows:
            return below[: given - 1]
        trained_as = self.reading.trained_as
        if trained_as.header_rows:
            as_trained = below[: trained_as.header_rows - 1]
            if {cell for index in as_trained for cell in self.rows[index]} <= {"", *(trained_as.subheadings or ())}:
                return as_trained
        # The last row is data, whatever it looks like.
        return list(takewhile(self._is_subheading, below[:-1][: MOST_HEADER_ROWS - 1]))

    def _is_subheading(self, index: int) -> bool:
        row = self.rows[index]
        if len(row) != self.width or row[0].startswith(COMMENT):
            return False
        cells = {position: cell for position, cell in enumerate(row[:SAMPLED_COLUMNS]) if looks(cell)}
        if self.width > 1 and all(RULE.fullmatch(cell) for cell in row):
            return True
        # A dash stands for the unit of a pure number.
        if set(row) == {"", "-"} and not self.reading.known:
            return True
        if not set(row).isdisjoint(self.reading.trained_as.missing_words or ()):
            return False
        later = [self.rows[other] for other in self.filled if other > index and len(self.rows[other]) == self.width]
        columns = {position: [other[position] for other in later] for position in cells}
        if any(looks(cell) != "word" or cell in columns[position] for position, cell in cells.items()):
            return False

        over_values = [
            cell for position, cell in cells.items() if position in self.typed and re.search(r"[\w%$€£]", cell)
        ]
        if over_values:
            # Beside a label, one word all along may only say that the row has no values.
            beside_label = len(over_values) < len(cells) or self.width == 1
            return not beside_label or len(set(over_values)) > 1 or over_values[0].startswith(("(", "["))
        # Above labels, the same word twice in columns that never hold it again. In rows to predict it is a new level.
        over_labels = [cell for position, cell in cells.items() if 2 * len(set(columns[position])) <= len(later)]
        return not self.reading.known and len(set(over_labels)) < len(over_labels)

    def _first_full_row(self) -> int | None:
        full = [index for index in self.filled if self._is_full(index)]
        for index, following in zip_longest(full, full[1:]):
            row = self.rows[index]
            remark = (row[0].startswith("#") or len(row) != self.width) and self._only_names(following)
            if not remark and not self._is_detail(index):
                return index
        return None

    def _only_names(self, index: int | None) -> bool:
        differ, fit = (0, 0) if index is None else self._votes(index)
        return differ > 0 and not fit

    def _is_detail(self, index: int) -> bool:
        """Whether the row is a "key, value" line in a block above an empty line and a row of names."""
        for later in range(index, len(self.rows)):
            if not any(self.rows[later]):
                below = next((other for other in self.filled if other > later), None)
                return self._only_names(below) and self._is_full(below or 0)
            if sum(map(bool, self.rows[later])) > 2 or (later > index and not self._votes(later)[0]):
                break
        return False

    def _is_full(self, index: int) -> bool:
        """Whether the row spans the table, as a header does and a title does not."""
        row = self.rows[index]
        # NumPy writes its header as a comment.
        names = len(row) - 1 if row[0] == "#" else len(row)
        if row[0].startswith(COMMENT) and self.width not in (len(row), names):
            return False
        filled = sum(map(bool, row))
        if self.width == 1:
            return not row[0].startswith("```")
        if len(row) < self.width - 1 or len(row) == 1 or any(row[self.width + 1 :]):
            return False
        # An index column has no name.
        return 2 * filled > self.used_columns or (not row[0] and filled == self.used_columns - 1)

    def _is_title(self, index: int) -> bool:
        """Stricter than not being full, as a table without a header may open with a row of missing values."""
        row = self.rows[index]
        if len(row) != self.width:
            return row[0].startswith(COMMENT) or sum(map(bool, row)) == 1 or 2 * len(row) < self.width
        lone_word = self.used_columns > 2 and not any(row[1:]) and looks(row[0]) == "word"
        return lone_word and not any(not any(other[1:]) for other in self.body)

    def _votes(self, index: int) -> tuple[int, int]:
        """How many cells differ from, and how many fit, their column of numbers, dates or booleans."""
        row = self.rows[index]
        if len(row) != self.width:
            cells = Counter(map(looks, row[:SAMPLED_COLUMNS]))
            return cells["word"], cells["number"]
        found = {position: looks(row[position]) for position in self.typed}
        odd = [position for position, look in found.items() if look and look != self.typed[position]]
        fit = sum(look == self.typed[position] for position, look in found.items())
        # A word that comes again in its column is a value, unless a whole header is repeated.
        others = [other for other in self.regular if other is not row and (fit or other != row)]
        return sum(all(other[position] != row[position] for other in others) for position in odd), fit

    def _is_header(self, index: int) -> bool:
        row = self.rows[index]
        differ, fit = self._votes(index)
        if len(row) != self.width:
            return differ > fit
        if not fit:
            # Among words alone, a first row whose cells come again below is data.
            others = [other for other in self.regular if other != row]
            columns = zip(row[:SAMPLED_COLUMNS], zip(*others, strict=True), strict=False)
            again = sum(bool(cell) and cell in column for cell, column in columns)
            return differ > 0 or 2 * again < min(self.width, SAMPLED_COLUMNS)
        if differ < fit and not self._counts_up(row):
            return False
        if self.reading.options.header is None:
            message = "The first row has numbers or dates but was read as names. If it is data, set `header=false`."
            self.reading.warnings.append(Notice(code="guessed_header", message=message))
        return True

    def _counts_up(self, row: Row) -> bool:
        """Whether the row names its numeric columns by years, or in even steps as pandas and spectra do."""
        others = [other for other in self.regular if other is not row]
        positions = [position for position in self.typed if WHOLE.fullmatch(row[position])]
        if not others or len(positions) < max(2, len(self.typed) - 2):
            return False
        numbers = [int(row[position]) for position in positions]
        below = others[0]
        whole_below = [int(below[position]) for position in positions if WHOLE.fullmatch(below[position])]
        steps = {later - earlier for earlier, later in pairwise(numbers)}
        if min(steps) > 0 and all(number in YEARS for number in numbers):
            return not any(number in YEARS for number in whole_below)
        steps_below = {later - earlier for earlier, later in pairwise(whole_below)}
        convincing = len(numbers) > 4 or (numbers[:2] == [0, 1] and not whole_below)
        return convincing and len(steps) == 1 and min(steps) > 0 and len(steps_below) != 1

    def _has_labels(self, top: int) -> bool:
        data = [self.rows[index] for index in self.filled if index > top]
        return all(len(row) == self.width for row in data) and len({row[0] for row in data}) == len(data)
