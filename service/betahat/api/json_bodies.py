"""JSON bodies of FastAPI's routes. Left to itself, it decodes and validates a body of any size on the event loop."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from betahat import json_text
from betahat.api.heavy import HeavyWork
from betahat.api.middleware.rules import rules_of
from betahat.api.negotiation import is_json
from betahat.api.validation import invalid_fields
from betahat.errors import Invalid, quote
from betahat.fail_fast import fail_fast


def check_content_encoding(encoding: str) -> None:
    """Refuse a compression that we cannot undo. gzip is known by its first bytes, declared or not."""
    if encoding.strip().lower() not in ("", "identity", "gzip", "x-gzip"):
        detail = f"The body's Content-Encoding is {quote(encoding)}. Send JSON as it is, or gzipped."
        raise Invalid("invalid_json", detail)


class JsonRoute(APIRoute):
    """A route whose body may be gzipped, is heavy work if it is large, and costs no more if it is invalid."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle
        field = self.body_field.field_info
        validate = fail_fast(Annotated[field.annotation, field])

        def parse(body: bytes, limit: int) -> Any:
            fields = json_text.decode(json_text.plain_text(body, limit))
            try:
                return validate(fields)
            except ValidationError as error:
                raise invalid_fields(error, field.annotation, fields) from None

        async def handle_parsed(request: Request) -> Response:
            body, services = await request.body(), request.app.state.services
            if not is_json(request.headers.get("content-type", "")):
                raise Invalid("invalid_json", "Send the body as JSON, with `Content-Type: application/json`.")
            check_content_encoding(request.headers.get("content-encoding", ""))
            limit, _ = rules_of(self.endpoint).body_limit(services.settings)
            if json_text.is_small(body):
                parsed = parse(body, limit)
            else:
                parsed = await HeavyWork(services.heavy, request.receive).run(lambda: parse(body, limit))
            return await handle(_ParsedRequest(request, body, parsed))

        return handle_parsed


class _ParsedRequest(Request):
    """Gives FastAPI a model in place of decoded JSON. Pydantic does not look into a model a second time."""

    def __init__(self, request: Request, body: bytes, parsed: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._received, self._parsed = body, parsed

    async def body(self) -> bytes:
        return self._received

    async def json(self) -> Any:
        return self._parsed
