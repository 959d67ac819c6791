"""POST /evaluate as plain ASGI, because its body is JSON or a file, and each has a limit of its own."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, Json, ValidationError, WithJsonSchema
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from betahat import json_text
from betahat.api.heavy import HeavyWork
from betahat.api.middleware.limits import LimitedBody, predict_file_limit
from betahat.api.negotiation import is_json
from betahat.api.parameters import StoredJson
from betahat.api.routes.predict_handler import query_of, read_json_body
from betahat.api.services import Services
from betahat.api.uploads import received, with_declared_charset
from betahat.api.validation import invalid_fields
from betahat.errors import Invalid, TooLarge
from betahat.fail_fast import fail_fast
from betahat.metrics.plain import to_json
from betahat.models.fitted import On
from betahat.options import ColumnName, Costs
from betahat.serving.decoding import with_plain_rows
from betahat.serving.predict import ModelReference
from betahat.tables.schema import ReadOptions
from betahat.workflows.evaluate import MOST_RIVALS, EvaluateRequest, Evaluator
from betahat.workflows.evaluated_rows import GivenFile

JsonRequest = Annotated[EvaluateRequest, BeforeValidator(with_plain_rows)]
_validate = fail_fast(JsonRequest)


class EvaluateQuery(ReadOptions):
    """Beside a file, the whole request. Beside a JSON request, options that take the place of its own."""

    model: ModelReference | None = Field(None, description="Needed if the body is a file of rows.")
    on: On | None = Field(None, description="Beside a JSON request: the model's own rows to judge it on.")
    dataset: str | None = Field(None, description="Beside a JSON request: another dataset that has the target.")
    compare: list[ModelReference] = Field([], max_length=MOST_RIVALS, description="Another model. Repeatable.")
    by: ColumnName | None = Field(None, description="A column to group the rows by.")
    threshold: float | None = Field(None, description="The positive class is predicted at or above it.")
    costs: Annotated[Json[Costs], WithJsonSchema({"type": "string"})] | None = Field(
        None, description='As JSON: `{"fn": 5, "fp": 1}`.'
    )
    max_points: int | None = Field(None, description="Curves are thinned to this many points.")

    def request_fields(self) -> dict[str, Any]:
        fields = {name: value for name, value in self if name not in ReadOptions.model_fields}
        fields["compare"] = self.compare[0] if len(self.compare) == 1 else self.compare or None
        return {name: value for name, value in fields.items() if value is not None}


async def evaluate(services: Services, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
    query = _query(scope)
    if query.model is None:
        answer = await _of_json(services, query, headers, receive)
    else:
        answer = await _of_upload(services, query, scope, headers, receive)
    await StoredJson(answer)(scope, receive, send)


def _query(scope: Scope) -> EvaluateQuery:
    fields = query_of(scope) | {"compare": QueryParams(scope["query_string"]).getlist("compare")}
    try:
        return EvaluateQuery.model_validate(fields)
    except ValidationError as error:
        raise invalid_fields(error, EvaluateQuery, fields) from None


def _request(fields: Any) -> EvaluateRequest:
    try:
        return _validate(fields)
    except ValidationError as error:
        raise invalid_fields(error, EvaluateRequest, fields) from None


def _says_json(headers: dict[bytes, bytes]) -> bool:
    return is_json(headers.get(b"content-type", b"").decode("latin-1"))


def _answer_json(services: Services, query: EvaluateQuery, text: bytes) -> bytes:
    if reading := sorted(query.model_fields_set & ReadOptions.model_fields.keys()):
        detail = f"`{reading[0]}` says how to read a file. Leave it out, or send a file with `model` in the query."
        raise Invalid("invalid_request", detail, f"/{reading[0]}")
    fields = json_text.decode(text)
    request = _request(fields | query.request_fields() if isinstance(fields, dict) else fields)
    return to_json(Evaluator(services.models).evaluate(request))


async def _of_json(services: Services, query: EvaluateQuery, headers: dict[bytes, bytes], receive: Receive) -> bytes:
    if query.request_fields() and not _says_json(headers):
        detail = "Beside a file, the query needs `model`. A JSON request needs `Content-Type: application/json`."
        raise Invalid("invalid_request", detail, "/model")
    body = await read_json_body(services, headers, receive)
    if not _says_json(headers):
        remedy = "To send a file, put `model` in the query."
        raise Invalid("invalid_json", f"Send the body as JSON, with `Content-Type: application/json`. {remedy}")

    def work() -> bytes:
        return _answer_json(services, query, json_text.plain_text(body, services.settings.max_json_bytes))

    return await HeavyWork(services.heavy, receive).run(work)


async def _of_upload(
    services: Services, query: EvaluateQuery, scope: Scope, headers: dict[bytes, bytes], receive: Receive
) -> bytes:
    """With `model` in the query the body is a file, unless it turns out to be a JSON request."""
    request = _request(query.request_fields())
    upload = Request(scope, LimitedBody(receive, headers, predict_file_limit(services.settings)).receive)
    async with received(upload, services.store.home) as path:

        def work() -> bytes:
            if _says_json(headers) and (text := _request_in(path, services.settings.max_json_bytes)):
                return _answer_json(services, query, text)
            if query.on or query.dataset is not None:
                raise Invalid("invalid_request", "The file has the rows, so leave out `on` and `dataset`.")
            file = GivenFile(path, with_declared_charset(query, upload, path))
            return to_json(Evaluator(services.models, file).evaluate(request))

        return await HeavyWork(services.heavy, receive).run(work)


def _request_in(path: Path, limit: int) -> bytes | None:
    """The file's text if it is a request, and None if it may be a table."""
    if path.stat().st_size > limit:
        return None
    try:
        text = json_text.plain_text(path.read_bytes(), limit)
        fields = json_text.split_fields(text)
    except (*json_text.DECODING_ERRORS, Invalid, TooLarge):
        return None
    # A table may have a column called `model`, but not one that is a single string.
    names_a_model = bytes(fields.get("model", b"")).startswith(b'"')
    return text if names_a_model or fields.keys() <= EvaluateRequest.model_fields.keys() else None
