"""/models/{ref}/drift, and its chart."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from betahat.api.parameters import ModelRef
from betahat.api.problems import problems
from betahat.api.routes.charts import PICTURE, PictureFormat, picture_answer
from betahat.api.services import HeavyDep, ServicesDep
from betahat.charts.words import counted
from betahat.errors import Invalid, Notice
from betahat.metrics.schema import Described, Figure
from betahat.models.drift import PSI_LIMIT
from betahat.workflows.drift import DriftReport, drift_report

router = APIRouter(prefix="/models/{ref}", responses=problems(404, 409, 429))

OtherDataset = Annotated[
    str | None, Query(min_length=1, max_length=200, description="A dataset that has the model's inputs.")
]
Days = Annotated[
    int | None,
    Query(ge=1, description="Without a dataset: the rows predicted in this many days, to today in UTC. 7 by default."),
]


class PredictionDrift(Described):
    psi: Figure
    """The population stability index against the training rows. Null if there are no rows."""
    drifted: bool
    """Whether the PSI is above 0.2, on enough rows to rule out chance."""


class InputDrift(Described):
    name: str
    psi: Figure
    missing: Figure
    """The share of rows with no value."""
    unseen: Figure
    """The share of rows with a level that training did not see."""
    drifted: bool


class ModelDrift(Described):
    model: str
    name: str | None
    version: int | None
    dataset: str | None
    days: int | None
    rows: int
    inputs: list[InputDrift]
    prediction: PredictionDrift
    warnings: list[Notice]


@router.get("/drift", summary="Drift from the training rows", tags=["Models"])
async def get_drift(
    services: ServicesDep, heavy: HeavyDep, ref: ModelRef, dataset: OtherDataset = None, days: Days = None
) -> ModelDrift:
    """How far each input and the prediction have moved, in a dataset or in the rows that the model was sent."""
    report = await heavy.run(lambda: drift_report(services.models, ref, dataset, days))
    model, drift = report.model, report.drift
    return ModelDrift(
        model=model.id,
        name=model.name,
        version=model.version,
        dataset=report.dataset,
        days=report.days,
        rows=drift.rows,
        inputs=[InputDrift(**shift._asdict()) for shift in drift.inputs],
        prediction=PredictionDrift(psi=drift.prediction.psi, drifted=drift.prediction.drifted),
        warnings=report.warnings,
    )


@router.get(
    "/charts/drift.{format}",
    summary="Chart a model's drift",
    tags=["Charts and reports"],
    response_class=Response,
    responses=PICTURE,
)
async def get_drift_chart(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: ModelRef,
    format: PictureFormat,
    dataset: OtherDataset = None,
    days: Days = None,
) -> Response:
    """The PSI of the prediction and of each input, largest first."""
    report = await heavy.run(lambda: drift_report(services.models, ref, dataset, days))
    if not report.drift.rows:
        raise Invalid("chart_not_applicable", "There are no rows to chart. Give a `dataset`, or more `days`.")

    def draw() -> bytes:
        from betahat.charts.drift import drift

        prediction = report.drift.prediction
        first = None if prediction.psi is None else ("(prediction)", prediction.psi, prediction.drifted)
        inputs = [(shift.name, shift.psi or 0.0, shift.drifted) for shift in report.drift.inputs]
        return drift(first, inputs, PSI_LIMIT, _note(report, dataset)).render(format)

    return picture_answer(await heavy.draw(draw), f"{ref}-drift", format)


def _note(report: DriftReport, dataset: str | None) -> str:
    source = f"of {dataset}" if report.days is None else f"predicted in {counted(report.days, 'day')}"
    return f"{counted(report.drift.rows, 'row')} {source}, against the training rows."
