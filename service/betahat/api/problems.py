"""Every failure as an RFC 9457 problem document."""

from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match
from starlette.types import Scope

from betahat.api.validation import InvalidFields, invalid_request
from betahat.cancellation import Cancelled
from betahat.errors import BetahatError, Busy, Conflict, Invalid, NotFound, TooLarge, Unavailable, quote

MEDIA_TYPE = "application/problem+json"


class NotHttp(BetahatError):
    """The request is not valid HTTP, or its URL is longer than 64 KiB."""


class Unauthorized(BetahatError):
    """No key came with the request, or a wrong one."""


class Forbidden(BetahatError):
    """This caller may not do that."""


class WrongMethod(BetahatError):
    """The path exists, but not with this method."""

    def __init__(self, scope: Scope) -> None:
        # Starlette's own Allow header names the methods of only the first route with this path.
        self.allowed = ", ".join(
            method
            for method in ("GET", "HEAD", "POST", "PUT", "DELETE")
            if any(route.matches({**scope, "method": method})[0] is Match.FULL for route in scope["app"].routes)
        )
        super().__init__("wrong_method", f"{quote(scope['path'])} takes {self.allowed}, not {scope['method']}.")


STATUSES: dict[type, int] = {
    NotHttp: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    WrongMethod: 405,
    Conflict: 409,
    TooLarge: 413,
    Invalid: 422,
    Busy: 429,
    Unavailable: 503,
    BetahatError: 500,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}, 503: {"Retry-After": "2"}}


class FieldProblem(BaseModel):
    pointer: str = Field(description="The JSON pointer of a body field, or `/name` for a parameter.")
    detail: str


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy.")
    code: str = Field(description="Stable, for programs to act on.")
    errors: list[FieldProblem] = Field(description="The request's fields that are at fault, if any.")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses` entries for these statuses."""
    meanings = {status: kind.__doc__ for kind, status in STATUSES.items()}
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": meanings[status], "content": content} for status in statuses}


def problem_of(error: BetahatError) -> Problem:
    status = next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
    if isinstance(error, InvalidFields):
        faults = error.faults
    else:
        faults = [] if error.pointer is None else [(error.pointer, error.detail)]
    return Problem(
        type=f"urn:betahat:problem:{error.code}",
        title=error.code.replace("_", " ").capitalize(),
        status=status,
        detail=_encodable(error.detail),
        code=error.code,
        errors=[FieldProblem(pointer=_encodable(at), detail=_encodable(detail)) for at, detail in faults],
    )


def _encodable(text: str) -> str:
    # JSON lets a caller send half of a surrogate pair, which UTF-8 cannot carry back.
    return text.encode(errors="replace").decode()


def headers_for(error: BetahatError, status: int) -> dict[str, str] | None:
    return {"Allow": error.allowed} if isinstance(error, WrongMethod) else HEADERS.get(status)


def refusal_for(error: BaseException, scope: Scope) -> BetahatError | None:
    """What to tell the caller about an exception, or None if the fault is ours."""
    match error:
        case BetahatError():
            return error
        case RequestValidationError():
            body_field = scope["route"].body_field
            return invalid_request(error, body_field and body_field.field_info.annotation)
        case ClientDisconnect():
            return Invalid("incomplete_body", "The connection closed before the whole body had arrived.")
        case Cancelled():
            return Invalid("caller_left", "The connection closed before the answer was ready, so the work was stopped.")
        case HTTPException(status_code=HTTPStatus.NOT_FOUND):
            return NotFound("no_such_route", f"There is nothing at {quote(scope['path'])}. /docs lists the routes.")
        case HTTPException(status_code=HTTPStatus.METHOD_NOT_ALLOWED):
            return WrongMethod(scope)
        case HTTPException(__cause__=BaseException() as cause):
            # FastAPI wraps whatever goes wrong while it reads and parses a body.
            unreadable = Invalid("invalid_json", "The body is not JSON in UTF-8, or is nested too deeply.")
            return refusal_for(cause, scope) or unreadable
    return None
