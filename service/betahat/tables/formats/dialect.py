"""The first lines of a delimited file: its delimiter, its rows and its likely decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby

from betahat.tables.formats.header import COMMENT, HEAD_ROWS, Row, looks
from betahat.tables.numbers import NUMBER
from betahat.tables.schema import DecimalMark
from betahat.tables.spelling import match_names

MARKS = ",;\t|"
# No text file uses the unit separator, so it stands for the delimiter of a single column.
NO_DELIMITER = "\x1f"
HEAD_BYTES, MOST_HEAD_BYTES, MOST_HEAD_LINES = 256 << 10, 64 << 20, 10_000
SAMPLE_LINES, SAMPLE_WORDS = 20, 30
QUOTED = "quoted_text"

# The standard library's own limit is below ours.
csv.field_size_limit(2**31 - 1)


def head_lines(lines: Iterable[bytes]) -> list[bytes]:
    """Enough lines to find the table, even below many comments."""
    head: list[bytes] = []
    count = size = 0
    for line in lines:
        head.append(line)
        size += len(line)
        if line.strip() and not line.startswith(b"#"):
            count += 1
        enough = count >= HEAD_ROWS or (count >= 6 and size > HEAD_BYTES)
        if enough or len(head) >= MOST_HEAD_LINES or size > MOST_HEAD_BYTES:
            break
    return head


def split_rows(lines: Iterable[bytes], delimiter: str) -> Iterator[tuple[int, Row]]:
    """Each row, with the count of lines above it."""
    text = (line.decode() for line in lines)
    if delimiter == " ":
        text = (line.replace("\t", " ").strip() + "\n" for line in text)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    above = 0
    for row in reader:
        yield above, row
        above = reader.line_num


def find_delimiter(head: Sequence[bytes], known: Collection[str], usual: str | None) -> str:
    """`known` are names that the header is expected to hold, and `usual` is the training file's delimiter."""
    lines = [line.decode().rstrip("\r\n") for line in head]
    lines = [line for line in lines if line.strip(MARKS + " ") and not line.startswith(COMMENT)] or lines
    if not lines or (len(known) == 1 and match_names(known, lines[:1])):
        return NO_DELIMITER
    if usual and usual not in MARKS + " " and all(usual in line for line in lines):
        return usual
    # Quoted text is one word, whatever marks and line ends it holds.
    text = re.sub(r'(?<![^,;\t| \n])"[^"]*+(?:""[^"]*+)*+"', QUOTED, "\n".join(lines))
    lines = [line.strip(" ") for line in text.split("\n")]

    # The delimiter runs on through the header, which lacks the marks found inside cells.
    found = {mark: [mark in line for line in lines] for mark in MARKS}
    runs = {mark: _longest_run(has) for mark, has in found.items() if 2 * sum(has) >= len(lines)}
    longest = max(runs.values(), default=0)
    candidates = [mark for mark in runs if runs[mark] == longest]
    if _is_one_column(lines, candidates):
        return NO_DELIMITER
    if _is_aligned(lines, candidates, longest):
        return " "
    if len(candidates) < 2:
        return candidates[0] if candidates else NO_DELIMITER
    return max(candidates, key=lambda mark: _fit_as_delimiter(mark, lines[-SAMPLE_LINES:]))


def _fit_as_delimiter(mark: str, lines: list[str]) -> tuple[int, float, int]:
    """A rank: the rows of equal length, then the share of cells that are values or free of other marks.

    Commas are the likeliest to stand inside cells, so they lose a tie.
    """
    rows = [line.split(mark) for line in lines]
    [(_, equal_rows)] = Counter(map(len, rows)).most_common(1)
    cells = [cell.strip() for row in rows for cell in row[:SAMPLE_WORDS]]
    clean = sum(looks(cell) != "word" or not re.search(r"[;\t|]|,\S", cell) for cell in cells)
    return equal_rows, clean / len(cells), ",|;\t".index(mark)


def _longest_run(flags: Iterable[bool]) -> int:
    return max((len(list(run)) for flag, run in groupby(flags) if flag), default=0)


def _is_one_column(lines: list[str], candidates: list[str]) -> bool:
    """Whether a lone name stands above values such as 1,5 or 31 Jan 2024, which only look like several."""
    first, *rest = lines
    lone = not any(mark in first for mark in candidates) and looks(first) == "word"
    # Under two words, 1 234 may as well be two numbers.
    lone = lone and not (" " in first and all(re.fullmatch("[-0-9., ]+ [-0-9.,]+", line) for line in rest))
    return lone and all(looks(line) != "word" for line in rest)


def _is_aligned(lines: list[str], candidates: list[str], their_run: int) -> bool:
    """Whether white space parts the fields, rather than the words of one."""
    if "\t" in candidates:
        return all(re.search(r"[0-9.?]  +[-0-9.?]", line) for line in lines[len(lines) // 2 :])
    rows = [line.split() for line in lines]
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    fitting = [row[:SAMPLE_WORDS] for row in rows if len(row) == width]
    if width < 2 or 2 * len(fitting) < len(rows) or not any(map(_is_value, chain(*fitting))):
        return False
    if candidates:
        marked = [word for row in rows for word in row[:SAMPLE_WORDS] if candidates[-1] in word]
        if any(word.endswith(candidates[-1]) for word in marked):
            return False
        return all(map(_is_value, marked)) or _longest_run(len(row) == width for row in rows) > their_run
    # A line above "12 Main St" names one column; above a row of names or of values, it is a title.
    alike = len(set(map(_is_value, fitting[0]))) == 1 or QUOTED in fitting[0]
    return alike or len(rows[0]) >= max(2, width - 1)


def _is_value(word: str) -> bool:
    return word == QUOTED or looks(word) == "number"


def likely_decimal(rows: Sequence[Row]) -> DecimalMark | None:
    """The mark that most of the cells which can be read only one way have."""
    cells = [cell.strip() for row in rows for cell in row[:200] if "." in cell or "," in cell][:300]
    votes: Counter[DecimalMark] = Counter()
    for cell in cells:
        marks = [mark for mark, pattern in NUMBER.items() if re.match(pattern, cell)]
        if len(marks) == 1:
            votes[marks[0]] += 1
    return votes.most_common(1)[0][0] if votes else None
