"""The two layouts of JSON records, cut into runs that can be parsed apart.

A cut is a guess, and the quick parsers take only strict JSON. So each layout can also read a run item by item, with
the standard library, which takes NaN and says where a fault is.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from betahat.errors import Invalid
from betahat.tables.formats.encoding import REPLACEMENT
from betahat.tables.formats.source import SKIP_BAD_ROWS
from betahat.tables.formats.text import Text

SHAPE = 'Send an array of objects, or one object a line, like {"x": 1, "y": 2}.'
# Arrow takes no JSON document over 1 MB, and msgspec holds the interpreter until it returns.
RUN_BYTES = 256 << 10
BETWEEN_RECORDS = re.compile(rb'\}\s*,(?=\s*\{\s*")')
WHITE = re.compile(r"\s*")


@dataclass
class Run:
    """Some records, with commas between them. `text` is None where they must be read item by item."""

    text: bytes | None
    # Where it starts: a byte of the array, or a line.
    start: int
    # For JSON Lines: the lines as written, and how many are not blank.
    lines: list[bytes] = field(default_factory=list)
    rows: int | None = None

    def may_hold(self, rows: int) -> bool:
        return self.rows in (None, rows)


class _Layout:
    # Whether reading a run item by item goes on to the end of the file.
    reads_to_end = False

    def __init__(self, text: Text) -> None:
        self.text = text
        self.skipped_lines: set[int] = set()

    def _unless_stray_bytes(self, records: bytes) -> bytes | None:
        return None if self.text.reading.skips_bad_rows and REPLACEMENT.encode() in records else records


class JsonLines(_Layout):
    def runs(self) -> Iterator[Run]:
        done = 0
        for lines in filter(None, self.text.line_batches()):
            step = max(1, len(lines) * RUN_BYTES // sum(map(len, lines)))
            for start in range(0, len(lines), step):
                written = lines[start : start + step]
                filled = list(filter(bytes.strip, written))
                yield Run(self._unless_stray_bytes(b",".join(filled)), done + start + 1, written, len(filled))
            done += len(lines)

    def items(self, run: Run) -> Iterator[Any]:
        skips = self.text.reading.skips_bad_rows
        for number, line in enumerate(map(bytes.decode, run.lines), run.start):
            if skips and REPLACEMENT in line:
                self.skipped_lines.add(number)
            elif line.strip():
                try:
                    yield json.loads(line)
                except json.JSONDecodeError as error:
                    if not skips:
                        raise broken(error, number, f" Correct it, or {SKIP_BAD_ROWS}.") from error
                    self.skipped_lines.add(number)


class JsonArray(_Layout):
    # A run that does not parse may have been cut inside a record, and then so was the next.
    reads_to_end = True

    def runs(self) -> Iterator[Run]:
        # `rest` is the text that is in no run yet, and `offset` is where it starts in the file.
        rest, offset, start = b"", 0, self.text.start.index(b"[") + 1
        for block in self.text.blocks():
            rest += block
            self.text.reading.check_document(offset + len(rest))
            while cut := BETWEEN_RECORDS.search(rest, start + RUN_BYTES):
                yield Run(self._unless_stray_bytes(rest[start : cut.end() - 1]), offset + start)
                start = cut.end()
            rest, offset, start = rest[start:], offset + start, 0
            if len(rest) > self.text.longest_row:
                yield Run(None, offset)
                return
        rest = rest.rstrip()
        yield Run(self._unless_stray_bytes(rest[:-1]) if rest.endswith(b"]") else None, offset)

    def items(self, run: Run) -> Iterator[Any]:
        data = self.text.whole()
        start = len(data[: run.start].decode())
        document, decoder = data.decode(), json.JSONDecoder()
        del data
        has_stray_bytes = self.text.reading.skips_bad_rows and REPLACEMENT in document

        def skip(position: int) -> int:
            match = WHITE.match(document, position)
            return match.end() if match else position

        position = skip(start)
        while not document.startswith("]", position):
            item, end = decoder.raw_decode(document, position)
            if has_stray_bytes and REPLACEMENT in document[position:end]:
                self.skipped_lines.add(document.count("\n", 0, position) + 1)
            else:
                yield item
            position = skip(end)
            if document.startswith(",", position):
                position = skip(position + 1)
            elif not document.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", document, position)
        if skip(position + 1) < len(document):
            raise json.JSONDecodeError("Extra data", document, skip(position + 1))


def broken(error: json.JSONDecodeError, line: int, remedy: str = "") -> Invalid:
    detail = f"Line {line} is not valid JSON ({error.msg}, at column {error.colno})."
    return Invalid("invalid_json", f"{detail}{remedy} {SHAPE}")
