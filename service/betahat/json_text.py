"""JSON bodies, decoded without keeping other threads waiting.

A decoder holds the interpreter until it returns, even on a thread. So a long array is decoded a piece at a time.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from betahat.cancellation import checkpoint
from betahat.errors import Invalid, TooLarge
from betahat.settings import MIB

# This much JSON is decoded within a few milliseconds, so it may stay on the event loop.
MOST_SMALL_BYTES = 2 * MIB
PIECE_BYTES = MIB // 2
GZIP_START = b"\x1f\x8b"
DECODING_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)

split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode = msgspec.json.Decoder().decode

_FIRST_ITEM = re.compile(rb"\[\s*(.)", re.DOTALL)
# The comma after an item, by the first character of the item.
_ITEM_ENDS = {b"{": re.compile(rb"\}\s*,(?=\s*\{)"), b"[": re.compile(rb"\]\s*,(?=\s*\[)")}
_COMMA = re.compile(rb",")


def is_small(body: bytes) -> bool:
    """Whether the body, inflated if it is gzipped, is small enough to decode on the event loop."""
    if len(body) > MOST_SMALL_BYTES:
        return False
    return body[:2] != GZIP_START or _inflate(body, MOST_SMALL_BYTES) is not None


def plain_text(body: bytes, limit: int) -> bytes:
    """The body as UTF-8 with no byte order mark. If it is gzipped, it may inflate to `limit` bytes."""
    if body[:2] == b'{"':
        return body
    if body.startswith(GZIP_START):
        if (inflated := _inflate(body, limit)) is None:
            raise TooLarge("body_too_large", f"Once inflated, the body is past this route's limit of {limit:,} bytes.")
        body = inflated
    encoding = json.detect_encoding(body)
    try:
        return body if encoding == "utf-8" else body.decode(encoding).encode()
    except UnicodeError as error:
        raise _not_json(error, body) from None


def _inflate(body: bytes, limit: int) -> bytes | None:
    """The content of a gzip file, or None if it is longer than `limit`."""
    inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
    damaged = Invalid("invalid_json", "The gzipped body is damaged or cut off, or is several files in one.")
    try:
        content = inflater.decompress(body, limit + 1)
    except zlib.error:
        raise damaged from None
    if len(content) > limit:
        return None
    if not inflater.eof or inflater.unused_data:
        raise damaged
    return content


def decode(text: bytes) -> Any:
    """Python's values for JSON in UTF-8."""
    try:
        if len(text) <= MOST_SMALL_BYTES:
            return _decode(text)
        return {name: _decode_field(raw) for name, raw in split_fields(text).items()}
    except DECODING_ERRORS as error:
        raise _not_json(error, text) from None


def _decode_field(raw: msgspec.Raw) -> Any:
    if len(raw) <= PIECE_BYTES or not _FIRST_ITEM.match(memoryview(raw)):
        return _decode(raw)
    items: list[Any] = []
    for piece in array_pieces(raw, _decode):
        items += piece
    return items


def array_pieces(array: msgspec.Raw, decode_array: Callable[[Any], Any]) -> Iterator[Any]:
    """What `decode_array` makes of each run of a valid JSON array's items.

    The array is cut at a comma that seems to end an item. If that comma is really inside an item, then a string or a
    bracket is left open, and the piece is not valid JSON. A longer piece is then tried.
    """
    text = memoryview(array)
    first_item = _FIRST_ITEM.match(text)
    if len(text) <= PIECE_BYTES or not first_item:
        yield decode_array(array)
        return
    item_end = _ITEM_ENDS.get(first_item[1], _COMMA)
    start, length = 1, PIECE_BYTES
    while cut := item_end.search(text, start + length):
        checkpoint()
        piece = b"[" + text[start : cut.end() - 1] + b"]"
        if _is_valid(piece):
            yield decode_array(piece)
            start, length = cut.end(), PIECE_BYTES
        else:
            length = 2 * (cut.end() - start)
    yield decode_array(b"[" + text[start:])


def _is_valid(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True


def _not_json(error: Exception, text: bytes) -> Invalid:
    reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    detail = f"The body is not a valid JSON object ({reason})."
    place = re.search(r"\(byte (\d+)\)", reason)
    if place and re.match(rb"-?(NaN|Inf)", text[int(place[1]) :][:4]):
        detail += " JSON has only finite numbers: send null for a missing value."
    return Invalid("invalid_json", detail)
