"""Charts of datasets and models, as SVG and PNG."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Path, Query
from pydantic import StringConstraints
from starlette.responses import Response

from betahat.api.negotiation import named
from betahat.api.openapi import answered_as
from betahat.api.parameters import DatasetRef, ModelRef
from betahat.api.problems import problems
from betahat.api.services import HeavyDep, ServicesDep
from betahat.charts.kinds import DatasetKind, Format, ModelKind
from betahat.errors import Invalid
from betahat.models.fitted import On
from betahat.options import ColumnName
from betahat.serving.predict import ModelReference
from betahat.workflows.evaluate import EvaluateRequest

router = APIRouter(tags=["Charts and reports"], responses=problems(404, 429))

# Swagger UI starts with the first. It shows a PNG as a picture, and an SVG only as a file to download.
MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
PICTURE = answered_as(*MEDIA_TYPES.values())
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:",
    "X-Content-Type-Options": "nosniff",
}

PictureFormat = Annotated[Format, Path(json_schema_extra={"enum": list(MEDIA_TYPES)})]
Target = Annotated[str | None, Query(description="The column to colour by, or to plot the others against.")]


class Rows(NamedTuple):
    """The rows to judge a model on."""

    on: On | None
    dataset: str | None


async def _rows(
    on: Annotated[On | None, Query(description="By default the holdout, else out-of-fold rows.")] = None,
    dataset: Annotated[
        str | None, Query(min_length=1, max_length=200, description="Another dataset that has the target.")
    ] = None,
) -> Rows:
    if on and dataset:
        raise Invalid("invalid_request", "Give `on` or `dataset`, not both.", "/on")
    return Rows(on, dataset)


RowsDep = Annotated[Rows, Depends(_rows)]


def picture_answer(content: bytes, name: str, format: Format) -> Response:
    headers = HEADERS | named(f"{name}.{format}", "inline")
    if format == "svg":
        # Swagger UI would save it as XML. `attachment` would stop that too, but a browser would no longer show it.
        headers["Content-Description"] = "File Transfer"
    return Response(content, headers=headers, media_type=MEDIA_TYPES[format])


@router.get(
    "/datasets/{ref}/charts/{kind}.{format}",
    summary="Chart a dataset",
    response_class=Response,
    responses=PICTURE,
)
async def get_dataset_chart(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: DatasetRef,
    kind: Annotated[DatasetKind, Path()],
    format: PictureFormat,
    columns: Annotated[
        list[Annotated[str, StringConstraints(max_length=60_000)]] | None,
        Query(description="Up to 60 names, comma-separated. By default the chart chooses."),
    ] = None,
    target: Target = None,
    standardize: Annotated[
        bool | None,
        Query(description="For `box`: in SDs from the mean. By default, if scales differ widely."),
    ] = None,
) -> Response:
    """A chart says so when it leaves out columns or samples rows."""

    def draw() -> bytes:
        from betahat.workflows.dataset_charts import DatasetCharts

        charts = DatasetCharts(services.store.datasets.get(ref), columns or [], target, standardize)
        return charts.draw(kind).render(format)

    return picture_answer(await heavy.draw(draw), f"{ref}-{kind}", format)


@router.get(
    "/models/{ref}/charts/{kind}.{format}",
    summary="Chart a model",
    response_class=Response,
    responses=PICTURE | problems(409),
)
async def get_model_chart(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: ModelRef,
    kind: Annotated[ModelKind, Path()],
    format: PictureFormat,
    rows: RowsDep,
    compare: Annotated[
        ModelReference | None, Query(description="Another model, to overlay on `roc` and the other curves.")
    ] = None,
    threshold: Annotated[
        float | None, Query(allow_inf_nan=False, description="For `confusion`; by default the model's own.")
    ] = None,
    inputs: Annotated[
        list[ColumnName] | None,
        Query(alias="input", max_length=24, description="For `effects`. By default the 12 that matter most."),
    ] = None,
) -> Response:
    """A kind that does not apply to the model is a 422 that lists those that do."""

    def draw() -> bytes:
        from betahat.workflows.model_charts import ModelCharts

        model = services.store.models.resolve(ref)
        request = EvaluateRequest(model=model, compare=compare, threshold=threshold, **rows._asdict())
        return ModelCharts(services.models, request, inputs=inputs or ()).draw(kind).render(format)

    return picture_answer(await heavy.draw(draw), f"{ref}-{kind}", format)
