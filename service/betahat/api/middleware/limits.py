"""Request bodies, refused past a limit: at once if their length is declared, else as they arrive."""

import pyarrow as pa
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from betahat.errors import TooLarge


class LimitedBody:
    """Its `receive` stands in for ASGI's. `source` tells the caller what sets the limit."""

    def __init__(self, receive: Receive, headers: dict[bytes, bytes], limit: int, source: str) -> None:
        self._receive, self._limit, self._source = receive, limit, source
        self._received = 0
        self.declared = int(headers.get(b"content-length", 0))
        self._check(self.declared)

    def _check(self, size: int) -> None:
        if size > self._limit:
            detail = f"The body is past this route's limit of {self._limit:,} bytes ({self._source})."
            raise TooLarge("body_too_large", detail)

    async def receive(self) -> Message:
        message = await self._receive()
        self._received += len(message.get("body", b""))
        self._check(self._received)
        return message

    async def _part(self) -> tuple[bytes, bool]:
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return message["body"], message.get("more_body", False)

    async def read(self) -> bytes:
        parts, more = [], True
        while more:
            part, more = await self._part()
            parts.append(part)
        return b"".join(parts)

    async def read_declared(self) -> pa.Buffer:
        """A body of declared length, copied as it arrives into Arrow's memory, which is reused."""
        buffer, more = pa.allocate_buffer(self.declared), True
        with pa.FixedSizeBufferWriter(buffer) as writer:
            while more:
                part, more = await self._part()
                writer.write(part)
        return buffer
