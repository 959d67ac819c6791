"""A text file as blocks of UTF-8, whatever its encoding and compression."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice, pairwise
from pathlib import Path

import pyarrow as pa

from betahat.errors import Invalid, Notice
from betahat.tables.formats.source import Reading
from betahat.tables.schema import Format, ReadAs

BLOCK_BYTES = 4 << 20
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


class Text:
    def __init__(self, body: Path | pa.Buffer, reading: Reading, gzipped: bool) -> None:
        self.body = body
        self.reading = reading
        self.gzipped = gzipped
        self.read_as = ReadAs(
            format="csv",
            compression="gzip" if gzipped else None,
            encoding=reading.options.encoding or "utf-8",
        )
        self.encoding = reading.options.encoding
        self.start = next(self.blocks(), b"")[:4096]

    def described(self, format: Format) -> ReadAs:
        """The record of choices, which gains the encoding when the first non-ASCII byte turns up."""
        self.read_as.format = format
        return self.read_as

    def blocks(self) -> Iterator[bytes]:
        decoder = None
        for done, (block, following) in enumerate(pairwise(self._raw_blocks())):
            if not self.encoding and (not block.isascii() or (not done and b"\0" in block[:2])):
                # The first accent may be cut in two by the block's end.
                self.encoding = self.read_as.encoding = self._detect(block + following)
            if self.encoding:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    block = decoder.decode(block, final=not following).encode()
                except UnicodeError as error:
                    raise self._undecodable(error, done) from error
            yield block if done else block.removeprefix(codecs.BOM_UTF8)

    def lines(self) -> Iterator[bytes]:
        """Lines with their ends."""
        rest, count = b"", 0
        for block in self.blocks():
            data, rest = rest + block, b""
            for match in LINE.finditer(data):
                if match.end() == len(data):
                    rest = match[0]
                else:
                    count += 1
                    yield match[0]
            if len(rest) > self.longest_row:
                raise self.reading.long_cell(f"line {count + 1}")
        if rest:
            yield rest

    @property
    def longest_row(self) -> int:
        settings = self.reading.settings
        return max(16 * settings.max_cell_bytes, 128 * settings.max_columns)

    def _raw_blocks(self) -> Iterator[bytes]:
        """Blocks of the unpacked file, and an empty one at its end."""
        with ExitStack() as stack:
            file = stack.enter_context(
                self.body.open("rb") if isinstance(self.body, Path) else pa.BufferReader(self.body)
            )
            if self.gzipped:
                file = stack.enter_context(gzip.open(file))
            size = 0
            try:
                while block := file.read(BLOCK_BYTES):
                    size += len(block)
                    self.reading.check_bytes(size)
                    yield block
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise Invalid("unreadable_file", "The gzip file is damaged or cut off. Send it again.") from error
            yield b""

    def _detect(self, block: bytes) -> str:
        import chardet

        first = re.search(rb"[\x80-\xff]", block)
        window = block[block.rfind(b"\n", 0, first.start()) + 1 :] if first else block
        found = chardet.detect(
            window,
            include_encodings=self.reading.settings.encodings,
            no_match_encoding=None,
            compat_names=False,
        )["encoding"]
        if found is None:
            raise Invalid(
                "unreadable_file",
                "The file is not text in a known encoding, nor xlsx, Parquet or Arrow. "
                "Save it in one of those formats, or name its encoding with the `encoding` option.",
            )
        name = codecs.lookup(found).name.removesuffix("-sig")
        if not name.startswith("utf"):
            message = f"The file is not UTF-8 and was read as {name}. If letters look wrong, set `encoding`."
            self.reading.warnings.append(Notice(code="guessed_encoding", message=message))
        return name

    def _undecodable(self, error: UnicodeError, blocks_done: int) -> Invalid:
        line = 1 + sum(map(count_lines, islice(self._raw_blocks(), blocks_done)))
        if isinstance(error, UnicodeDecodeError):
            line += count_lines(error.object[: error.start])
        return Invalid(
            "wrong_encoding",
            f"Line {line} is not valid {self.encoding}. Save the file as UTF-8, or set `encoding`.",
        )
