"""POST /predict as plain ASGI: it finds the rows and the options in a request, calls `serve`, and sends the answer.

The handlers of other protocols share its ways to read a body and to send an answer.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from betahat import json_text
from betahat.api.heavy import HeavyWork
from betahat.api.json_bodies import check_content_encoding
from betahat.api.middleware.guard import PREDICT_ONLY
from betahat.api.middleware.limits import LimitedBody, json_limit, predict_file_limit
from betahat.api.negotiation import ARROW, CSV, JSON, is_json, named, preferred
from betahat.api.problems import Forbidden
from betahat.api.services import Services
from betahat.api.uploads import received, with_declared_charset
from betahat.api.validation import invalid_fields
from betahat.errors import Invalid
from betahat.serving.answers import AS_ARROW, AS_CSV, AS_JSON, Encoder
from betahat.serving.decoding import decode_request, is_request
from betahat.serving.predict import PredictOptions, PredictRequest
from betahat.serving.serve import Answer, serve
from betahat.serving.sources import DatasetSource, FileSource, Source
from betahat.settings import MIB
from betahat.tables.schema import ReadOptions

ENCODERS: dict[str, Encoder] = {JSON: AS_JSON, CSV: AS_CSV, ARROW: AS_ARROW}
# Swagger UI shows CSV, but would take Arrow for text, and spoil it, unless it is an attachment.
FILE_NAMES = {CSV: named("predictions.csv", "inline"), ARROW: named("predictions.arrows")}
# A file up to this size is read from memory.
MOST_BUFFERED_BYTES = 64 * MIB

_REPEATABLE = ("keep", "missing", "kind")
_JSON_TYPE = (b"content-type", JSON.encode())


class FileOptions(PredictOptions, ReadOptions):
    """The query of a request whose body is a file."""


async def predict(services: Services, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
    settings = services.settings
    media_type = _media_type(headers.get(b"accept", b""))
    encoder, heavy = ENCODERS[media_type], HeavyWork(services.heavy, receive)
    query = query_of(scope) if scope["query_string"] else {}
    if "model" in query and not _may_be_request(query, headers, settings.max_json_bytes):
        answer = await serve_file(services, Request(scope, receive), query, encoder, heavy)
    else:
        body = await read_json_body(services, headers, receive)
        decode = partial(_decode_json, scope, body, query, settings.max_json_bytes)
        answer = await serve(services.models, decode, json_text.is_small(body), encoder, heavy.run)
    described = None if media_type == JSON else _table_headers(answer, media_type)
    await send_answer(services, answer, media_type, heavy, scope, receive, send, described)


def read_json_body(services: Services, headers: dict[bytes, bytes], receive: Receive) -> Awaitable[bytes]:
    if b"content-encoding" in headers:
        check_content_encoding(headers[b"content-encoding"].decode("latin-1"))
    return LimitedBody(receive, headers, json_limit(services.settings)).read()


async def send_answer(
    services: Services,
    answer: Answer,
    media_type: str,
    heavy: HeavyWork,
    scope: Scope,
    receive: Receive,
    send: Send,
    headers: dict[str, str] | None = None,
) -> None:
    """Count the answer's rows and send it, for any protocol."""
    services.meter.count_predictions(answer.model, answer.rows)
    if not isinstance(answer.content, bytes):
        await heavy.stream(answer.content, media_type, headers)(scope, receive, send)
    elif headers or media_type != JSON:
        await Response(answer.content, headers=headers, media_type=media_type)(scope, receive, send)
    else:
        # Starlette's `Response` would add a tenth to a one-row prediction.
        length = (b"content-length", b"%d" % len(answer.content))
        await send({"type": "http.response.start", "status": 200, "headers": [_JSON_TYPE, length]})
        await send({"type": "http.response.body", "body": answer.content})


@lru_cache(maxsize=64)
def _media_type(accept: bytes) -> str:
    return preferred(accept.decode("latin-1"), tuple(ENCODERS))


def query_of(scope: Scope) -> dict[str, Any]:
    query = QueryParams(scope["query_string"])
    return {name: query.getlist(name) if name in _REPEATABLE else query[name] for name in query}


def _may_be_request(query: dict[str, Any], headers: dict[bytes, bytes], limit: int) -> bool:
    """Whether a body that comes with `?model=` could be a JSON request, and not only a file."""
    return (
        is_json(headers.get(b"content-type", b"").decode("latin-1"))
        and int(headers.get(b"content-length", 0)) <= limit
        and query.keys().isdisjoint(ReadOptions.model_fields)
    )


def _decode_json(scope: Scope, body: bytes, query: dict[str, Any], limit: int) -> Source:
    text = json_text.plain_text(body, limit)
    if "model" in query and not is_request(text):
        return _file_source(Request(scope), _validated(FileOptions, query), pa.py_buffer(body))
    if query:
        _validated(PredictOptions, {"model": "", **query})
    try:
        source = decode_request(text, query)
    except ValidationError as error:
        raise invalid_fields(error, PredictRequest) from None
    except Invalid as error:
        raise Invalid(error.code, f"{error.detail} To send a file, put `model` in the query.") from None
    if PREDICT_ONLY in scope and isinstance(source, DatasetSource):
        raise Forbidden("key_out_of_scope", "This key cannot read stored datasets. Send the rows instead.")
    return source


async def serve_file(
    services: Services, request: Request, query: dict[str, Any], encoder: Encoder, heavy: HeavyWork
) -> Answer:
    options = _validated(FileOptions, query)
    body = LimitedBody(request.receive, dict(request.headers.raw), predict_file_limit(services.settings))

    async def serve_from(file: Path | pa.Buffer, size: int) -> Answer:
        decode: Callable[[], Source] = partial(_file_source, request, options, file)
        return await serve(services.models, decode, size <= json_text.MOST_SMALL_BYTES, encoder, heavy.run)

    if 0 < body.declared <= MOST_BUFFERED_BYTES and "multipart" not in request.headers.get("content-type", "").lower():
        return await serve_from(await body.read_declared(), body.declared)
    async with received(Request(request.scope, body.receive), services.store.home) as path:
        return await serve_from(path, body.received)


def _file_source(request: Request, options: FileOptions, file: Path | pa.Buffer) -> FileSource:
    return FileSource(options, file, with_declared_charset(options, request, file))


def _validated(schema: type[BaseModel], query: dict[str, Any]) -> Any:
    try:
        return schema.model_validate(query)
    except ValidationError as error:
        raise invalid_fields(error, schema, query) from None


def _table_headers(answer: Answer, media_type: str) -> dict[str, str]:
    """What JSON says in its body, and a table cannot."""
    model, codes = answer.model, ",".join(dict.fromkeys(warning.code for warning in answer.warnings))
    headers = FILE_NAMES[media_type] | {"Betahat-Model": model.id, "Betahat-Warnings": codes}
    if model.name is not None:
        headers |= {"Betahat-Name": quote(model.name, safe=""), "Betahat-Version": str(model.version)}
    return headers
