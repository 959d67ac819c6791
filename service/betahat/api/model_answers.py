"""A model's description as an answer: the stored JSON, or a summary in plain text."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from fastapi import Depends, Request
from starlette.responses import PlainTextResponse, Response

from betahat.api.negotiation import JSON, TEXT, preferred
from betahat.api.parameters import StoredJson
from betahat.api.text_summary import summary_of

AS_TEXT = {"content": {TEXT: {"schema": {"type": "string"}}}}


async def _wants_text(request: Request) -> bool:
    # Some clients list text/plain before JSON by default, and expect JSON.
    return preferred(request.headers.get("accept", ""), (JSON, TEXT), earlier_wins=False) == TEXT


WantsText = Annotated[bool, Depends(_wants_text)]


def model_answer(
    document: bytes, as_text: bool, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    if not as_text:
        return StoredJson(document, status, headers)
    summary = summary_of(msgspec.json.decode(document))
    return PlainTextResponse(summary, status, {"X-Content-Type-Options": "nosniff", **(headers or {})})
