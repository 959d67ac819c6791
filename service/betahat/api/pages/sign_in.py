"""Signing a browser in and out, where the server has keys."""

from hmac import compare_digest
from typing import Any
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from betahat.api.middleware.guard import SIGN_IN, SIGN_OUT, WANTED_PAGE
from betahat.api.middleware.sessions import COOKIE, LIFETIME_SECONDS, new_session
from betahat.api.pages.html import scheme_of
from betahat.api.pages.workbench.rendering import workbench_page
from betahat.api.problems import HEADERS
from betahat.api.services import Services, ServicesDep

router = APIRouter(include_in_schema=False)

LONGEST_FORM = 16_384


def _form(request: Request, following: str, refused: bool) -> HTMLResponse:
    answer = workbench_page("sign_in.html", request, 401, next=following, refused=refused)
    answer.headers.update(HEADERS[401])
    return answer


def _cookie_rules(services: Services) -> dict[str, Any]:
    # Whatever else the proxy serves, outside our prefix, is not sent the cookie.
    # With `lax`, a link from another site opens its page. The guard refuses whatever else another site sends.
    return {"path": services.settings.root_path or "/", "httponly": True, "samesite": "lax"}


@router.get(SIGN_IN)
def ask_for_key(request: Request) -> HTMLResponse:
    """The guard also sends a browser here in place of a page that it may not see yet."""
    wanted, query = request.scope.get(WANTED_PAGE, "/"), request.scope["query_string"].decode("latin-1")
    return _form(request, quote(wanted) + (query and f"?{query}"), refused=False)


@router.post(SIGN_IN)
async def sign_in(request: Request, services: ServicesDep) -> Response:
    fields = dict(parse_qsl((await request.body())[:LONGEST_FORM].decode("latin-1")))
    key, following = fields.get("key", "").strip(), fields.get("next", "")
    if not any(compare_digest(key.encode(), known.encode()) for known in services.settings.keys_that_read):
        return _form(request, following, refused=True)
    # Whatever the form says, an address that starts with "./" stays on this server.
    answer = RedirectResponse("./" + following.lstrip("/"), 303)
    secure = scheme_of(request) == "https"
    answer.set_cookie(COOKIE, new_session(key), LIFETIME_SECONDS, secure=secure, **_cookie_rules(services))
    return answer


@router.post(SIGN_OUT)
def sign_out(services: ServicesDep) -> Response:
    answer = RedirectResponse("./", 303)
    answer.delete_cookie(COOKIE, **_cookie_rules(services))
    return answer
