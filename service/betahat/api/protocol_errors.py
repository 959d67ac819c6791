"""A failure in the form that its route's protocol gives to errors."""

import re
from typing import Any

from pydantic import BaseModel, Field
from starlette.responses import Response

from betahat.api.negotiation import JSON
from betahat.api.problems import MEDIA_TYPE, Problem, headers_for, problem_of
from betahat.errors import BetahatError

_OPEN_INFERENCE_PATH = re.compile(r"/v2(/|$)")
_MLFLOW_PATH = re.compile(r"/models/[^/]+/(invocations|ping|health|version)")
_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


class InferenceError(BaseModel):
    error: str = Field(description="The cause and the remedy.")
    code: str = Field(description="betahat's own code for it.")


class MlflowError(BaseModel):
    error_code: str
    message: str = Field(description="The cause and the remedy.")
    code: str = Field(description="betahat's own code for it.")


def errors_as(form: type[BaseModel]) -> dict[int | str, dict[str, Any]]:
    """The `responses` entries of a route whose errors have this form."""
    return {
        400: {"model": form, "description": "The request or its data cannot be used as it is."},
        "default": {"model": form, "description": "Any other failure, with the status that /predict would give."},
    }


def error_response(error: BetahatError, path: str) -> Response:
    problem = problem_of(error)
    headers = headers_for(error, problem.status)
    if not (body := _in_another_protocol(problem, path)):
        return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)
    # Both protocols answer bad input with a 400.
    return Response(body.model_dump_json(), 400 if problem.status == 422 else problem.status, headers, JSON)


def _in_another_protocol(problem: Problem, path: str) -> BaseModel | None:
    if _OPEN_INFERENCE_PATH.match(path):
        return InferenceError(error=problem.detail, code=problem.code)
    if _MLFLOW_PATH.fullmatch(path):
        error_code = _MLFLOW_CODES.get(problem.status, "BAD_REQUEST")
        return MlflowError(error_code=error_code, message=problem.detail, code=problem.code)
    return None
