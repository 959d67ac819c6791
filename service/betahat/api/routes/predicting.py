"""POST /predict, as a plain ASGI handler that the edge calls ahead of FastAPI's routing."""

import asyncio
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from betahat.api.middleware.limits import LimitedBody
from betahat.api.problems import Forbidden
from betahat.api.services import Services
from betahat.api.uploads import received
from betahat.api.validation import invalid_fields
from betahat.errors import Invalid
from betahat.serving import answers, fast_json
from betahat.serving.predict import Prediction, PredictOptions, PredictRequest, predict_file, predict_json
from betahat.settings import MIB
from betahat.tables.schema import ReadOptions
from betahat.tables.write import arrow_chunks, csv_chunks

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
# Up to these sizes a linear model answers within a few milliseconds, so it stays on the event loop.
MOST_INLINE_BYTES = 2 * MIB
MOST_INLINE_ROWS = 10_000
# A file up to this size is read from memory.
MOST_BUFFERED_BYTES = 64 * MIB

_JSON_TYPE = (b"content-type", JSON.encode())


class FileOptions(PredictOptions, ReadOptions):
    """The query of a request whose body is a file."""


async def predict(services: Services, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
    settings, models = services.settings, services.models
    media_type = _preferred(headers.get(b"accept", b""))
    result: fast_json.Answered | Prediction | None = None
    if scope["query_string"]:
        result = await _from_file(services, scope, receive, headers)
    else:
        body = await LimitedBody(receive, headers, settings.max_json_bytes, "BETAHAT_MAX_JSON_BYTES").read()
        small = len(body) <= MOST_INLINE_BYTES
        if request := fast_json.parse(body) if small else await asyncio.to_thread(fast_json.parse, body):
            scorer = models.at_hand(request.model) or await models.fetch(request.model)
            if small and scorer.is_light:
                result = request.predict(scorer, media_type == JSON)
            else:
                result = await asyncio.to_thread(request.predict, scorer, media_type == JSON)
        result = result or await asyncio.to_thread(_from_any_json, services, scope, body)
    if isinstance(result, fast_json.Answered):
        scope["betahat.predicted"] = scorer.id, result.rows
        length = (b"content-length", b"%d" % len(result.json))
        await send({"type": "http.response.start", "status": 200, "headers": [_JSON_TYPE, length]})
        await send({"type": "http.response.body", "body": result.json})
        return
    scope["betahat.predicted"] = result.scorer.id, result.rows
    if media_type == JSON and result.rows <= MOST_INLINE_ROWS and not result.options.explain:
        response = _respond(result, media_type)
    else:
        response = await asyncio.to_thread(_respond, result, media_type)
    await response(scope, receive, send)


@lru_cache(maxsize=64)
def _preferred(accept: bytes) -> str:
    """The answer's media type: of ours, the one that `Accept` ranks highest, else JSON."""
    ranked = []
    for entry in accept.decode("latin-1").lower().split(","):
        name, _, quality = entry.replace(" ", "").partition(";q=")
        if (name := name.partition(";")[0]) in (JSON, CSV, ARROW) and (quality or "1").strip("0."):
            ranked.append((quality or "1.0", name))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else JSON


def _validated(schema: type[BaseModel], fields: Any) -> Any:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise invalid_fields(error, schema, fields) from None


def _from_any_json(services: Services, scope: Scope, body: bytes) -> Prediction:
    try:
        fields = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        detail = f"The body is not valid JSON ({error}). JSON has no NaN or Infinity: send null for a gap."
        raise Invalid("invalid_json", f"{detail} To send a file, put `model` in the query.") from None
    rows = fields.get("rows") if isinstance(fields, dict) else None
    if rows and isinstance(rows, list):
        # Pydantic would copy every row; they are checked as they are read.
        request = _validated(PredictRequest, {**fields, "rows": [[]]}).model_copy(update={"rows": rows})
    else:
        request = _validated(PredictRequest, fields)
    if request.dataset is not None and scope.get("betahat.predict_only"):
        raise Forbidden("key_out_of_scope", "This key cannot read stored datasets. Send the rows instead.")
    return predict_json(services.store, services.settings, services.models.get(request.model), request)


async def _from_file(services: Services, scope: Scope, receive: Receive, headers: dict[bytes, bytes]) -> Prediction:
    query, settings = QueryParams(scope["query_string"]), services.settings
    fields = {key: query.getlist(key) if key in ("keep", "missing", "kind") else query[key] for key in query}
    options = _validated(FileOptions, fields)
    body = LimitedBody(receive, headers, settings.max_predict_bytes, "BETAHAT_MAX_PREDICT_BYTES")

    def score(source: Any) -> Prediction:
        return predict_file(settings, services.models.get(options.model), options, source, options)

    if 0 < body.declared <= MOST_BUFFERED_BYTES and b"multipart" not in headers.get(b"content-type", b"").lower():
        return await asyncio.to_thread(score, await body.read_declared())
    async with received(Request(scope, body.receive), services.store.home) as path:
        return await asyncio.to_thread(score, path)


def _respond(prediction: Prediction, media_type: str) -> Response:
    chunks: Iterator[bytes]
    headers = {}
    if media_type == JSON:
        chunks = answers.json_chunks(prediction)
    else:
        table = answers.as_table(prediction)
        batches = table.to_batches(answers.SLICE_VALUES)
        chunks = (csv_chunks if media_type == CSV else arrow_chunks)(batches, table.schema)
        codes = ",".join(dict.fromkeys(warning.code for warning in prediction.warnings))
        headers = {"Betahat-Model": prediction.scorer.id, "Betahat-Warnings": codes}
    if answers.is_small(prediction):
        return Response(b"".join(chunks), headers=headers, media_type=media_type)
    return StreamingResponse(chunks, headers=headers, media_type=media_type)
