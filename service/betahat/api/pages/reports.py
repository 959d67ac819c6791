"""The reports on a dataset and on a model."""

import json
import shlex
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.responses import HTMLResponse

from betahat.api.pages.html import page, scheme_of
from betahat.api.parameters import DatasetRef, ModelRef
from betahat.api.problems import problems
from betahat.api.routes.charts import RowsDep, Target
from betahat.api.services import HeavyDep, Services, ServicesDep

router = APIRouter(tags=["Charts and reports"], responses=problems(404, 429))

# Linux refuses a command with an argument of 128 kB.
LONGEST_ARGUMENT = 100_000

TablePage = Annotated[int, Query(alias="page", ge=1, description="Of the table of columns, which has 500 a page.")]


@router.get("/datasets/{ref}/report", summary="Report on a dataset", response_class=HTMLResponse)
async def get_dataset_report(
    request: Request,
    services: ServicesDep,
    heavy: HeavyDep,
    ref: DatasetRef,
    target: Target = None,
    part: TablePage = 1,
) -> HTMLResponse:
    """One page to read, save or mail: the warnings, a table of the columns, and the charts."""

    def draw() -> HTMLResponse:
        from betahat.workflows.reports import dataset_report

        report = dataset_report(services.store.datasets.get(ref), target, part)
        return page("dataset.html", request.scope["path"], root=_root(request, services), **report)

    return await heavy.draw(draw)


@router.get("/models/{ref}/report", summary="Report on a model", response_class=HTMLResponse, responses=problems(409))
async def get_model_report(
    request: Request, services: ServicesDep, heavy: HeavyDep, ref: ModelRef, rows: RowsDep
) -> HTMLResponse:
    """One page to read, save or mail: how good it is, its coefficients, its charts, and how to call it."""

    def draw() -> HTMLResponse:
        from betahat.workflows.reports import model_report

        report = model_report(services.models, ref, *rows)
        root = _root(request, services)
        curl = _curl(f"{root}predict", report["example"], bool(services.settings.api_keys))
        return page("model.html", request.scope["path"], root=root, curl=curl, **report)

    return await heavy.draw(draw)


def _root(request: Request, services: Services) -> str:
    """The server's whole address, so that the links of a saved report still lead to it."""
    return f"{scheme_of(request)}://{request.headers.get('host', 'localhost')}{services.settings.root_path}/"


def _curl(url: str, request: dict[str, Any], keyed: bool) -> str:
    body = json.dumps(request, ensure_ascii=False)
    command = f"curl {shlex.quote(url)} -H 'content-type: application/json'"
    command += ' -H "authorization: Bearer $API_KEY"' if keyed else ""
    if len(body.encode()) > LONGEST_ARGUMENT:
        return f"printf %s {shlex.quote(body)} | {command} -d @-"
    return f"{command} -d {shlex.quote(body)}"
