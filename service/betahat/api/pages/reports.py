"""The reports on a dataset and on a model."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import HTMLResponse

from betahat.api.pages.html import report_page
from betahat.api.pages.snippets import Call, server_address
from betahat.api.parameters import DatasetRef, ModelRef
from betahat.api.problems import problems
from betahat.api.routes.charts import RowsDep, Target
from betahat.api.services import HeavyDep, ServicesDep

router = APIRouter(tags=["Charts and reports"], responses=problems(404, 429))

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
        return report_page("dataset.html", server_address(request, services.settings), **report)

    return await heavy.draw(draw)


@router.get("/models/{ref}/report", summary="Report on a model", response_class=HTMLResponse, responses=problems(409))
async def get_model_report(
    request: Request, services: ServicesDep, heavy: HeavyDep, ref: ModelRef, rows: RowsDep
) -> HTMLResponse:
    """One page to read, save or mail: how good it is, its coefficients, its charts, and how to call it."""

    def draw() -> HTMLResponse:
        from betahat.workflows.reports import model_report

        report = model_report(services.models, ref, *rows)
        curl = Call.to_predict(request, services.settings, report["example"]).as_curl()
        return report_page("model.html", server_address(request, services.settings), curl=curl, **report)

    return await heavy.draw(draw)
