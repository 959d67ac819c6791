"""What every page of the workbench shares: its content policy, its styles, and what it knows of its caller."""

from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, Response

from betahat.api.middleware.guard import CALLERS_KEY, READ_ONLY, WANTED_PAGE, WORKBENCH_FILES
from betahat.api.pages.html import page, report_styles

router = APIRouter()

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'"
)


def workbench_page(template: str, request: Request, status: int = 200, **values: Any) -> HTMLResponse:
    return page(
        f"workbench/{template}",
        POLICY,
        status,
        root=_root(request),
        signed_in=CALLERS_KEY in request.scope,
        may_write=READ_ONLY not in request.scope,
        step=partial(quote, safe=""),
        here=partial(_with_query, request),
        **values,
    )


def _root(request: Request) -> str:
    """What links start with: the server's prefix, or else the way up from the address that the browser shows."""
    # A proxy may have decoded or merged slashes, so a relative link could climb out of the prefix.
    if prefix := request.app.state.services.settings.root_path:
        return f"{prefix}/"
    shown = request.scope.get(WANTED_PAGE, request.scope["path"])
    return "../" * (shown.count("/") - 1) or "./"


def _with_query(request: Request, **changes: Any) -> str:
    """A link to the same page with some parameters changed. None removes one."""
    query = dict(request.query_params) | changes
    return "?" + urlencode({name: value for name, value in query.items() if value is not None})


@router.get(f"{WORKBENCH_FILES}style.css")
def shared_styles() -> Response:
    """The styles that a report holds inline. The workbench builds on them."""
    return Response(report_styles(), media_type="text/css")
