"""The workbench: pages that the server renders, whose scripts act only through the public API."""

from pathlib import Path

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from betahat.api.middleware.guard import WORKBENCH_FILES
from betahat.api.pages.workbench import dataset, lists, model, name, rendering


def add_workbench(app: FastAPI) -> None:
    # The first route that matches wins, and one of these lies among the static files.
    for pages in (rendering, lists, dataset, model, name):
        app.include_router(pages.router, include_in_schema=False)
    app.mount(WORKBENCH_FILES.rstrip("/"), StaticFiles(directory=Path(__file__).with_name("static")))
