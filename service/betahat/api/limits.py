"""Request bodies, refused past a limit: at once if their length is declared, else as they arrive."""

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

    async def read(self) -> bytes:
        parts = []
        while (message := await self.receive())["type"] != "http.disconnect":
            parts.append(message["body"])
            if not message.get("more_body"):
                return b"".join(parts)
        raise ClientDisconnect
