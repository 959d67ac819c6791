"""The `skip_bad_rows` option for delimited text. It goes line by line, so it is slower than the usual reading."""

from collections import deque
from collections.abc import Callable, Iterator

from betahat.tables.formats.chunks import BrokenRow, quote_positions
from betahat.tables.formats.dialect import split_rows
from betahat.tables.formats.encoding import REPLACEMENT
from betahat.tables.formats.header import Row

# A quote that is still open after this many lines is taken to be a stray one.
MOST_LINES_A_ROW = 200
# The parser passes over a line of just this character, the old end-of-file mark, but `skip_footer` counts it.
LEFT_OUT = "\x1a"

NumberedLine = tuple[int, bytes]


def without_bad_rows(
    lines: Iterator[NumberedLine], delimiter: str, fits: Callable[[Row], bool], bad_lines: set[int]
) -> Iterator[bytes]:
    """The same number of lines, with bad rows blanked and their line numbers added to `bad_lines`.

    A row is bad if it does not fit the table, holds bytes that did not decode, or opens a quote that never closes.
    """
    ahead: deque[NumberedLine] = deque()

    def has_line(index: int) -> bool:
        if index == len(ahead) and (line := next(lines, None)):
            ahead.append(line)
        return index < len(ahead)

    def lines_in_row() -> int | None:
        """The lines that the next row takes, or None if its quotes do not close."""
        text = b""
        for index in range(MOST_LINES_A_ROW):
            if not has_line(index):
                break
            text += ahead[index][1]
            try:
                if len(quote_positions(text, delimiter)) % 2 == 0:
                    return index + 1
            except BrokenRow:
                break
        return None

    # In a table of one column the mark would be a value.
    blank = b"\r\n" if fits(["one cell"]) else LEFT_OUT.encode() + b"\n"
    while has_line(0):
        number, count = ahead[0][0], lines_in_row()
        row_lines = [ahead.popleft()[1] for _ in range(count or 1)]
        decoded = not any(REPLACEMENT.encode() in line for line in row_lines)
        if count and decoded and all(fits(row) for _, row in split_rows(row_lines, delimiter)):
            yield from row_lines
        else:
            bad_lines.add(number)
            yield blank + b"\n" * (len(row_lines) - 1)
