"""MLflow's scoring protocol. `/models/{ref}` stands where the address of an MLflow scoring server would."""

from functools import partial

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from betahat import json_text
from betahat.api.heavy import HeavyWork
from betahat.api.middleware.rules import RouteRules
from betahat.api.model_answers import AS_TEXT
from betahat.api.negotiation import CSV, JSON, is_json
from betahat.api.parameters import ModelRef
from betahat.api.protocol_errors import MlflowError, errors_as
from betahat.api.routes.predict import Predictions
from betahat.api.routes.predict_handler import query_of, read_json_body, send_answer, serve_file
from betahat.api.services import Services, ServicesDep
from betahat.api.validation import invalid_fields
from betahat.errors import Invalid
from betahat.serving.answers import AS_JSON
from betahat.serving.invocations import decode_invocation
from betahat.serving.predict import PredictOptions
from betahat.serving.serve import serve
from betahat.serving.sources import Source

router = APIRouter(prefix="/models/{ref}", tags=["Other protocols"], responses=errors_as(MlflowError))

_ROWS = {"type": "array", "items": {}}
_ROWS_OR_COLUMNS = {"anyOf": [_ROWS, {"type": "object"}]}
_INVOCATION = {
    "title": "Invocation",
    "type": "object",
    "description": "One of the four forms, and any `params`.",
    "properties": {
        "dataframe_split": {"type": "object", "properties": {"columns": _ROWS, "data": _ROWS}, "required": ["data"]},
        "dataframe_records": {"type": "array", "items": {"type": "object"}},
        "instances": _ROWS_OR_COLUMNS,
        "inputs": _ROWS_OR_COLUMNS,
        "params": {"type": "object", "description": "Options of /predict, such as `threshold`."},
    },
}
_ONE_ECHO = {"summary": "A sonar echo, as a matrix of one row", "value": {"inputs": [[0.1] * 60]}}
_CONTENT = {JSON: {"schema": _INVOCATION, "examples": {"matrix": _ONE_ECHO}}, CSV: {"schema": {"type": "string"}}}


async def invoke(services: Services, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
    ref, heavy = scope["path_params"]["ref"], HeavyWork(services.heavy, receive)
    if not is_json(headers.get(b"content-type", JSON.encode()).decode("latin-1")):
        query = query_of(scope) | {"model": ref}
        answer = await serve_file(services, Request(scope, receive), query, AS_JSON, heavy)
    elif scope["query_string"]:
        raise Invalid("invalid_request", "Beside a JSON body, options go in its `params` and not in the query.")
    else:
        body = await read_json_body(services, headers, receive)
        decode = partial(_decode, ref, body, services.settings.max_json_bytes)
        answer = await serve(services.models, decode, json_text.is_small(body), AS_JSON, heavy.run)
    await send_answer(services, answer, JSON, heavy, scope, receive, send)


def _decode(ref: str, body: bytes, limit: int) -> Source:
    try:
        return decode_invocation(ref, json_text.plain_text(body, limit))
    except ValidationError as error:
        raise invalid_fields(error, PredictOptions) from None


@router.post(
    "/invocations",
    summary="Predict, by MLflow's scoring protocol",
    response_model=Predictions,
    openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
)
@RouteRules(handler=invoke, for_predict_keys=True, is_quiet=True)
async def invoke_model(ref: ModelRef) -> None:
    """Takes `dataframe_split`, `dataframe_records`, `instances` or `inputs`, or a file such as CSV or Parquet."""
    raise AssertionError("The middleware sends invocations to their handler; this route only describes them.")


@router.get("/health", include_in_schema=False)
@router.get("/ping", summary="Is the model loaded? (MLflow)")
@RouteRules(for_predict_keys=True, is_quiet=True)
def ping_model(services: ServicesDep, ref: ModelRef) -> None:
    """Loads the model if need be. MLflow's client calls this while it waits for a server. `/health` is the same."""
    services.models.get(ref)


@router.get("/version", summary="The server's version (MLflow)", response_class=Response, responses={200: AS_TEXT})
@RouteRules(for_predict_keys=True, is_quiet=True)
def get_scoring_version(request: Request, services: ServicesDep, ref: ModelRef) -> Response:
    """betahat's version, where an MLflow server gives MLflow's. It is not the model's."""
    services.models.get(ref)
    return PlainTextResponse(request.app.version)
