"""POST /evaluate as plain ASGI, because its body is JSON or a file, and each has a limit of its own."""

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
from betahat.errors import Invalid
from betahat.fail_fast import fail_fast
from betahat.metrics.plain import to_json
from betahat.options import ColumnName, Costs
from betahat.serving.decoding import with_plain_rows
from betahat.serving.predict import ModelReference
from betahat.tables.schema import ReadOptions
from betahat.workflows.evaluate import MOST_RIVALS, EvaluateRequest, Evaluator
from betahat.workflows.evaluated_rows import GivenFile

JsonRequest = Annotated[EvaluateRequest, BeforeValidator(with_plain_rows)]
_validate = fail_fast(JsonRequest)


class FileQuery(ReadOptions):
    """The query of a request whose body is a file."""

    model: ModelReference | None = Field(None, description="With this, the body is a file of rows.")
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
    answer = await (_of_file if scope["query_string"] else _of_json)(services, scope, headers, receive)
    await StoredJson(answer)(scope, receive, send)


def _request(fields: Any) -> EvaluateRequest:
    try:
        return _validate(fields)
    except ValidationError as error:
        raise invalid_fields(error, EvaluateRequest, fields) from None


async def _of_json(services: Services, scope: Scope, headers: dict[bytes, bytes], receive: Receive) -> bytes:
    body = await read_json_body(services, headers, receive)
    if not is_json(headers.get(b"content-type", b"").decode("latin-1")):
        remedy = "To send a file, put `model` in the query."
        raise Invalid("invalid_json", f"Send the body as JSON, with `Content-Type: application/json`. {remedy}")

    def work() -> bytes:
        request = _request(json_text.decode(json_text.plain_text(body, services.settings.max_json_bytes)))
        return to_json(Evaluator(services.models).evaluate(request))

    return await HeavyWork(services.heavy, receive).run(work)


def _file_query(scope: Scope) -> FileQuery:
    fields = query_of(scope) | {"compare": QueryParams(scope["query_string"]).getlist("compare")}
    try:
        query = FileQuery.model_validate(fields)
    except ValidationError as error:
        raise invalid_fields(error, FileQuery, fields) from None
    if query.model is None:
        detail = "Beside a file, the query needs `model`. Beside a JSON request, options go in the body."
        raise Invalid("invalid_request", detail, "/model")
    return query


async def _of_file(services: Services, scope: Scope, headers: dict[bytes, bytes], receive: Receive) -> bytes:
    query = _file_query(scope)
    request = _request(query.request_fields())
    upload = Request(scope, LimitedBody(receive, headers, predict_file_limit(services.settings)).receive)
    async with received(upload, services.store.home) as path:

        def work() -> bytes:
            file = GivenFile(path, with_declared_charset(query, upload, path))
            return to_json(Evaluator(services.models, file).evaluate(request))

        return await HeavyWork(services.heavy, receive).run(work)
