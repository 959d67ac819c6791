"""Streams an upload, raw or multipart, into one file, away from the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from betahat.errors import Invalid, quote
from betahat.settings import MIB
from betahat.store.faults import disk_faults
from betahat.store.home import Home

BATCH_BYTES = 4 * MIB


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
