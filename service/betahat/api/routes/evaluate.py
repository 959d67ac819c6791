"""/evaluate as OpenAPI describes it. Requests themselves go from the middleware to `evaluate_handler`."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query

from betahat.api.middleware.rules import RouteRules
from betahat.api.negotiation import BINARY
from betahat.api.openapi import A_FILE
from betahat.api.problems import problems
from betahat.api.routes.evaluate_handler import EvaluateQuery, JsonRequest, evaluate
from betahat.api.routes.examples import EVALUATE
from betahat.errors import Notice
from betahat.metrics.schema import ClassEvaluation, Comparison, ConfusionMatrix, Curves, Group, Metrics, Residuals
from betahat.options import Label

router = APIRouter(tags=["Evaluation"])


class Evaluation(Curves):
    model: str | None
    on: Literal["holdout", "cv", "train", "dataset", "rows", "file", "given"]
    rows: int
    positive_class: Label | None
    metrics: Metrics
    baseline: Metrics
    """The same metrics for a model that always predicts the training mean, or the class shares."""
    confusion_matrix: ConfusionMatrix | None = None
    residuals: Residuals | None = None
    per_class: list[ClassEvaluation] | None = None
    """With more than two classes."""
    comparison: Comparison | None = None
    """DeLong's paired test of AUC for two classes, else a paired t test of squared errors."""
    comparisons: list[Comparison] | None = None
    """In its place, where `compare` is a list."""
    groups: list[Group] | None = None
    """With `by`."""
    warnings: list[Notice]


@router.post(
    "/evaluate",
    summary="Evaluate a model",
    response_model=Evaluation,
    responses=problems(404, 409, 413, 429),
    openapi_extra={"requestBody": {"content": {BINARY: A_FILE}}},
)
@RouteRules(handler=evaluate)
async def evaluate_model(
    request: Annotated[JsonRequest, Body(openapi_examples=EVALUATE)], query: Annotated[EvaluateQuery, Query()]
) -> None:
    """Metrics, curves and residuals on rows that the model did not train on, unless `on` is `train`.

    Send JSON, or any file that /datasets reads with `?model=...` and the options in the query.
    Beside JSON, an option in the query takes the place of the body's.
    """
    raise AssertionError("The middleware sends POST /evaluate to its handler; this route only describes it.")
