"""A JSON array of objects, or JSON Lines."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from betahat.errors import Invalid
from betahat.tables.formats.encoding import REPLACEMENT
from betahat.tables.formats.source import PIECE_CELLS, SKIP_BAD_ROWS, Part, Reading, Source, column_of, without_last
from betahat.tables.formats.text import Text
from betahat.tables.numbers import LARGEST_EXACT

Record = dict[str, Any]

SHAPE = 'Send an array of objects, or one object a line, like {"x": 1, "y": 2}.'
WHITE = re.compile(r"\s*")
# Records with different keys would make a table far larger than the file.
FREE_CELLS, MOST_CELLS_A_VALUE = 10_000_000, 100


class RecordSource(Source):
    def __init__(self, text: Text, reading: Reading) -> None:
        self.text = text
        self.reading = reading
        self.skipped_lines: set[int] = set()
        self.array = text.start.lstrip().startswith(b"[")
        types: dict[str, set[type]] = defaultdict(set)
        rows = values = 0
        for record in self._records():
            for key, value in record.items():
                found = type(value)
                if found is list or found is dict:
                    self._check_depth(value)
                    if rows == 0 and not self.array and _holds_table(record):
                        raise Invalid("invalid_json", f"The table is wrapped in an object. {SHAPE}")
                # Alongside floats, or past 64 bits, only text keeps all the digits of a large integer.
                types[key].add(object if found is int and abs(value) > LARGEST_EXACT else found)
            rows, values = rows + 1, values + len(record)
            reading.check_width(len(types))
            if rows * len(types) > max(FREE_CELLS, MOST_CELLS_A_VALUE * values):
                raise Invalid("invalid_json", f"The records have hardly any keys in common. {SHAPE}")
        try:
            "".join(types).encode()
        except UnicodeEncodeError as error:
            raise _half_character() from error
        super().__init__(reading, text.described("json" if self.array else "jsonl"), list(types))
        self.bad_lines = self.skipped_lines
        self.fields = dict(zip(self.names, types.items(), strict=True))

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        records, size = self._records(), max(16, PIECE_CELLS // 10 // max(1, len(self.names)))
        batches = iter(lambda: list(islice(records, size)), [])
        for batch in without_last(batches, self.reading.options.skip_footer or 0):
            yield partial(self._table, batch, names)

    def _table(self, records: list[Record], names: Sequence[str]) -> pa.Table:
        fields = (self.fields[name] for name in names)
        try:
            columns = [column_of([record.get(key) for record in records], types, self) for key, types in fields]
        except UnicodeEncodeError as error:
            raise _half_character() from error
        return pa.table(columns, names=names)

    def _records(self) -> Iterator[Record]:
        try:
            for index, record in enumerate(self._array_items() if self.array else self._line_items()):
                if not isinstance(record, dict):
                    raise Invalid("invalid_json", f"Row {index} (counting from 0) is not an object. {SHAPE}")
                yield record
        except RecursionError:
            raise self._too_deep() from None
        except json.JSONDecodeError as error:
            raise _broken(error, error.lineno) from error
        except ValueError as error:
            raise Invalid("invalid_json", "A number has thousands of digits. Write it as text.") from error

    def _line_items(self) -> Iterator[Any]:
        skips = self.reading.skips_bad_rows
        for number, line in enumerate(map(bytes.decode, self.text.lines()), 1):
            if skips and REPLACEMENT in line:
                self.skipped_lines.add(number)
            elif line.strip():
                try:
                    yield json.loads(line)
                except json.JSONDecodeError as error:
                    if not skips:
                        raise _broken(error, number, f" Correct it, or {SKIP_BAD_ROWS}.") from error
                    self.skipped_lines.add(number)

    def _array_items(self) -> Iterator[Any]:
        """One item at a time: parsing the whole array in one call would hold the GIL for as long."""
        document, decoder = self.text.whole().decode(), json.JSONDecoder()
        has_stray_bytes = self.reading.skips_bad_rows and REPLACEMENT in document

        def skip(position: int) -> int:
            match = WHITE.match(document, position)
            return match.end() if match else position

        position = skip(document.index("[") + 1)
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

    def _check_depth(self, value: list | dict) -> None:
        level = [value]
        enclosing = 2 if self.array else 1
        for _ in range(self.reading.settings.max_json_depth - enclosing):
            inner = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
            level = [item for item in inner if isinstance(item, list | dict)]
            if not level:
                return
        raise self._too_deep()

    def _too_deep(self) -> Invalid:
        most = self.reading.settings.max_json_depth
        return Invalid("json_too_deep", f"The JSON is nested more than {most} deep. {SHAPE}")


def _holds_table(record: Record) -> bool:
    """Whether an object is a wrapper such as {"data": [...]}, or holds whole columns."""
    nested = [value for value in record.values() if isinstance(value, list | dict)]
    return len(nested) == len(record) or any(isinstance(record.get(key), list) for key in ("data", "rows"))


def _broken(error: json.JSONDecodeError, line: int, remedy: str = "") -> Invalid:
    detail = f"Line {line} is not valid JSON ({error.msg}, at column {error.colno})."
    return Invalid("invalid_json", f"{detail}{remedy} {SHAPE}")


def _half_character() -> Invalid:
    return Invalid("invalid_json", "A \\u escape gives only half of a character. Save the file as UTF-8.")
