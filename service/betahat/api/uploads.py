"""Streams an upload, raw or multipart, into one file, away from the event loop."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import pyarrow as pa
from pydantic import ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from betahat.errors import Invalid, quote
from betahat.settings import MIB
from betahat.store.faults import disk_faults
from betahat.store.home import Home
from betahat.tables.schema import ReadOptions

Options = TypeVar("Options", bound=ReadOptions)

BATCH_BYTES = 4 * MIB

# HTTP clients declare these by default, whatever the bytes are. The reader recognises them all without being told.
DEFAULT_CHARSETS = {"utf-8", "utf-16", "ascii", "iso8859-1"}
# A byte order mark outranks a declaration, and Parquet, Arrow and workbooks have no charset.
SELF_DESCRIBING = (
    *(codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    *(b"PAR1", b"ARROW1", b"\xff\xff\xff\xff", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
)
_PART_TYPE = "betahat.part_content_type"


@asynccontextmanager
async def received(request: Request, home: Home) -> AsyncIterator[Path]:
    """The uploaded file, for the length of the block."""
    cleanup = ExitStack()
    try:
        path = await asyncio.to_thread(cleanup.enter_context, home.workspace()) / "upload"
        with disk_faults(), path.open("wb") as file:
            await _save(request, file)
        yield path
    finally:
        await asyncio.to_thread(cleanup.close)


def with_declared_charset(options: Options, request: Request, file: Path | pa.Buffer) -> Options:
    """`options` with the `encoding` that the received file's Content-Type declares, unless they name one."""
    content_type = request.scope.get(_PART_TYPE) or request.headers.get("content-type")
    charset = parse_options_header(content_type)[1].get(b"charset")
    if options.encoding or not charset:
        return options
    try:
        encoding = ReadOptions(encoding=charset.decode("latin-1")).encoding
    except ValidationError:
        # Such as the `binary` of `file --mime`.
        return options
    if encoding in DEFAULT_CHARSETS or _first_bytes(file).startswith(SELF_DESCRIBING):
        return options
    return options.model_copy(update={"encoding": encoding})


def _first_bytes(file: Path | pa.Buffer) -> bytes:
    with file.open("rb") if isinstance(file, Path) else pa.BufferReader(file) as opened:
        return opened.read(8)


async def _save(request: Request, file: BinaryIO) -> None:
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() != b"multipart/form-data":
        await _pump(request, file.write)
        return
    try:
        form = _Form(parameters.get(b"boundary", b""), file)
        await _pump(request, form.parser.write)
    except FormParserError as error:
        raise _bad_form("The multipart body is malformed.") from error
    if not form.has_file:
        raise _bad_form("The form has no part named 'file'.")
    if not form.complete:
        raise _bad_form("The multipart body ends before its closing boundary.")
    request.scope[_PART_TYPE] = form.content_type


async def _pump(request: Request, write: Callable[[bytes], object]) -> None:
    """Write the body in a thread, one batch while the next arrives."""

    def write_all(chunks: list[bytes]) -> None:
        for chunk in chunks:
            write(chunk)

    writing = asyncio.ensure_future(asyncio.sleep(0))
    batch: list[bytes] = []
    size = 0
    try:
        async for chunk in request.stream():
            batch.append(chunk)
            size += len(chunk)
            if size >= BATCH_BYTES:
                await writing
                writing = asyncio.ensure_future(asyncio.to_thread(write_all, batch))
                batch, size = [], 0
    finally:
        await writing
    await asyncio.to_thread(write_all, batch)


def _bad_form(reason: str) -> Invalid:
    remedy = "Send the table as one part named 'file', or as the raw body, with options in the query (?name=...)."
    return Invalid("bad_form", f"{reason} {remedy}")


class _Form:
    """Copies the part named `file` out of a multipart body."""

    def __init__(self, boundary: bytes, file: BinaryIO) -> None:
        self.has_file = False
        self.complete = False
        self.content_type = b""
        self._file = file
        self._header_name = self._header_value = self._part_name = b""
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_name,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part_start,
                "on_part_data": self._on_data,
                "on_end": self._on_end,
            },
        )

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._part_name = parse_options_header(self._header_value)[1].get(b"name", b"")
        elif self._header_name.lower() == b"content-type":
            self.content_type = self._header_value
        self._header_name = self._header_value = b""

    def _on_part_start(self) -> None:
        if self._part_name != b"file":
            raise _bad_form(f"The form has a part named {quote(self._part_name.decode(errors='replace'))}.")
        if self.has_file:
            raise _bad_form("The form has more than one file.")
        self.has_file = True

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        self._file.write(memoryview(data)[start:end])

    def _on_end(self) -> None:
        self.complete = True
