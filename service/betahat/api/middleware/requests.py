"""What every request passes through: an id, the guard, a body limit, problem answers, metrics and the log.

This is plain ASGI, because Starlette's own middleware takes longer than a one-row prediction.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import Awaitable
from itertools import count
from time import perf_counter

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import Message, Receive, Scope, Send

from betahat.api.middleware.guard import READINESS_PROBES, Guard
from betahat.api.middleware.headers import Prefix, for_the_caller, join_repeated
from betahat.api.middleware.limits import LimitedBody
from betahat.api.middleware.rules import RouteRules, RuleBook
from betahat.api.problems import refusal_for
from betahat.api.protocol_errors import error_response
from betahat.api.services import Services
from betahat.errors import BetahatError, Unavailable, release_frames
from betahat.logs import log, logger

_CALLERS_ID = re.compile(rb"[\w.:-]{1,128}")


class RequestMiddleware:
    def __init__(self, app: FastAPI, services: Services) -> None:
        self._app = app
        self._services = services
        self._rule_book = RuleBook(app.routes)
        self._guard = Guard(services.settings)
        route_paths = [route.path for route in iter_route_contexts(app.routes) if route.path]
        self._prefix = Prefix(services.settings.root_path, route_paths)
        self._debugging = logger.isEnabledFor(logging.DEBUG)
        self._id_format = secrets.token_hex(6).encode() + b"-%x"
        self._serial = count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = perf_counter()
        headers = dict(scope["headers"])
        if len(headers) < len(scope["headers"]):
            headers = join_repeated(scope)
        if self._prefix.may_be_sent:
            scope["path"] = self._prefix.remove(scope["path"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _CALLERS_ID.fullmatch(request_id):
            request_id = self._id_format % next(self._serial)
        route, rules = self._rule_book.find(scope)
        status, code = 0, None

        # The annotation is quoted because it would otherwise be evaluated for every request.
        def answer(message: Message) -> "Awaitable[None]":
            nonlocal status
            if not status:
                status, sent = message["status"], message.get("headers", ())
                # A prediction has no `Location`, and no cache keeps the answer to a POST.
                if not rules.handler:
                    sent = for_the_caller(sent, scope, self._prefix)
                message["headers"] = [*sent, (b"x-request-id", request_id)]
            return send(message)

        try:
            self._guard.check(scope, headers, rules.for_predict_keys)
            if rules.handler:
                await rules.handler(self._services, scope, headers, receive, answer)
            else:
                await self._to_fastapi(scope, headers, rules, receive, answer)
        except (Exception, asyncio.CancelledError) as error:
            refusal = _refusal(error, scope, request_id.decode())
            code = refusal.code
            release_frames(error)
            # Once an answer has started, returning makes the server cut the connection.
            if not status:
                await error_response(refusal, scope["path"])(scope, receive, answer)

        seconds = perf_counter() - started
        route = route or getattr(scope.get("route"), "path", "other")
        self._services.meter.count_request(scope["method"], route, status, seconds)
        if code or not rules.is_quiet or self._debugging:
            _log_request(scope, request_id.decode(), status, code, seconds)

    async def _to_fastapi(
        self, scope: Scope, headers: dict[bytes, bytes], rules: RouteRules, receive: Receive, send: Send
    ) -> None:
        if self._services.stop_signal.received and scope["path"] in READINESS_PROBES:
            raise Unavailable("shutting_down", "The server is stopping. Send new requests to another.")
        body = LimitedBody(receive, headers, rules.body_limit(self._services.settings))
        await self._app(scope, body.receive, send)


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
