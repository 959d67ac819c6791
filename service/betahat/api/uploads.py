"""Streams an upload, raw or multipart, into one file, away from the event loop."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import pyarrow as pa
from pydantic import ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request
from starlette.types import Scope

from betahat.errors import Invalid, quote
from betahat.settings import MIB
from betahat.store.faults import disk_faults
from betahat.store.home import Home
from betahat.tables.arriving import ArrivingFile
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
    async with room_for_upload(home) as file:
        await receive(request, file)
        yield file.path


@asynccontextmanager
async def room_for_upload(home: Home) -> AsyncIterator[ArrivingFile]:
    """A file to receive into, in a workspace that lasts as long as the block."""
    cleanup = ExitStack()
    try:
        yield ArrivingFile(await asyncio.to_thread(cleanup.enter_context, home.workspace()) / "upload")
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


async def receive(request: Request, file: ArrivingFile, on_first_batch: Callable[[], None] = lambda: None) -> None:
    """Write the upload to `file`. For a large one, `on_first_batch` is called once its start can be read there."""
    with disk_faults(), _refusing_malformed_forms(), file.path.open("wb") as output:
        form = _form_of(request, output)
        write = form.parser.write if form else output.write
        is_readable = False

        def write_batch(chunks: list[bytes], last: bool) -> None:
            nonlocal is_readable
            for chunk in chunks:
                write(chunk)
            if form and last:
                form.check_complete()
            output.flush()
            file.grew(output.tell(), complete=last)
            if output.tell() and not is_readable and not last:
                is_readable = True
                on_first_batch()

        await _pump(request, write_batch)


@contextmanager
def _refusing_malformed_forms() -> Iterator[None]:
    try:
        yield
    except FormParserError as error:
        raise _bad_form("The multipart body is malformed.") from error


def _form_of(request: Request, output: BinaryIO) -> "_Form | None":
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() != b"multipart/form-data":
        return None
    return _Form(parameters.get(b"boundary", b""), output, request.scope)


async def _pump(request: Request, write_batch: Callable[[list[bytes], bool], None]) -> None:
    """Write the body in a thread, one batch while the next arrives. The writer is told which is the last."""
    writing = asyncio.ensure_future(asyncio.sleep(0))
    batch: list[bytes] = []
    size = 0
    try:
        async for chunk in request.stream():
            batch.append(chunk)
            size += len(chunk)
            if size >= BATCH_BYTES:
                await writing
                writing = asyncio.ensure_future(asyncio.to_thread(write_batch, batch, False))
                batch, size = [], 0
    finally:
        await writing
    await asyncio.to_thread(write_batch, batch, True)


def _bad_form(reason: str) -> Invalid:
    remedy = "Send the table as one part named 'file', or as the raw body, with options in the query (?name=...)."
    return Invalid("bad_form", f"{reason} {remedy}")


class _Form:
    """Copies the part named `file` out of a multipart body, and notes its type in the request's `scope`."""

    def __init__(self, boundary: bytes, file: BinaryIO, scope: Scope) -> None:
        self.has_file = False
        self.complete = False
        self._scope = scope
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

    def check_complete(self) -> None:
        if not self.has_file:
            raise _bad_form("The form has no part named 'file'.")
        if not self.complete:
            raise _bad_form("The multipart body ends before its closing boundary.")

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._part_name = parse_options_header(self._header_value)[1].get(b"name", b"")
        elif self._header_name.lower() == b"content-type":
            self._scope[_PART_TYPE] = self._header_value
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
