"""/evaluate."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BeforeValidator

from betahat.api.json_bodies import JsonRoute
from betahat.api.middleware.limits import json_limit
from betahat.api.middleware.rules import RouteRules
from betahat.api.parameters import StoredJson
from betahat.api.problems import problems
from betahat.api.routes.examples import EVALUATE
from betahat.api.services import HeavyDep, ServicesDep
from betahat.errors import Notice
from betahat.metrics.plain import to_json
from betahat.metrics.schema import ClassEvaluation, Comparison, ConfusionMatrix, Curves, Metrics, Residuals
from betahat.options import Label
from betahat.serving.decoding import with_plain_rows
from betahat.workflows.evaluate import EvaluateRequest, Evaluator

router = APIRouter(tags=["Evaluation"], route_class=JsonRoute)


class Evaluation(Curves):
    model: str | None
    on: Literal["holdout", "cv", "train", "dataset", "rows", "given"]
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
    warnings: list[Notice]


@router.post("/evaluate", summary="Evaluate a model", response_model=Evaluation, responses=problems(404, 409, 413, 429))
@RouteRules(body_limit=json_limit)
async def evaluate_model(
    services: ServicesDep,
    heavy: HeavyDep,
    request: Annotated[EvaluateRequest, BeforeValidator(with_plain_rows), Body(openapi_examples=EVALUATE)],
) -> StoredJson:
    """Metrics, curves and residuals on rows that the model did not train on, unless `on` is `train`."""
    return StoredJson(await heavy.run(lambda: to_json(Evaluator(services.models).evaluate(request))))
