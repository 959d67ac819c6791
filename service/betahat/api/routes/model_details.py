"""Under /models/{ref}: the coefficients, the path, each row's prediction, and the exports."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.openapi.models import Example
from pydantic import Field
from starlette.responses import PlainTextResponse, Response

from betahat.api.negotiation import BINARY, JSON, named
from betahat.api.openapi import answered_as
from betahat.api.parameters import ModelRef, StoredJson
from betahat.api.problems import problems
from betahat.api.services import HeavyDep, ServicesDep
from betahat.metrics.plain import to_json
from betahat.metrics.schema import Described, Figure
from betahat.models.description import Coefficient
from betahat.models.effects import MOST_EFFECTS, effects
from betahat.models.exports.document import ExportedModel, to_document
from betahat.models.exports.sql import Dialect
from betahat.models.fitted import On
from betahat.options import ColumnName, Label
from betahat.tables.stored import Kind
from betahat.workflows import details
from betahat.workflows.coefficients import coefficient_page

router = APIRouter(prefix="/models/{ref}", tags=["Models"], responses=problems(404, 429))

_BOOSTED = {"boosted": Example(summary="The boosting example, once trained", value="wine-trees")}
BoostedRef = Annotated[str, Path(description="A boosted model's id or name.", openapi_examples=_BOOSTED)]
_UNPENALISED = {"ols": Example(summary="The least-squares example, once trained", value="mass")}
CovarianceRef = Annotated[str, Path(description="An unpenalised model's id or name.", openapi_examples=_UNPENALISED)]


class CoefficientPage(Described):
    model: str
    total: int
    coefficients: list[Coefficient]


class TermPath(Described):
    term: str
    class_: Label | None = Field(None, alias="class")
    estimates: list[Figure]
    standardized: list[Figure]


class CoefficientPath(Described):
    model: str
    parameter: str
    """`alpha`, `C` or `size`."""
    values: list[float]
    chosen: int
    """The position of the model's own value."""
    coefficients: list[TermPath]
    """With thousands of terms, those that grow largest."""


class RowPredictions(Described):
    model: str
    on: On
    total: int
    rows: list[int]
    """Positions in the dataset."""
    folds: list[int] | None
    actual: list[Label]
    predictions: list[Label | None]
    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = None
    scores: list[float] | None = None
    weights: list[float] | None = None
    """Where they count rows, a row has an entry for each fold that some of its repeats are in."""
    leverage: list[Figure] | None = None
    """On the training rows of an unpenalised fit, as R's `hatvalues`."""
    cooks_distance: list[Figure] | None = None


class Covariance(Described):
    model: str
    terms: list[str]
    classes: list[Label] | None
    """With more than two classes, the class of each term."""
    matrix: list[list[Figure]]


class Effect(Described):
    input: str
    kind: Kind
    values: list[Label]
    """60 over the training range, or the 200 commonest levels. None if they leave a function's domain."""
    predictions: list[Figure] | list[list[Figure]]
    """The mean, or the positive class's probability. Past two classes, that of each."""
    lower: list[Figure] | None
    """A 95% band for the mean, where the model has a covariance."""
    upper: list[Figure] | None


class Effects(Described):
    model: str
    classes: list[Label] | None
    effects: list[Effect]


@router.get("/effects", summary="The prediction against each input", response_model=Effects)
async def get_effects(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: ModelRef,
    inputs: Annotated[
        list[ColumnName] | None, Query(alias="input", max_length=MOST_EFFECTS, description="By default the first 100.")
    ] = None,
) -> StoredJson:
    """With the other inputs at their training average."""
    return StoredJson(await heavy.run(lambda: to_json(effects(services.models.get(ref), inputs))))


@router.get("/coefficients", summary="Page through the coefficients", response_model=CoefficientPage)
async def get_coefficients(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: ModelRef,
    offset: Annotated[int, Query(ge=0, le=10**12)] = 0,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 10_000,
) -> StoredJson:
    """The model's own `coefficients`, and then the other terms of a category that is `partly_listed`."""

    def page() -> bytes:
        scorer = services.models.get(ref)
        return to_json(coefficient_page(scorer, services.store.models.get(scorer.id), offset, limit))

    return StoredJson(await heavy.run(page))


@router.get("/path", summary="Coefficients along the path", response_model=CoefficientPath)
async def get_path(services: ServicesDep, heavy: HeavyDep, ref: ModelRef) -> StoredJson:
    """Each coefficient at each penalty, LARS knot or subset size, fitted on all training rows."""
    return StoredJson(await heavy.run(lambda: to_json(details.coefficient_path(services.models.get(ref)))))


@router.get("/covariance", summary="Covariance of the coefficients", response_model=Covariance)
async def get_covariance(services: ServicesDep, heavy: HeavyDep, ref: CovarianceRef) -> StoredJson:
    """In original units, by the `errors` that the model was trained with."""
    return StoredJson(await heavy.run(lambda: to_json(details.covariance(services.models.get(ref)))))


@router.get("/predictions", summary="Each row's prediction", response_model=RowPredictions, responses=problems(409))
async def get_predictions(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: ModelRef,
    on: Annotated[On | None, Query(description="By default the holdout, else out-of-fold rows.")] = None,
    offset: Annotated[int, Query(ge=0, le=10**12)] = 0,
    limit: Annotated[int, Query(ge=1, le=1_000_000)] = 100_000,
) -> Response:
    """The actual value beside the holdout, out-of-fold or fitted one."""
    return heavy.stream(await heavy.run(lambda: details.row_predictions(services.models, ref, on, offset, limit)), JSON)


@router.get(
    "/export/sklearn",
    summary="Export a scikit-learn pipeline",
    response_class=Response,
    responses=answered_as(BINARY),
)
async def export_sklearn(services: ServicesDep, heavy: HeavyDep, ref: ModelRef) -> Response:
    """A joblib file that predicts from a DataFrame without betahat. Load it with the server's scikit-learn version."""

    def export() -> Response:
        scorer = services.models.get(ref)
        pipeline = details.export_pipeline(scorer)
        return Response(pipeline, media_type=BINARY, headers=named(f"{scorer.id}.joblib"))

    return await heavy.run(export)


@router.get("/export/onnx", summary="Export ONNX", response_class=Response, responses=answered_as(BINARY))
async def export_onnx(services: ServicesDep, heavy: HeavyDep, ref: ModelRef) -> Response:
    """A linear model with its preprocessing, in float64. What /predict would refuse gives NaN."""
    graph = await heavy.run(lambda: details.export_onnx(services.models.get(ref)))
    return Response(graph, media_type=BINARY, headers=named(f"{ref}.onnx"))


@router.get("/export/sql", summary="Export SQL", response_class=PlainTextResponse)
async def export_sql(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: ModelRef,
    dialect: Dialect = "sqlite",
    table: Annotated[str, Query(min_length=1, max_length=255, description="The table to score.")] = "data",
    table_schema: Annotated[str | None, Query(alias="schema", max_length=255, description="Its schema.")] = None,
    keep: Annotated[list[ColumnName] | None, Query(max_length=1000, description="Columns to select too.")] = None,
) -> Response:
    """One SELECT of `prediction`, and `probability` for logistic. What /predict would refuse gives NULL."""
    qualified = [table_schema, table] if table_schema else [table]
    text = await heavy.run(lambda: details.export_sql(services.models.get(ref), dialect, qualified, keep or []))
    return PlainTextResponse(text, headers=named(f"{ref}.sql"))


@router.get("/export/json", summary="Export JSON", response_model=ExportedModel)
async def export_json(services: ServicesDep, heavy: HeavyDep, ref: ModelRef) -> StoredJson:
    """Everything that scoring takes, for any language."""
    document = await heavy.run(lambda: to_json(to_document(services.models.get(ref))))
    return StoredJson(document, headers=named(f"{ref}.json", "inline"))


@router.get("/export/lightgbm", summary="Export LightGBM's text", response_class=PlainTextResponse)
async def export_lightgbm(services: ServicesDep, heavy: HeavyDep, ref: BoostedRef) -> Response:
    """A boosted model, for `lightgbm.Booster`. Its features are the model's `inputs`, in order.

    It holds the trees alone, so in these cases it does not predict what /predict does:

    - With an exposure, it predicts the rate for an exposure of 1. Multiply by the row's exposure.
    - With an offset, add the row's offset to the raw score before inverting the link.
    - With a target of `log(y)` or `log1p(y)`, it predicts that logarithm. Take `exp`, multiply by the JSON export's
      `smearing`, and for `log1p` subtract 1.

    After a formula, its features are the JSON export's `features`.
    """
    text = await heavy.run(lambda: details.export_trees(services.models.get(ref)))
    return PlainTextResponse(text, headers=named(f"{ref}.txt"))
