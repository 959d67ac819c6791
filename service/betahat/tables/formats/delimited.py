"""CSV, TSV and space-aligned text. Columns of plain numbers are parsed straight to numbers."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from betahat.errors import Invalid, quote
from betahat.tables.cells import MISSING, is_number
from betahat.tables.formats.bad_rows import LEFT_OUT, without_bad_rows
from betahat.tables.formats.chunks import (
    BrokenRow,
    has_escaped_quotes,
    has_single_quotes,
    row_chunks,
    rows_upwards,
    without_escaped_quotes,
    without_footer,
    without_padding,
    without_single_quotes,
)
from betahat.tables.formats.dialect import NO_DELIMITER, find_delimiter, head_lines, likely_decimal, split_rows
from betahat.tables.formats.footer import Footer, PlacedRow
from betahat.tables.formats.header import COMMENT, RULE, Row, find_table
from betahat.tables.formats.source import SKIP_BAD_ROWS, NeedsText, Part, Reading, Source, StartOver
from betahat.tables.formats.text import BLOCK_BYTES, Text, count_lines

# Arrow pays for every column of every chunk, so a wide table takes larger ones.
CHUNK_BYTES_A_COLUMN, LARGEST_CHUNK = 1024, 32 << 20
# Arrow's reader takes about 10 KB for each column that it converts, however few the rows.
MOST_COLUMNS_AT_ONCE = 10_000
INNER_EMPTY_LINE = re.compile(rb"^(?=(?:\r?\n){1,100}\S)", re.MULTILINE)


class DelimitedSource(Source):
    def __init__(self, text: Text, reading: Reading) -> None:
        self.text = text
        options = reading.options
        lines = head_lines(text.lines())
        hint = re.fullmatch(rb'"?sep=([\t -!#-~])"?[,;\s]*', lines[0]) if lines else None
        above = 1 if hint else 0
        read_as = text.described("csv")
        if has_single_quotes(lines):
            read_as.single_quotes, lines = True, list(map(without_single_quotes, lines))
        self.delimiter = options.delimiter or (
            hint[1].decode() if hint else find_delimiter(lines, reading.known, reading.trained_as.delimiter)
        )
        if has_escaped_quotes(b"".join(lines), self.delimiter):
            read_as.escaped_quotes, lines = True, list(without_escaped_quotes(lines))
        numbered = list(split_rows(lines[above:], self.delimiter))
        rows = [row for _, row in numbered]
        # With commas, a row one field too long is more often a mistake, unless its label is quoted as R does.
        labels = self.delimiter != "," or any(line.startswith(b'"') for line in lines[-1:])
        table = find_table(rows, reading, row_labels=labels)

        read_as.delimiter = None if self.delimiter == NO_DELIMITER else self.delimiter
        read_as.skipped_lines = above + numbered[table.top][0] or None
        super().__init__(reading, table.described(read_as), table.names)
        self.footer: Footer = Footer(table, reading, read_as)

        self.lines_above = above + numbered[table.start][0] if table.start < len(rows) else len(lines)
        self.offset = sum(map(len, lines[: self.lines_above]))
        self.first_rows = table.first_rows
        # Files that were joined end to end repeat their header.
        top_line = lines[above + numbered[table.top][0]].rstrip(b"\r\n")
        self.header_line = top_line if table.header_is_unmistakable else b""
        # Among rows that start like #1042 or #ff0000, one of the wrong length is no comment.
        self.comment = () if any(row[0].startswith(COMMENT) for row in self.first_rows) else COMMENT
        self.markers = {*MISSING, *options.missing}
        self.padded = self.delimiter == " " or f'{self.delimiter} "'.encode() in b"".join(lines)
        self.decimal = options.decimal or likely_decimal(self.first_rows)
        # Until the mark is known, 1.234 may be a thousand and more.
        self.knows_decimal = self.decimal is not None or self.delimiter == ","
        # The number of rows that each chunk gave, by the chunk's index.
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
            cells = "".join([cell for cell in columns.get(name, ()) if cell not in self.markers])
            if not plain.fullmatch(cells):
                types[name] = string
            elif mark in cells:
                types.setdefault(name, floats if self.knows_decimal else string)
        return types

    def _is_plain(self, found: pa.DataType) -> bool:
        return is_number(found) and (self.knows_decimal or not pa.types.is_floating(found))

    def _chunks(self) -> Iterator[bytes]:
        size = min(max(BLOCK_BYTES // 2, CHUNK_BYTES_A_COLUMN * len(self.names)), LARGEST_CHUNK)
        chunks = row_chunks(self._body(), self.delimiter, size, self.text.longest_row)
        footer_lines = self.reading.options.skip_footer or self.reading.trained_as.skip_footer or 0
        try:
            for chunk in without_footer(chunks, size // 16, footer_lines, self._footer_start):
                chunk = self._without_header(chunk)
                lone_input = self.keeps_empty_rows and len(self.names) == 1 and b'"' not in chunk
                yield INNER_EMPTY_LINE.sub(b'""', chunk) if lone_input else chunk
        except BrokenRow as broken:
            if broken.follows_escaped_quote and not self.read_as.escaped_quotes:
                self.read_as.escaped_quotes = True
                raise StartOver from None
            line = self._line_of(broken, size)
            if broken.too_long:
                raise self.reading.long_cell(f"line {line}") from None
            raise Invalid(
                "unclosed_quote",
                f"A quote opens on line {line} and is not closed. Close it, or {SKIP_BAD_ROWS}.",
            ) from None

    def _line_of(self, broken: BrokenRow, chunk_size: int) -> int:
        line = self.lines_above + count_lines(broken.before) + 1
        with suppress(BrokenRow):
            for chunk in row_chunks(self._body(), self.delimiter, chunk_size, self.text.longest_row):
                line += count_lines(chunk)
        return line

    def _body(self) -> Iterator[bytes]:
        """The text below the header, with its quotes as Arrow reads them."""
        blocks = self.text.blocks()
        if self.read_as.single_quotes:
            blocks = _in_blocks(map(without_single_quotes, self.text.lines()))
        if self.read_as.escaped_quotes:
            blocks = without_escaped_quotes(blocks)
        blocks = _after(self.offset, blocks)
        if not self.reading.skips_bad_rows:
            return blocks
        self.bad_lines.clear()
        numbered = enumerate(self.text.lines(blocks), self.lines_above + 1)
        return _in_blocks(without_bad_rows(numbered, self.delimiter, self._fits, self.bad_lines))

    def _fits(self, row: Row) -> bool:
        return len(row) == len(self.names) or self._is_filler(row)

    def _footer_start(self, end_of_text: bytes) -> int:
        return self.footer.find_start(self._filled_rows_upwards(end_of_text), len(end_of_text))

    def _filled_rows_upwards(self, data: bytes) -> Iterator[PlacedRow]:
        def is_filled(line: bytes) -> bool:
            return bool(line.strip(self.delimiter.encode() + b'" \t\r\n'))

        for (position, line), (_, above) in pairwise(chain(rows_upwards(data, self.delimiter), [(0, b"header")])):
            if is_filled(line):
                _, row = next(split_rows(line.splitlines(keepends=True), self.delimiter))
                is_comment = len(row) != len(self.names) and row[0].startswith(self.comment)
                if not is_comment or self.reading.options.skip_footer:
                    yield position, row, not is_filled(above)

    def _without_header(self, chunk: bytes) -> bytes:
        """The chunk with any line that repeats the header emptied, so that later lines keep their numbers."""
        # Looking for one byte is much the quicker, and settles it for a table of numbers.
        if not self.header_line or self.header_line[0] not in chunk or self.header_line not in chunk:
            return chunk
        lines = chunk.splitlines(keepends=True)
        for index, line in enumerate(lines):
            if line.removeprefix(BOM_UTF8).rstrip(b"\r\n") == self.header_line:
                lines[index] = b"\r\n"
                self.repeated_headers = True
        return b"".join(lines)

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
                up_to_last_filled = np.logical_or.accumulate(filled[::-1])[::-1]
                filled = up_to_last_filled if last else np.ones_like(filled)
            self.left_out_empty_rows |= not filled.all()
            table = table.filter(filled)
        self.chunk_rows[index] = len(table)
        return table

    def _read(self, chunk: bytes, names: Sequence[str], types: dict[str, pa.DataType]) -> pa.Table:
        if len(names) > MOST_COLUMNS_AT_ONCE:
            starts = range(0, len(names), MOST_COLUMNS_AT_ONCE)
            groups = [self._read(chunk, names[start : start + MOST_COLUMNS_AT_ONCE], types) for start in starts]
            return pa.table([cells for group in groups for cells in group.columns], names=names)
        return pyarrow.csv.read_csv(
            pa.py_buffer(chunk or b"\n"),  # Arrow refuses an empty input.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=self.names),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=self._judge_row
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types={name: types[name] for name in names if name in types},
                null_values=list(self.markers),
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
        """Whether a row is empty, a comment or a ruled line."""
        if "".join(row).strip() in ("", LEFT_OUT):
            return True
        return len(row) != len(self.names) and (row[0].startswith(self.comment) or bool(RULE.fullmatch(row[0])))

    def _may_have_codes(self, chunk: bytes) -> bool:
        """Whether any field starts like 007 or 0x1F, which Arrow would read as an integer."""
        raw = np.frombuffer(b"\n" + chunk, np.uint8)
        before, zero, after = raw[:-2], raw[1:-1], raw[2:]
        # In ASCII, line ends and blanks come before the quote, and letters after the digits.
        starts_field = (before <= ord('"')) | (before == ord(self.delimiter))
        goes_on = (after >= ord("0")) & (after != ord(self.delimiter))
        return bool((starts_field & (zero == ord("0")) & goes_on).any())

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
        correction = "Put quotes around a value that holds the delimiter" if len(row) > width else "Complete the row"
        remedy = f"{correction}, or {SKIP_BAD_ROWS}. If every row is cut wrongly, set `delimiter`."
        return Invalid(
            "ragged_row",
            f"Line {line} has {len(row)} field(s), not {width}: {quote(self.delimiter.join(row))}. {remedy}",
        )


def _after(offset: int, blocks: Iterable[bytes]) -> Iterator[bytes]:
    for block in blocks:
        yield block[offset:]
        offset = max(0, offset - len(block))


def _in_blocks(lines: Iterable[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for line in lines:
        block += line
        if len(block) >= BLOCK_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)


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
