"""/predict as OpenAPI describes it. Requests themselves go from the middleware to `predict_handler`."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from betahat.api.middleware.rules import RouteRules
from betahat.api.negotiation import ARROW, BINARY, CSV
from betahat.api.openapi import A_FILE
from betahat.api.problems import problems
from betahat.api.routes.examples import PREDICT
from betahat.api.routes.predict_handler import FileOptions, predict
from betahat.errors import Notice
from betahat.metrics.schema import Described, Figure
from betahat.options import Label
from betahat.serving.predict import PredictRequest

router = APIRouter(tags=["Prediction"])


class Predictions(Described):
    model: str
    """The id of the model that answered."""
    name: str | None = None
    version: int | None = None
    predictions: list[Label | None]
    """Numbers, or labels. Null for a skipped row."""
    classes: list[Label] | None = None
    probabilities: list[list[float] | None] | None = None
    """For each row, in the order of `classes`."""
    scores: list[Figure] | None = None
    """In place of probabilities, for least squares on two classes."""
    threshold: float | None = None
    lower: list[Figure] | None = None
    upper: list[Figure] | None = None
    baseline: float | list[Figure] | None = None
    """With more than two classes there is one a row, and it and the contributions are the predicted class's."""
    contributions: list[dict[str, Figure] | None] | None = None
    kept: dict[str, list[Label | None]] | None = None
    warnings: list[Notice]


def _query_parameters() -> list[dict[str, Any]]:
    properties = FileOptions.model_json_schema()["properties"]
    properties["model"]["description"] = "Required for a file. An option in the query overrides a JSON body's."
    return [
        {
            "name": name,
            "in": "query",
            "description": schema.pop("description", ""),
            # Swagger UI would send a default, which would override the body's option.
            "schema": {key: value for key, value in schema.items() if key != "default"},
        }
        for name, schema in properties.items()
        if name != "kind"
    ]


_TABLES = {CSV: {"schema": {"type": "string"}}, ARROW: A_FILE}


@router.post(
    "/predict",
    name="predict",
    summary="Predict",
    response_model=Predictions,
    responses={200: {"content": _TABLES}, **problems(404, 413, 429)},
    openapi_extra={
        "parameters": _query_parameters(),
        "requestBody": {"content": {BINARY: A_FILE}},
    },
)
@RouteRules(handler=predict, for_predict_keys=True, is_quiet=True)
async def predict_rows(request: Annotated[PredictRequest, Body(openapi_examples=PREDICT)]) -> None:
    """Send JSON, or any file that /datasets reads with `?model=...` and the options in the query.

    `Accept` picks JSON, CSV or Arrow. CSV and Arrow answers carry the model's id and the warnings' codes in the
    headers `Betahat-Model` and `Betahat-Warnings`.
    """
    raise AssertionError("The middleware sends POST /predict to its handler; this route only describes it.")
