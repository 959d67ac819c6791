"""Swagger UI, from files in an installed package, so that it needs no network."""

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

from betahat.api.middleware.guard import SWAGGER_FILES


def add_swagger(app: FastAPI) -> None:
    app.mount(SWAGGER_FILES.rstrip("/"), StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.add_route("/docs", _page, include_in_schema=False)


async def _page(request: Request) -> HTMLResponse:
    # Relative addresses also work behind a proxy that adds a prefix.
    return get_swagger_ui_html(
        title="betahat API",
        openapi_url="openapi.json",
        swagger_js_url=f".{SWAGGER_FILES}swagger-ui-bundle.js",
        swagger_css_url=f".{SWAGGER_FILES}swagger-ui.css",
        swagger_favicon_url=f".{SWAGGER_FILES}favicon-32x32.png",
        # Highlighting an answer of many rows would freeze the tab for a minute.
        swagger_ui_parameters={"validatorUrl": None, "displayRequestDuration": True, "syntaxHighlight": False},
    )
