"""A model's pages: its report, predictions, the threshold and the exports."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Request
from starlette.responses import HTMLResponse

from betahat.api.json_bodies import JsonRoute
from betahat.api.middleware.limits import options_limit
from betahat.api.middleware.rules import RouteRules
from betahat.api.pages.snippets import Call
from betahat.api.pages.workbench.rendering import workbench_page
from betahat.api.pages.workbench.window import Start, Window
from betahat.api.parameters import ModelRef
from betahat.api.services import Services, ServicesDep
from betahat.errors import NotFound
from betahat.models.exports.sql import Dialect
from betahat.serving.predict import PredictRequest, check_threshold
from betahat.workflows.typical_row import typical_row

router = APIRouter(route_class=JsonRoute)

Threshold = Annotated[float | None, Query(allow_inf_nan=False)]


def _about(services: Services, ref: str) -> dict[str, Any]:
    """What the heading of each of the pages needs."""
    model = services.store.models.get(ref)
    try:
        trained_on = services.store.datasets.get(model["dataset"])
    except NotFound:
        trained_on = None
    return {"model": model, "trained_on": trained_on}


@router.get("/workbench/models/{ref}")
def report_page(request: Request, services: ServicesDep, ref: ModelRef) -> HTMLResponse:
    return workbench_page("model_report.html", request, **_about(services, ref))


@router.get("/workbench/models/{ref}/predict")
def predict_page(
    request: Request, services: ServicesDep, ref: ModelRef, start: Start = 0, threshold: Threshold = None
) -> HTMLResponse:
    about = _about(services, ref)
    scorer = services.models.get(about["model"]["id"])
    inputs, typical = Window(scorer.inputs, start), typical_row(scorer, about["trained_on"])
    shown = {column.name for column in inputs.shown}
    return workbench_page(
        "model_predict.html",
        request,
        inputs=inputs,
        typical=typical,
        unshown={name: value for name, value in typical.items() if name not in shown},
        has_intervals=scorer.has_intervals,
        link=scorer.link.name,
        threshold=threshold,
        **about,
    )


@router.get("/workbench/models/{ref}/threshold")
def threshold_page(request: Request, services: ServicesDep, ref: ModelRef) -> HTMLResponse:
    about = _about(services, ref)
    scorer = services.models.get(about["model"]["id"])
    check_threshold(scorer.model.threshold, len(scorer.classes or ()), scorer.outcome.probabilities)
    return workbench_page("model_threshold.html", request, scorer=scorer, **about)


@router.get("/workbench/models/{ref}/export")
def export_page(request: Request, services: ServicesDep, ref: ModelRef) -> HTMLResponse:
    return workbench_page("model_export.html", request, dialects=get_args(Dialect), **_about(services, ref))


@router.post("/workbench/snippets")
@RouteRules(body_limit=options_limit, is_quiet=True)
def write_snippets(request: Request, services: ServicesDep, body: PredictRequest) -> dict[str, str]:
    """The code that would send this body to /predict. A report's curl line is quoted by the same function."""
    call = Call.to_predict(request, services.settings, body.model_dump(exclude_unset=True))
    return {"curl": call.as_curl(), "python": call.as_python()}
