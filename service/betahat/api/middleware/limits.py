"""Request bodies, refused past a limit: at once if their length is declared, else as they arrive."""

import pyarrow as pa
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from betahat.errors import TooLarge
from betahat.settings import MIB, Settings

# The most bytes that a body may have, and what the caller is told of where that limit comes from.
BodyLimit = tuple[int, str]


def small_limit(settings: Settings) -> BodyLimit:
    return 64 * 1024, "it takes only a few fields"


def options_limit(settings: Settings) -> BodyLimit:
    """Room for a request that lists every column of the widest table."""
    return 8 * MIB, "rows belong in POST /datasets"


def json_limit(settings: Settings) -> BodyLimit:
    return settings.max_json_bytes, "BETAHAT_MAX_JSON_BYTES"


def upload_limit(settings: Settings) -> BodyLimit:
    return settings.max_upload_bytes, "BETAHAT_MAX_UPLOAD_BYTES"


def bundle_limit(settings: Settings) -> BodyLimit:
    return min(upload_limit(settings), (settings.max_document_bytes, "BETAHAT_MAX_DOCUMENT_BYTES"))


def predict_file_limit(settings: Settings) -> BodyLimit:
    return settings.max_predict_bytes, "BETAHAT_MAX_PREDICT_BYTES"


class LimitedBody:
    """Its `receive` stands in for ASGI's."""

    def __init__(self, receive: Receive, headers: dict[bytes, bytes], limit: BodyLimit) -> None:
        self._receive = receive
        self._limit, self._source = limit
        self.received = 0
        self.declared = int(headers.get(b"content-length", 0))
        if self.declared > self._limit:
            raise self._refusal()

    def _refusal(self) -> TooLarge:
        detail = f"The body is past this route's limit of {self._limit:,} bytes ({self._source})."
        return TooLarge("body_too_large", detail)

    async def receive(self) -> Message:
        return self._counted(await self._receive())

    async def read(self) -> bytes:
        parts, more = [], True
        while more:
            part, more = _part_of(self._counted(await self._receive()))
            parts.append(part)
        return b"".join(parts)

    async def read_declared(self) -> pa.Buffer:
        """A body of declared length, copied as it arrives into Arrow's memory, which is reused."""
        buffer, more = pa.allocate_buffer(self.declared), True
        with pa.FixedSizeBufferWriter(buffer) as writer:
            while more:
                part, more = _part_of(await self.receive())
                writer.write(part)
        return buffer

    def _counted(self, message: Message) -> Message:
        self.received += len(message.get("body", b""))
        if self.received > self._limit:
            raise self._refusal()
        return message


def _part_of(message: Message) -> tuple[bytes, bool]:
    """A message's part of the body, and whether more follows."""
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message["body"], message.get("more_body", False)
