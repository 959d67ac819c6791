"""Cutting delimited text between rows, which means knowing which line ends lie inside quotes."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

QUOTE, BACKSLASH, SPACE, LF = b'"\\ \n'
ESCAPED_QUOTE = b'\\"'
FILLED_LINE = re.compile(rb"[^,;|\s][^\r\n]*")
SINGLE_QUOTED = re.compile(rb"((?:^|[,;\t|]) *)'((?:[^'\\\r\n]|\\.|'')*+)'(?= *(?:[,;\t|\r\n]|$))")


class BrokenRow(Exception):
    """A row or field that does not end where it should. `before` is the text from the last chunk to the trouble."""

    def __init__(self, before: bytes, too_long: bool = False) -> None:
        self.before = before
        self.too_long = too_long

    @property
    def follows_escaped_quote(self) -> bool:
        return self.before.endswith(ESCAPED_QUOTE)


def _among(values: np.ndarray, characters: bytes) -> np.ndarray:
    table = np.zeros(256, bool)
    table[list(characters)] = True
    return table[values]


def quote_positions(data: bytes, delimiter: str) -> np.ndarray:
    """Where quotes open and close, in turn. One in the middle of a field, as in 5" pipe, is only a letter."""
    if b'"' not in data:
        return np.empty(0, np.intp)
    raw = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(raw == QUOTE)
    borders = b"\r\n" + (b" \t" if delimiter == " " else delimiter.encode())
    opening = quotes[::2]
    if not (_among(raw[opening - 1], borders + b'"') | (opening == 0)).all():
        quotes = np.array(list(_real_quotes(data, quotes.tolist(), borders)), np.intp)

    closing = quotes[1::2]
    inner = closing[closing + 1 < len(raw)]
    # A quote after a backslash that fails to end its field is a letter, unlike that of "C:\data\".
    if BACKSLASH in data:
        field_end = re.compile(rb'"| *(?:[%b]|\Z)' % re.escape(borders))
        for position in inner[raw[inner - 1] == BACKSLASH].tolist():
            if not field_end.match(data, position + 1):
                raise BrokenRow(data[: position + 1])
    # A quote that closes in the middle of a field belongs to another if a line end or a \"" comes before it.
    for pair in np.flatnonzero(~_among(raw[inner + 1], borders + b'" ')):
        start = quotes[2 * pair]
        if re.search(rb"[\r\n]", data[start : closing[pair]]) or data.endswith(ESCAPED_QUOTE, 0, start):
            raise BrokenRow(data[:start])
    return quotes


def _real_quotes(data: bytes, positions: list[int], borders: bytes) -> Iterator[int]:
    inside, last = False, -1
    for position in positions:
        before = position - 1
        while not inside and before > last and data[before] == SPACE and SPACE not in borders:
            before -= 1
        if inside or before == last or data[before] in borders:
            inside, last = not inside, position
            yield position


def has_escaped_quotes(data: bytes, delimiter: str) -> bool:
    """Whether the text is seen to write a quote inside quotes as \\" and not as two quotes."""
    try:
        quote_positions(data, delimiter)
    except BrokenRow as broken:
        return broken.follows_escaped_quote
    return False


def without_escaped_quotes(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Each \\" as two quotes. Other backslashes stay as written, as they do where no quote is escaped."""
    held = b""
    for block in blocks:
        block = held + block
        unpaired = (len(block) - len(block.rstrip(b"\\"))) % 2
        held = b"\\" * unpaired
        yield re.sub(rb'(\\\\)|\\(")', rb"\1\2\2", block.removesuffix(held))
    if held:
        yield held


def has_single_quotes(lines: list[bytes]) -> bool:
    """Whether most lines have a field in single quotes, and none has one in double quotes."""
    lines = [line for line in lines if line.strip()]
    quoted = [line for line in lines if b"'" in line and SINGLE_QUOTED.search(line)]
    if not quoted or 2 * len(quoted) < len(lines):
        return False
    return not any(b'"' in SINGLE_QUOTED.sub(b"", line) for line in lines)


def without_single_quotes(line: bytes) -> bytes:
    """The line with double quotes around each field that has single ones."""

    def requote(field: re.Match[bytes]) -> bytes:
        text = re.sub(rb"['\\]'", b"'", field[2])
        return b'%b"%b"' % (field[1], text.replace(b'"', b'""'))

    return SINGLE_QUOTED.sub(requote, line)


def row_chunks(blocks: Iterable[bytes], delimiter: str, size: int, longest_row: int) -> Iterator[bytes]:
    """Whole rows, about `size` bytes at a time."""
    held: list[bytes | memoryview] = []
    for block in blocks:
        if sum(map(len, held)) + len(block) < size:
            held.append(block)
            continue
        if b'"' in block or any(b'"' in piece for piece in held):
            block, held = b"".join([*held, block]), []
        cut = _last_row_end(block, delimiter)
        if cut:
            yield b"".join([*held, memoryview(block)[:cut]])
            held = []
        held.append(block[cut:])
        if len(held[-1]) > longest_row or sum(map(len, held)) > size + longest_row:
            raise BrokenRow(b"", too_long=True)
    if rest := b"".join(held):
        quotes = quote_positions(rest, delimiter)
        if len(quotes) % 2:
            raise BrokenRow(rest[: quotes[-1]])
        yield rest


def _last_row_end(data: bytes, delimiter: str) -> int:
    quotes = quote_positions(data, delimiter)
    # A final CR may be the first half of a CRLF.
    return _row_start(data, quotes, len(data) - 1 if data.endswith(b"\r") else len(data))


def _row_start(data: bytes, quotes: np.ndarray, end: int) -> int:
    """The position after the last line end before `end` that is not inside quotes."""
    while True:
        feed = data.rfind(b"\n", 0, end)
        line_end = max(feed, data.rfind(b"\r", feed + 1, end))
        before = int(np.searchsorted(quotes, line_end))
        if before % 2 == 0:
            return line_end + 1
        end = quotes[before - 1]


def without_padding(data: bytes, delimiter: str) -> bytes:
    """Without blanks at the start of a field. With a space as the delimiter, one is left between fields."""
    raw = np.frombuffer(data, np.uint8)
    marks = np.zeros(len(raw), bool)
    marks[quote_positions(data, delimiter)] = True
    blank = _among(raw, b" \t" if delimiter == " " else b" ") & ~np.logical_xor.accumulate(marks)
    edges = np.flatnonzero(np.diff(blank, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    bordered = np.concatenate([[LF], raw, [LF]], dtype=np.uint8, casting="unsafe")
    if delimiter == " ":
        between = ~_among(bordered[starts], b"\r\n") & ~_among(bordered[ends + 1], b"\r\n")
        bordered[starts + 1] = SPACE
        blank[starts[between]] = False
    else:
        leading = _among(bordered[starts], b"\r\n" + delimiter.encode())
        blank[blank] = np.repeat(leading, ends - starts)
    return bordered[1:-1][~blank].tobytes()


def without_footer(
    chunks: Iterable[bytes], least_bytes: int, least_lines: int, find_start: Callable[[bytes], int]
) -> Iterator[bytes]:
    """The chunks up to where `find_start` says that the footer starts, in an end of the text of at least this size."""
    held: list[bytes] = []

    def hold_footer(last: list[bytes]) -> bool:
        if sum(map(len, last)) < least_bytes:
            return False
        return not least_lines or sum(len(FILLED_LINE.findall(chunk)) for chunk in last) > least_lines

    for chunk in chunks:
        held.append(chunk)
        while len(held) > 1 and hold_footer(held[1:]):
            yield held.pop(0)
    remaining = find_start(b"".join(held))
    for chunk in held:
        if remaining > 0:
            yield chunk[:remaining]
        remaining -= len(chunk)


def rows_upwards(data: bytes, delimiter: str) -> Iterator[tuple[int, bytes]]:
    """Each row of the text with its position, from the last to the first. Empty lines count as rows."""
    quotes = quote_positions(data, delimiter)
    end = len(data)
    while end:
        line_end = re.search(rb"\r\n\Z|[\r\n]?\Z", data[max(0, end - 2) : end])
        start = _row_start(data, quotes, end - len(line_end[0] if line_end else b""))
        yield start, data[start:end]
        end = start
