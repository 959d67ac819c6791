"""The first lines of a delimited file: its delimiter, its rows and its likely decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from betahat.tables.formats.layout import COMMENT, HEAD_ROWS, Row, looks
from betahat.tables.numbers import NUMBER
from betahat.tables.schema import DecimalMark

DELIMITERS = ",;\t| "
# No text file uses the unit separator, so it stands for the delimiter of a single column.
NO_DELIMITER = "\x1f"
HEAD_BYTES, MOST_HEAD_LINES = 256 << 10, 10_000
SAMPLE_LINES, SAMPLE_WIDTH = 20, 400
QUOTED = "quoted_text"

# The standard library's own limit is below ours.
csv.field_size_limit(2**31 - 1)


def head_lines(lines: Iterable[bytes]) -> list[bytes]:
    """Enough lines to find the table, however many comments come first."""
    head: list[bytes] = []
    count = size = 0
    for line in lines:
        head.append(line)
        size += len(line)
        count += bool(line.strip()) and not line.startswith(b"#")
        if count >= HEAD_ROWS or (count >= 6 and size > HEAD_BYTES) or len(head) >= MOST_HEAD_LINES:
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


def find_delimiter(head: Sequence[bytes]) -> str:
    lines = [line.decode().rstrip("\r\n") for line in head]
    lines = [line for line in lines if line.strip(DELIMITERS) and not line.startswith(COMMENT)] or lines
    # Quoted text is one word, whatever marks and line ends it holds.
    lines = re.sub(r'(?<![^,;\t| \n])"[^"]*+(?:""[^"]*+)*+"', QUOTED, "\n".join(lines)).split("\n")
    lines = [line[:SAMPLE_WIDTH].strip(" ") for line in lines]
    # The delimiter is on more lines than a mark inside cells, which the header at least lacks.
    counts = {mark: sum(mark in line for line in lines) for mark in DELIMITERS}
    most = max(counts[mark] for mark in ",;\t|")
    candidates = [mark for mark in ",;\t|" if counts[mark] == most and 2 * most >= len(lines)]
    sample = lines[-SAMPLE_LINES:]
    if _is_one_column(lines, candidates):
        return NO_DELIMITER
    if _is_aligned(lines[0], sample, candidates):
        return " "
    if len(candidates) < 2:
        return candidates[0] if candidates else NO_DELIMITER

    from clevercsv import Detector

    dialect = Detector().detect("\n".join(sample).replace('"', ""), delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter in candidates else candidates[-1]


def _is_one_column(lines: list[str], candidates: list[str]) -> bool:
    """Whether a lone name stands above values such as 1,5 or 31 Jan 2024, which only look like several."""
    first, *rest = lines
    lone = not any(mark in first for mark in candidates) and looks(first) == "word"
    # Under two words, 1 234 may as well be two numbers.
    lone = lone and not (" " in first and all(re.fullmatch("[-0-9. ]+", line) for line in rest))
    return lone and all(looks(line) != "word" for line in rest)


def _is_aligned(first: str, sample: list[str], candidates: list[str]) -> bool:
    """Whether white space parts the fields, rather than the words of one."""
    data = sample[len(sample) // 2 :]
    if candidates == ["\t"]:
        return all(re.search(r"[0-9.?]  +[-0-9.?]", line) for line in data)
    rows = [line.split() for line in data]
    if candidates:
        # Decimal commas: every comma is inside a number, and each line has several cells.
        numbers = all(len(row) > 1 and all(map(_is_comma_number, row)) for row in rows)
        return candidates == [","] and numbers and "," not in first
    valued = any(cell == QUOTED or looks(cell) == "number" for row in rows for cell in row)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    # One name above "12 Main St" heads a single column; above numbers alone, it is a title.
    numbers = all(looks(cell) != "word" for cell in rows[-1])
    return valued and width > 1 and (numbers or all(len(line.split()) > 1 for line in [first, *sample[:-1]]))


def _is_comma_number(cell: str) -> bool:
    return "," not in cell or re.fullmatch("-?[0-9]+,[0-9]+", cell) is not None


def likely_decimal(rows: Sequence[Row]) -> DecimalMark | None:
    """The mark that most of the cells which can be read only one way have."""
    cells = [cell.strip() for row in rows for cell in row[:200] if "." in cell or "," in cell][:300]
    votes: Counter[DecimalMark] = Counter()
    for cell in cells:
        marks = [mark for mark, pattern in NUMBER.items() if re.match(pattern, cell)]
        if len(marks) == 1:
            votes[marks[0]] += 1
    return votes.most_common(1)[0][0] if votes else None
