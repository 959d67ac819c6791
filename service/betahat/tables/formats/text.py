"""A text file as blocks of UTF-8, whatever its encoding and compression."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from betahat.errors import Invalid, Notice
from betahat.tables.formats.encoding import detect_encoding
from betahat.tables.formats.packed import Body
from betahat.tables.formats.source import SKIP_BAD_ROWS, Reading
from betahat.tables.schema import Format, ReadAs

# Enough of the text to tell its format, even below a long comment.
START_BYTES = 64 << 10
BLOCK_BYTES = 4 << 20


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


class Text:
    """With `skip_bad_rows`, bytes that do not decode become U+FFFD, and the format leaves their rows out."""

    def __init__(self, body: Body, reading: Reading) -> None:
        self.body = body
        self.reading = reading
        self.read_as = ReadAs(format="csv", encoding=reading.options.encoding or "utf-8")
        self.encoding = reading.options.encoding
        self.start = next(self.blocks(), b"")[:START_BYTES]

    def described(self, format: Format) -> ReadAs:
        """The record of choices, which gains the encoding when the first non-ASCII byte turns up."""
        self.read_as.format = format
        return self.read_as

    def blocks(self) -> Iterator[bytes]:
        decoder = None
        errors = "replace" if self.reading.skips_bad_rows else "strict"
        for done, (block, following) in enumerate(pairwise(self.body.blocks(BLOCK_BYTES))):
            if not self.encoding and (not block.isascii() or (not done and b"\0" in block[:2])):
                # The first accent may be cut in two by the block's end.
                self.encoding = self.read_as.encoding = self._detect(block + following)
            if self.encoding:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)(errors)
                try:
                    block = decoder.decode(block, final=not following).encode()
                except UnicodeError as error:
                    raise self._undecodable(error, done) from error
            yield block if done else block.removeprefix(codecs.BOM_UTF8)

    def whole(self) -> bytearray:
        """All of the text, for a format that is read in one piece."""
        data = bytearray()
        for block in self.blocks():
            data += block
            self.reading.check_document(len(data))
        return data

    def lines(self, blocks: Iterable[bytes] | None = None) -> Iterator[bytes]:
        """The lines, with their ends, of the whole text or of the given blocks."""
        return chain.from_iterable(self.line_batches(blocks))

    def line_batches(self, blocks: Iterable[bytes] | None = None) -> Iterator[list[bytes]]:
        """What `lines` gives, a block's worth at a time."""
        rest, count = b"", 0
        for block in self.blocks() if blocks is None else blocks:
            # The last line may go on in the next block, even after a CR.
            *lines, rest = (rest + block).splitlines(keepends=True) or [b""]
            yield lines
            count += len(lines)
            if len(rest) > self.longest_row:
                raise self.reading.long_cell(f"line {count + 1}")
        if rest:
            yield [rest]

    @property
    def longest_row(self) -> int:
        settings = self.reading.settings
        return max(16 * settings.max_cell_bytes, 128 * settings.max_columns)

    def _detect(self, data: bytes) -> str:
        name = detect_encoding(data, self.reading.settings.encodings, self.reading.trained_as.encoding)
        if name is None:
            raise Invalid(
                "unreadable_file",
                "The file is neither text nor in a known format of tables. Save it as CSV, xlsx or Parquet. "
                "If it is UTF-16 text, set `encoding` to `utf-16-le` or `utf-16-be`.",
            )
        if not name.startswith("utf"):
            message = f"The file is not UTF-8 and was read as {name}. If letters look wrong, set `encoding`."
            self.reading.warnings.append(Notice(code="guessed_encoding", message=message))
        return name

    def _undecodable(self, error: UnicodeError, blocks_done: int) -> Invalid:
        line = 1 + sum(map(count_lines, islice(self.body.blocks(BLOCK_BYTES), blocks_done)))
        if isinstance(error, UnicodeDecodeError):
            line += count_lines(error.object[: error.start])
        return Invalid(
            "wrong_encoding",
            f"Line {line} is not valid {self.encoding}. Correct it, set `encoding`, or {SKIP_BAD_ROWS}.",
        )
