"""The home page, and the lists of models, datasets and trainings."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.responses import HTMLResponse, RedirectResponse

from betahat.api.pages.workbench.headlines import align_headlines
from betahat.api.pages.workbench.rendering import workbench_page
from betahat.api.parameters import CURSOR
from betahat.api.routes.datasets import DatasetSort
from betahat.api.routes.models import ModelSort
from betahat.api.services import ServicesDep
from betahat.errors import NotFound
from betahat.names import ShortText
from betahat.store import Store
from betahat.store.jobs import Job
from betahat.store.model_search import EVERY_MODEL, ModelFilter
from betahat.store.paging import Page
from betahat.store.rows import timestamp

router = APIRouter()

PAGE_ROWS, HOME_ROWS, HOME_FAILURES = 25, 10, 3
FAILURES_SHOWN_SECONDS = 86_400

Cursor = Annotated[str | None, Query(pattern=CURSOR)]
Search = Annotated[ShortText, Query()]


def model_page(
    store: Store, limit: int, cursor: str | None, wanted: ModelFilter = EVERY_MODEL, sort: str = "-created_at"
) -> Page[dict[str, Any]]:
    found = store.models.page(limit, cursor, wanted, sort)
    align_headlines(store, found.items)
    return found


def _dataset_labels(store: Store, jobs: list[Job]) -> dict[str, str]:
    """The name, or else the id, of each of the jobs' datasets that still exists."""
    labels = {}
    for dataset_id in {job.dataset for job in jobs}:
        with suppress(NotFound):
            labels[dataset_id] = store.datasets.get(dataset_id).name or dataset_id
    return labels


@router.get("/")
def home(request: Request, services: ServicesDep) -> HTMLResponse:
    store, lately = services.store, timestamp(-FAILURES_SHOWN_SECONDS)
    # In the order that a job passes through them, so that one which moves on meanwhile is not missed.
    queued, running = (store.jobs.page(HOME_ROWS, None, state).items for state in ("queued", "running"))
    failed = [job for job in store.jobs.page(HOME_FAILURES, None, "failed").items if (job.finished_at or "") > lately]
    latest = {job.id: job for job in queued + running + failed}
    jobs = sorted(latest.values(), key=lambda job: job.created_at, reverse=True)
    return workbench_page(
        "home.html",
        request,
        jobs=jobs,
        dataset_labels=_dataset_labels(store, jobs),
        models=model_page(store, HOME_ROWS, None),
        datasets=store.datasets.page(HOME_ROWS),
    )


@router.get("/workbench")
def to_home() -> RedirectResponse:
    return RedirectResponse("./")


@router.get("/workbench/models")
def models_page(
    request: Request, services: ServicesDep, search: Search = "", sort: ModelSort = "-created_at", cursor: Cursor = None
) -> HTMLResponse:
    found = model_page(services.store, PAGE_ROWS, cursor, ModelFilter(search=search.strip() or None), sort)
    return workbench_page("models.html", request, models=found, search=search, sort=sort, cursor=cursor)


@router.get("/workbench/datasets")
def datasets_page(
    request: Request,
    services: ServicesDep,
    search: Search = "",
    sort: DatasetSort = "-created_at",
    cursor: Cursor = None,
) -> HTMLResponse:
    found = services.store.datasets.page(PAGE_ROWS, cursor, None, search.strip() or None, sort)
    return workbench_page("datasets.html", request, datasets=found, search=search, sort=sort, cursor=cursor)


@router.get("/workbench/jobs")
def jobs_page(request: Request, services: ServicesDep, cursor: Cursor = None) -> HTMLResponse:
    found = services.store.jobs.page(PAGE_ROWS, cursor)
    labels = _dataset_labels(services.store, found.items)
    return workbench_page("jobs.html", request, jobs=found, dataset_labels=labels, cursor=cursor)
