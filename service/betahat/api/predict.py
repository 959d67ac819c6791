"""/predict: one lean ASGI handler that the edge calls directly, and the route that describes it."""

import asyncio
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import pyarrow as pa
from fastapi import APIRouter, Body
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from betahat.api.examples import PREDICT
from betahat.api.problems import problems
from betahat.api.services import Services
from betahat.api.uploads import received
from betahat.api.validation import invalid_fields
from betahat.errors import Invalid, Notice, TooLarge
from betahat.features.options import Label
from betahat.metrics.schema import Figure
from betahat.models.description import Described
from betahat.models.records import read_matrix
from betahat.settings import MIB
from betahat.tables.schema import ReadOptions
from betahat.tables.write import arrow_chunks, csv_chunks
from betahat.workflows import answers
from betahat.workflows.predict import (
    Prediction,
    PredictOptions,
    PredictRequest,
    predict_file,
    predict_json,
    predict_matrix,
    predict_values,
)

router = APIRouter(tags=["Prediction"])

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
# Up to here a linear model answers within a millisecond or two, so it stays on the event loop.
MOST_INLINE_BYTES = 2 * MIB
# A file up to this size is read from memory.
MOST_BUFFERED_BYTES = 64 * MIB
# Below this many values, Python adds faster than NumPy can be called.
MOST_VALUES_IN_PYTHON = 600

_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode = msgspec.json.Decoder().decode


class FileOptions(PredictOptions, ReadOptions):
    """The query of a request whose body is a file."""


class Predictions(Described):
    model: str
    predictions: list[Label | None]
    """Numbers, or labels. Null for a skipped row."""
    classes: list[Label] | None = None
    probabilities: list[list[float] | None] | None = None
    """For each row, in the order of `classes`."""
    scores: list[Figure] | None = None
    """In place of probabilities, for least squares on two classes."""
    threshold: float | None = None
    lower: list[Figure] | None = None
    upper: list[Figure] | None = None
    baseline: float | list[Figure] | None = None
    """With more than two classes there is one a row, and it and the contributions are the predicted class's."""
    contributions: list[dict[str, Figure] | None] | None = None
    kept: dict[str, list[Label | None]] | None = None
    warnings: list[Notice]


async def predict(services: Services, scope: Scope, receive: Receive, send: Send) -> None:
    headers = dict(scope["headers"])
    media_type = _preferred(headers.get(b"accept", b""))
    if scope["query_string"]:
        prediction = await _from_file(services, scope, receive, headers)
    else:
        message = await receive()
        body = message.get("body", b"")
        if message.get("more_body", True) or len(body) > services.settings.max_json_bytes:
            limit = _Limit(services.settings.max_json_bytes, "BETAHAT_MAX_JSON_BYTES", headers, receive)
            body = await limit.body(message)
        answer = (
            await _from_json(services, scope, body, media_type == JSON)
            if len(body) <= MOST_INLINE_BYTES
            else None
        )
        if isinstance(answer, bytes):
            length = (b"content-length", b"%d" % len(answer))
            await send({"type": "http.response.start", "status": 200, "headers": [_JSON_TYPE, length]})
            await send({"type": "http.response.body", "body": answer})
            return
        prediction = answer or await asyncio.to_thread(_from_any_json, services, body)
    scope["betahat.predicted"] = prediction.scorer.id, prediction.rows
    if media_type == JSON and answers.is_small(prediction) and prediction.rows < 10_000:
        response = _respond(prediction, media_type)
    else:
        response = await asyncio.to_thread(_respond, prediction, media_type)
    await response(scope, receive, send)


_JSON_TYPE = (b"content-type", JSON.encode())


@lru_cache(maxsize=64)
def _preferred(accept: bytes) -> str:
    """The answer's media type: of ours, the one that `Accept` ranks highest, else JSON."""
    ranked = []
    for entry in accept.decode("latin-1").lower().split(","):
        name, _, quality = entry.replace(" ", "").partition(";q=")
        if (name := name.partition(";")[0]) in (JSON, CSV, ARROW) and (quality or "1").strip("0."):
            ranked.append((quality or "1.0", name))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else JSON


class _Limit:
    """Refuses a body past a limit: at once if its length is declared, else as it arrives."""

    def __init__(self, limit: int, setting: str, headers: dict[bytes, bytes], receive: Receive) -> None:
        self.limit, self.setting, self._receive = limit, setting, receive
        self.declared, self.received = int(headers.get(b"content-length", 0)), 0
        self._check(self.declared)

    def _check(self, size: int) -> None:
        if size > self.limit:
            raise TooLarge(
                "body_too_large", f"The body is past the limit of {self.limit:,} bytes ({self.setting})."
            )

    def _counted(self, message: Any) -> Any:
        self.received += len(message.get("body", b""))
        self._check(self.received)
        return message

    async def receive(self) -> Any:
        return self._counted(await self._receive())

    async def body(self, first: Any) -> bytes:
        message, parts = self._counted(first), []
        while message["type"] != "http.disconnect":
            parts.append(message["body"])
            if not message.get("more_body"):
                return b"".join(parts)
            message = await self.receive()
        raise ClientDisconnect


def _validated(schema: type[BaseModel], fields: Any) -> Any:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise invalid_fields(error, schema, fields) from None


async def _from_json(
    services: Services, scope: Scope, body: bytes, as_json: bool
) -> bytes | Prediction | None:
    """The quick ways, for well-typed rows and a linear model. None leaves the request to the general one."""
    if b'"columns"' in body and (found := read_matrix(body)):
        request = _validated(PredictRequest, {**found[0], "rows": [[]]})
        scorer = services.models.at_hand(request.model) or await asyncio.to_thread(
            services.models.get, request.model
        )
        return predict_matrix(scorer, request, found[1]) if scorer.linear else None
    try:
        fields: dict[str, Any] = _split_fields(body)
        rows, ref = fields.pop("rows"), _decode(fields["model"])
        plain = len(fields) == 1 and type(ref) is str
        if not plain:
            options = PredictOptions.model_validate({key: _decode(value) for key, value in fields.items()})
    except (msgspec.MsgspecError, KeyError, ValueError, RecursionError):
        return None
    scorer = services.models.at_hand(ref) or await asyncio.to_thread(services.models.get, ref)
    if not (scorer.linear and (reader := scorer.records) and (records := reader.read(rows))):
        return None
    few = plain and as_json and len(records) * len(records[0]) <= MOST_VALUES_IN_PYTHON
    if few and (sums := reader.sums(records)):
        scope["betahat.predicted"] = scorer.id, len(sums)
        return answers.few_rows_json(scorer, sums)
    options = PredictOptions.model_construct(model=ref) if plain else options
    values = None if options.keep or options.interval else reader.values(records)
    return None if values is None else predict_values(scorer, options, values)


def _from_any_json(services: Services, body: bytes) -> Prediction:
    if len(body) > MOST_INLINE_BYTES and (found := read_matrix(body)):
        request = _validated(PredictRequest, {**found[0], "rows": [[]]})
        if prediction := predict_matrix(services.models.get(request.model), request, found[1]):
            return prediction
    try:
        fields = _decode(body.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        detail = f"The body is not valid JSON ({error}). JSON has no NaN or Infinity: send null for a gap."
        raise Invalid("invalid_json", f"{detail} To send a file, put `model` in the query.") from None
    rows = fields.get("rows") if isinstance(fields, dict) else None
    if rows and isinstance(rows, list):
        # Pydantic would copy every row; they are checked as they are read.
        request = _validated(PredictRequest, {**fields, "rows": [[]]}).model_copy(update={"rows": rows})
    else:
        request = _validated(PredictRequest, fields)
    return predict_json(services.store, services.settings, services.models.get(request.model), request)


async def _from_file(
    services: Services, scope: Scope, receive: Receive, headers: dict[bytes, bytes]
) -> Prediction:
    query, settings = QueryParams(scope["query_string"]), services.settings
    fields = {key: query.getlist(key) if key in ("keep", "missing", "kind") else query[key] for key in query}
    options = _validated(FileOptions, fields)
    limit = _Limit(settings.max_predict_bytes, "BETAHAT_MAX_PREDICT_BYTES", headers, receive)

    def score(source: Any) -> Prediction:
        return predict_file(settings, services.models.get(options.model), options, source, options)

    if (
        0 < limit.declared <= MOST_BUFFERED_BYTES
        and b"multipart" not in headers.get(b"content-type", b"").lower()
    ):
        return await asyncio.to_thread(score, pa.py_buffer(await limit.body(await receive())))
    async with received(Request(scope, limit.receive), services.store.home) as path:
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


def _query_parameters() -> list[dict[str, Any]]:
    properties = FileOptions.model_json_schema()["properties"]
    properties["model"]["description"] = "Only for a file body, whose options also go in the query."
    return [
        {
            "name": name,
            "in": "query",
            "description": schema.pop("description", ""),
            # Swagger UI would send a default, and any query makes the body a file.
            "schema": {key: value for key, value in schema.items() if key != "default"},
        }
        for name, schema in properties.items()
        if name != "kind"
    ]


_BINARY = {"schema": {"type": "string", "format": "binary"}}
_TABLES = {CSV: {"schema": {"type": "string"}}, ARROW: _BINARY}


@router.post(
    "/predict",
    name="predict",
    summary="Predict",
    response_model=Predictions,
    responses={200: {"content": _TABLES}, **problems(404, 413)},
    openapi_extra={
        "parameters": _query_parameters(),
        "requestBody": {"content": {"application/octet-stream": _BINARY}},
    },
)
async def described(request: Annotated[PredictRequest, Body(openapi_examples=PREDICT)]) -> None:
    """Send JSON with no query, or any file that /datasets reads with `?model=...` and the options in the query.

    `Accept` picks JSON, CSV or Arrow. CSV and Arrow answers carry the model's id and the warnings' codes in the
    headers `Betahat-Model` and `Betahat-Warnings`.
    """
    raise AssertionError("The edge sends POST /predict to `predict`; this route only describes it.")
