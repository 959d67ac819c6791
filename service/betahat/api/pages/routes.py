"""The home page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import HTMLResponse

from betahat.api.pages.html import page
from betahat.api.services import ServicesDep

router = APIRouter()

LISTED = 50

Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")]


@router.get("/", include_in_schema=False)
def home(request: Request, services: ServicesDep, datasets: Cursor = None, models: Cursor = None) -> HTMLResponse:
    store = services.store
    return page(
        "home.html",
        request.scope["path"],
        jobs=store.jobs.page(LISTED, None, "running").items + store.jobs.page(LISTED, None, "queued").items,
        datasets=store.datasets.page(LISTED, datasets),
        models=store.models.page(LISTED, models),
        keyed=bool(services.settings.api_keys),
    )
