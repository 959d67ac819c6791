"""What every request passes through: an id, the guard, a body limit, problem answers, metrics and the log.

This is plain ASGI, and hands POST /predict straight to its handler, because FastAPI's routing alone takes
longer than a one-row prediction.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from itertools import count
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from betahat.api.middleware.guard import Guard
from betahat.api.middleware.limits import LimitedBody
from betahat.api.problems import problem_response, refusal_for
from betahat.api.services import Services
from betahat.errors import BetahatError, Unavailable
from betahat.logs import log, logger
from betahat.settings import MIB, Settings

Handler = Callable[[Services, Scope, dict[bytes, bytes], Receive, Send], Awaitable[None]]

# Room for a request that lists every column of the widest table.
MAX_OPTIONS_BYTES = 8 * MIB
# These are called so often that their successes are logged only when debugging.
QUIET_ROUTES = {"/predict", "/health/live", "/health/ready", "/metrics"}

_CALLERS_ID = re.compile(rb"[\w.:-]{1,128}")


class Edge:
    def __init__(self, routes: ASGIApp, predict: Handler | None, services: Services) -> None:
        self._routes = routes
        self._predict = predict
        self._services = services
        self._guard = Guard(services.settings)
        self._meter = services.meter
        self._debugging = logger.isEnabledFor(logging.DEBUG)
        self._id_format = secrets.token_hex(6).encode() + b"-%x"
        self._serial = count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._routes(scope, receive, send)
            return
        started = perf_counter()
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _CALLERS_ID.fullmatch(request_id):
            request_id = self._id_format % next(self._serial)
        status = 0
        route = code = None

        def answer(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                # A copy, since a handler may keep its message to send again.
                message = {**message, "headers": [*message.get("headers", ()), (b"x-request-id", request_id)]}
            return send(message)

        try:
            self._guard.check(scope, headers)
            if scope["path"] == "/predict" and scope["method"] == "POST" and self._predict:
                route = "/predict"
                await self._predict(self._services, scope, headers, receive, answer)
                if predicted := scope.get("betahat.predicted"):
                    self._meter.count_predictions(*predicted)
            else:
                await self._routes(scope, _limited(receive, scope, headers, self._services.settings), answer)
        except (Exception, asyncio.CancelledError) as error:
            refusal = _refusal(error, scope, request_id.decode())
            code = refusal.code
            # Once an answer has started, returning makes the server cut the connection.
            if not status:
                await problem_response(refusal)(scope, receive, answer)

        seconds = perf_counter() - started
        route = route or getattr(scope.get("route"), "path", "other")
        self._meter.count_request(scope["method"], route, status, seconds)
        if code or route not in QUIET_ROUTES or self._debugging:
            _log_request(scope, request_id.decode(), status, code, seconds)


def _refusal(error: BaseException, scope: Scope, request_id: str) -> BetahatError:
    if isinstance(error, asyncio.CancelledError):
        return Unavailable("shutting_down", "The server is stopping. A queued training resumes when it is back.")
    refusal = refusal_for(error, scope)
    if refusal is None:
        log(logging.ERROR, "internal_error", error, request_id=request_id)
        return BetahatError("internal_error", f"The server failed. Its log has the cause under {request_id}.")
    if isinstance(refusal, Unavailable) and refusal.__cause__:
        log(logging.ERROR, refusal.code, request_id=request_id, cause=type(refusal.__cause__).__name__)
    return refusal


def _log_request(scope: Scope, request_id: str, status: int, code: str | None, seconds: float) -> None:
    # The query and a refusal's detail can hold values from rows, so neither is logged.
    log(
        logging.ERROR if status >= 500 else logging.INFO,
        "request",
        request_id=request_id,
        method=scope["method"],
        path=scope["path"][:200],
        status=status,
        code=code,
        ms=round(seconds * 1000, 2),
    )


def _limited(receive: Receive, scope: Scope, headers: dict[bytes, bytes], settings: Settings) -> Receive:
    limit, source = {
        "/datasets": (settings.max_upload_bytes, "BETAHAT_MAX_UPLOAD_BYTES"),
        "/evaluate": (settings.max_json_bytes, "BETAHAT_MAX_JSON_BYTES"),
    }.get(scope["path"], (MAX_OPTIONS_BYTES, "rows belong in POST /datasets"))
    return LimitedBody(receive, headers, limit, source).receive
