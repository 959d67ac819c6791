"""The bytes of a file, unpacked if it is compressed or is a zip archive of one table."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

import pyarrow as pa

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.tables.arriving import ArrivingFile
from betahat.tables.formats.source import Reading
from betahat.tables.schema import Compression

File: TypeAlias = Path | pa.Buffer | ArrivingFile

START_BYTES = 4096
SIGNATURES: dict[Compression, bytes] = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK\x03\x04|PK\x05\x06",
}
OPENERS: dict[Compression, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
# A zip with one of these parts is a workbook or another office document, and not an archive.
OFFICE_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
DOCUMENTATION = re.compile(r"(readme|licen[cs]e|metadata|index$).*|.*\.(names|md|pdf|html?|docx?)", re.IGNORECASE)
# zipfile raises RuntimeError for a password, and NotImplementedError, a kind of it, for an unknown method.
DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError, RuntimeError, ValueError)


class Body:
    """A file that can be read from its start any number of times. `start` is its first bytes, unpacked."""

    def __init__(self, file: File, reading: Reading) -> None:
        self.file = file
        self.reading = reading
        # What is still arriving is measured as it is read.
        if not isinstance(file, ArrivingFile):
            reading.check_bytes(self._mapped().size)
        with self._open() as stream:
            self.start: bytes = stream.read(START_BYTES)
        self.compression = next((name for name, magic in SIGNATURES.items() if re.match(magic, self.start)), None)
        self.member = self._choose_member() if self.compression == "zip" else None
        if self.compression == "zip" and self.member is None:
            self.compression = None
        if self.compression:
            self.start = next(self.blocks(START_BYTES))

    def blocks(self, block_bytes: int) -> Iterator[bytes]:
        """Blocks of the unpacked file, and an empty one at its end."""
        with ExitStack() as stack:
            stream = stack.enter_context(self._open())
            size = 0
            try:
                if self.member:
                    stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(stream)).open(self.member))
                elif self.compression:
                    stream = stack.enter_context(OPENERS[self.compression](stream))
                while block := stream.read(block_bytes):
                    size += len(block)
                    self.reading.check_bytes(size)
                    yield block
            except DAMAGE as error:
                if not self.compression:
                    raise
                raise self._damaged(error) from error
            yield b""

    def whole(self) -> pa.Buffer:
        """All of the unpacked file, for a format that is not read from start to end."""
        if not self.compression:
            return self._mapped()
        unpacked = bytearray()
        for block in self.blocks(1 << 20):
            unpacked += block
            self.reading.check_document(len(unpacked))
        return pa.py_buffer(unpacked)

    def _open(self) -> IO[bytes]:
        if isinstance(self.file, ArrivingFile):
            return self.file.open()
        return self.file.open("rb") if isinstance(self.file, Path) else pa.BufferReader(self.file)

    def _mapped(self) -> pa.Buffer:
        if isinstance(self.file, ArrivingFile):
            self.file.wait()
            self.file = self.file.path
        if not isinstance(self.file, Path):
            return self.file
        with pa.memory_map(str(self.file)) as mapped:
            return mapped.read_buffer()

    def _choose_member(self) -> str | None:
        """The name of the zip archive's table, or None for an office document."""
        try:
            with zipfile.ZipFile(pa.BufferReader(self._mapped())) as archive:
                names = archive.namelist()
        except DAMAGE as error:
            raise self._damaged(error) from error
        if OFFICE_PARTS.intersection(names):
            return None
        files = [name for name in names if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")]
        if wanted := self.reading.options.member:
            if wanted not in files:
                detail = f"The archive has no file {quote(wanted)}, only {listing(files)}."
                raise Invalid("unknown_member", detail + did_you_mean(wanted, files))
            return wanted
        tables = [name for name in files if not DOCUMENTATION.fullmatch(PurePosixPath(name).name)] or files
        if not tables:
            raise Invalid("empty_file", "The zip archive is empty. Send a table with at least one row.")
        if len(tables) > 1 and self.reading.trained_as.member in tables:
            tables = [name for name in tables if name == self.reading.trained_as.member]
        if len(tables) > 1:
            detail = f"The zip archive holds {listing(tables)}. Choose one with the `member` option."
            raise Invalid("several_members", detail)
        if others := [name for name in files if name != tables[0]]:
            message = f"{quote(tables[0])} was read, and not {listing(others)}. The `member` option picks another."
            self.reading.warnings.append(Notice(code="other_members", message=message))
        return tables[0]

    def _damaged(self, error: Exception) -> Invalid:
        if isinstance(error, NotImplementedError):
            detail = "The zip file uses a method that cannot be unpacked, such as the Deflate64 of Windows."
            return Invalid("unreadable_file", f"{detail} Compress the table with gzip, or send it as it is.")
        locked = ", or locked by a password" if self.compression == "zip" else ""
        detail = f"The {self.compression} file is damaged or cut off{locked}. Send it again, or send its table."
        return Invalid("unreadable_file", detail)
