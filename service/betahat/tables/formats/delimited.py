"""CSV, TSV and space-aligned text. Columns of plain numbers are parsed straight to numbers."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from betahat.errors import Invalid, quote
from betahat.tables.cells import MISSING, is_number
from betahat.tables.formats.chunks import (
    BrokenRow,
    has_escaped_quotes,
    row_chunks,
    with_doubled_quotes,
    without_last_lines,
    without_padding,
)
from betahat.tables.formats.dialect import NO_DELIMITER, find_delimiter, head_lines, likely_decimal, split_rows
from betahat.tables.formats.layout import COMMENT, Row, find_layout
from betahat.tables.formats.source import NeedsText, Part, Reading, Source, StartOver
from betahat.tables.formats.text import BLOCK_BYTES, Text, count_lines

# Arrow pays for every column of every chunk, so a wide table takes larger ones.
CHUNK_BYTES_A_COLUMN, LARGEST_CHUNK = 1024, 32 << 20
INNER_EMPTY_LINE = re.compile(rb"^(?=(?:\r?\n){1,100}\S)", re.MULTILINE)


class DelimitedSource(Source):
    def __init__(self, text: Text, reading: Reading) -> None:
        self.text = text
        options = reading.options
        lines = head_lines(text.lines())
        hint = re.fullmatch(rb'"?sep=([\t -!#-~])"?[,;\s]*', lines[0]) if lines else None
        above = int(hint is not None)
        self.delimiter = options.delimiter or (hint[1].decode() if hint else find_delimiter(lines, reading.known))
        read_as = text.described("csv")
        if has_escaped_quotes(b"".join(lines), self.delimiter):
            read_as.escaped_quotes, lines = True, list(with_doubled_quotes(lines))
        numbered = list(split_rows(lines[above:], self.delimiter))
        rows = [row for _, row in numbered]
        # With commas, a row one field too long is more often a slip, unless its label is quoted as R does.
        labels = self.delimiter != "," or any(line.startswith(b'"') for line in lines[-1:])
        layout = find_layout(rows, reading, row_labels=labels)

        read_as.delimiter = None if self.delimiter == NO_DELIMITER else self.delimiter
        read_as.header = layout.header
        read_as.skipped_lines = above + numbered[layout.top][0] or None
        super().__init__(reading, read_as, layout.names)

        self.lines_above = above + numbered[layout.start][0] if layout.start < len(rows) else len(lines)
        self.offset = sum(map(len, lines[: self.lines_above]))
        self.first_rows = [row for row in rows[layout.start :] if len(row) == len(self.names)]
        # Among rows that start like #1042 or #ff0000, one of the wrong length is no comment.
        self.comment = () if any(row[0].startswith(COMMENT) for row in self.first_rows) else COMMENT
        self.gaps = {*MISSING, *options.missing}
        self.padded = self.delimiter == " " or f'{self.delimiter} "'.encode() in b"".join(lines)
        self.decimal = options.decimal or likely_decimal(self.first_rows)
        # Until the mark is known, 1.234 may be a thousand and more.
        self.settled = self.decimal is not None or self.delimiter == ","
        self.chunk_rows: dict[int, int] = {}

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        types = self._first_types(names, text)
        for index, (chunk, following) in enumerate(pairwise(chain(self._chunks(), [b""]))):
            yield partial(self._parse, index, chunk, names, types, last=not following)

    def place(self, row: int) -> str:
        index = 0
        while row >= self.chunk_rows[index]:
            row -= self.chunk_rows[index]
            index += 1
        return f"line {next(islice(self._numbered_rows(index), row, None))[0]}"

    def _first_types(self, names: Sequence[str], text: Collection[str]) -> dict[str, pa.DataType]:
        """Strings and floats, as far as the first rows show. Arrow infers the rest for each chunk."""
        mark = self.decimal or "."
        plain = re.compile(f"[-+0-9eE {mark}]*")
        columns = dict(zip(self.names, zip(*self.first_rows, strict=True), strict=False))
        string, floats = pa.string(), pa.float64()
        types = dict.fromkeys(text, string)
        for name in names:
            cells = "".join([cell for cell in columns.get(name, ()) if cell not in self.gaps])
            if not plain.fullmatch(cells):
                types[name] = string
            elif mark in cells:
                types.setdefault(name, floats if self.settled else string)
        return types

    def _is_plain(self, found: pa.DataType) -> bool:
        return is_number(found) and (self.settled or not pa.types.is_floating(found))

    def _chunks(self) -> Iterator[bytes]:
        size = min(max(BLOCK_BYTES // 2, CHUNK_BYTES_A_COLUMN * len(self.names)), LARGEST_CHUNK)
        chunks = row_chunks(self._body(), self.delimiter, size, self.text.longest_row)
        count = 0
        try:
            footer = self.reading.options.skip_footer
            for chunk in without_last_lines(chunks, footer) if footer else chunks:
                lone_input = self.keeps_empty_rows and len(self.names) == 1 and b'"' not in chunk
                yield INNER_EMPTY_LINE.sub(b'""', chunk) if lone_input else chunk
                count += 1
        except BrokenRow as broken:
            if broken.follows_escaped_quote and not self.read_as.escaped_quotes:
                self.read_as.escaped_quotes = True
                raise StartOver from None
            before = islice(row_chunks(self._body(), self.delimiter, size, self.text.longest_row), count)
            line = self.lines_above + sum(map(count_lines, before)) + count_lines(broken.before) + 1
            if broken.too_long:
                raise self.reading.long_cell(f"line {line}") from None
            raise Invalid(
                "unclosed_quote",
                f"A quote opens on line {line} and is not closed. Close it, or check that the file is whole.",
            ) from None

    def _body(self) -> Iterator[bytes]:
        skip, blocks = self.offset, self.text.blocks()
        for block in with_doubled_quotes(blocks) if self.read_as.escaped_quotes else blocks:
            yield block[skip:]
            skip = max(0, skip - len(block))

    def _parse(
        self, index: int, chunk: bytes, names: Sequence[str], types: dict[str, pa.DataType], last: bool
    ) -> pa.Table:
        if self.padded:
            chunk = without_padding(chunk, self.delimiter)
        text = {name: found for name, found in types.items() if found == pa.string()}
        try:
            table = self._read(chunk, names, types)
        except pa.ArrowInvalid:
            try:
                table = self._read(chunk, names, text)
            except pa.ArrowInvalid as error:
                raise self._ragged(index) from error

        found = dict(zip(names, table.schema.types, strict=True))
        distinct = set(found.values())
        odd = {kind for kind in distinct if not self._is_plain(kind)}
        needs = [name for name in names if found[name] in odd and name not in text] if odd else []
        if pa.int64() in distinct and self._may_have_codes(chunk):
            whole = [name for name in names if found[name] == pa.int64()]
            written = zip(whole, self._read_text(chunk, whole).columns, strict=True)
            needs += [name for name, cells in written if _any(cells, r"^\s*0[0-9xX]")]
        if needs:
            raise NeedsText(needs)
        if pa.float64() in distinct:
            self.read_as.decimal = self.decimal or "."

        if len(self.names) > 1 and _has_empty_row(table):
            filled = ~_empty_rows(self._read_text(chunk, self.names)).to_numpy()
            if self.keeps_empty_rows:
                # Spreadsheets pad the end of a file with empty rows.
                filled = np.logical_or.accumulate(filled[::-1])[::-1] | (not last)
            self.left_out_empty_rows |= not filled.all()
            table = table.filter(filled)
        self.chunk_rows[index] = len(table)
        return table

    def _read(self, chunk: bytes, names: Sequence[str], types: dict[str, pa.DataType]) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.py_buffer(chunk or b"\n"),  # Arrow refuses an empty input.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=self.names),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=self._judge_row
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                null_values=list(self.gaps),
                decimal_point=self.decimal or ".",
                include_columns=names,
            ),
        )

    def _read_text(self, chunk: bytes, names: Sequence[str]) -> pa.Table:
        return self._read(chunk, names, dict.fromkeys(names, pa.string()))

    def _judge_row(self, row: pyarrow.csv.InvalidRow) -> str:
        """What to do with a row of the wrong length."""
        return "skip" if self._is_filler([row.text.strip(f'{self.delimiter}" \t\x1a')]) else "error"

    def _is_filler(self, row: Row) -> bool:
        return not "".join(row).strip() or (len(row) != len(self.names) and row[0].startswith(self.comment))

    def _may_have_codes(self, chunk: bytes) -> bool:
        """Whether any field starts like 007 or 0x1F, which Arrow would read as an integer."""
        raw = np.frombuffer(b"\n" + chunk, np.uint8)
        before, zero, after = raw[:-2], raw[1:-1], raw[2:]
        starts = (before <= ord('"')) | (before == ord(self.delimiter))
        return bool((starts & (zero == ord("0")) & (after >= ord("0")) & (after != ord(self.delimiter))).any())

    def _numbered_rows(self, index: int) -> Iterator[tuple[int, Row]]:
        """The rows of one chunk with their lines. It reads the file again, which only a refusal needs."""
        chunks = self._chunks()
        first = self.lines_above + sum(map(count_lines, islice(chunks, index))) + 1
        for above, row in split_rows(next(chunks).splitlines(keepends=True), self.delimiter):
            kept = len(row) == len(self.names) and (len(row) == 1 or self.keeps_empty_rows)
            if kept or not self._is_filler(row):
                yield first + above, row

    def _ragged(self, index: int) -> Invalid:
        width = len(self.names)
        line, row = next((found for found in self._numbered_rows(index) if len(found[1]) != width), (0, []))
        if not row:
            return Invalid("unreadable_file", "The file's quotes do not pair up. Save it again as CSV.")
        remedy = (
            "Put quotes around a value that holds the delimiter, or set the `delimiter` option."
            if len(row) > width
            else "Complete the row; if it is a note below the table, leave it out with `skip_footer`."
        )
        return Invalid(
            "ragged_row",
            f"Line {line} has {len(row)} field(s), not {width}: {quote(self.delimiter.join(row))}. {remedy}",
        )


def _any(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _empty(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == pa.string() else cells.is_null()


def _empty_rows(table: pa.Table) -> pa.ChunkedArray:
    return reduce(pc.and_, map(_empty, table.itercolumns()))


def _has_empty_row(table: pa.Table) -> bool:
    """Whether some row has no value in any column. The first column or two usually rule that out."""
    empty = True
    for cells in table.itercolumns():
        empty = pc.and_(empty, _empty(cells))
        if not pc.any(empty).as_py():
            return False
    return True
