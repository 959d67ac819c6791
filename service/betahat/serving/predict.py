"""POST /predict: from rows in any form to their scores."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import Field, model_validator

from betahat.errors import Invalid, Notice
from betahat.metrics.evaluation import DEFAULT_THRESHOLD
from betahat.models.scorer import Scorer, Scores
from betahat.models.values import OnUnknown, Values
from betahat.options import ColumnName, ColumnNames, Options
from betahat.serving.rows import file_inputs, json_columns, typed_table
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.datasets import StoredDataset
from betahat.tables.schema import ReadOptions

ModelReference = Annotated[str, Field(max_length=250)]
JsonRows = Annotated[list[dict[str, Any] | list[Any]], Field(min_length=1)]


class PredictOptions(Options):
    model: ModelReference
    """An id, `name`, `name:3` or `name@alias`."""
    threshold: float | None = None
    """The positive class is predicted at or above it; 0.5 by default."""
    probabilities: bool = True
    """`false` gives labels only."""
    interval: float | None = Field(None, gt=0, lt=1)
    """The level of a prediction interval, such as 0.95: for OLS, stepwise, best subset and Bayesian ridge."""
    explain: bool = False
    """Adds each input's contribution. With the baseline they sum to the prediction, or its log-odds."""
    keep: list[ColumnName] = Field([], max_length=1000)
    """Columns to pass through, such as an id."""
    on_unknown: OnUnknown = "refuse"
    """For an unseen level, or a null that the model cannot impute: a 422, the training average, or a null."""

    def check(self, scorer: Scorer) -> None:
        if self.threshold is not None:
            check_threshold(self.threshold, len(scorer.classes or ()), scorer.outcome.probabilities)
        if self.interval is not None and not (scorer.linear and scorer.linear.uncertainty):
            detail = "Intervals need `bayesian_ridge`, or least squares with no penalty and more rows than terms."
            raise Invalid("invalid_option", detail, "/interval")


def check_threshold(threshold: float, classes: int, probabilities: bool) -> None:
    if classes != 2:
        detail = "A `threshold` needs a classifier of two classes. For a 0/1 number, train with a `positive_class`."
        raise Invalid("invalid_option", detail, "/threshold")
    if probabilities and not 0 <= threshold <= 1:
        raise Invalid("invalid_option", "A `threshold` on probabilities lies between 0 and 1.", "/threshold")


class PredictRequest(PredictOptions):
    """Give `rows` as objects, `columns` with `rows` as arrays, or `dataset`."""

    rows: JsonRows | None = None
    """Values are matched by name and read with the model's kinds. Extra columns are ignored."""
    columns: ColumnNames | None = None
    dataset: Annotated[str, Field(max_length=200)] | None = None
    """A stored dataset's id or name."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.rows is None) == (self.dataset is None) or (self.columns is not None and self.rows is None):
            raise ValueError("give `rows`, with `columns` if they are arrays, or else `dataset`")
        return self


@dataclass(frozen=True)
class Prediction:
    scorer: Scorer
    options: PredictOptions
    scores: Scores
    kept: dict[str, list[Any] | pa.ChunkedArray] = field(default_factory=dict)
    reading_warnings: list[Notice] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return len(self.scores.predicted)

    @property
    def threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.options.threshold is None else self.options.threshold

    @property
    def warnings(self) -> list[Notice]:
        return [*self.reading_warnings, *self.scores.warnings]


def _score(scorer: Scorer, options: PredictOptions, rows: pa.Table | list[Values]) -> Scores:
    options.check(scorer)
    return scorer.score(rows, options.on_unknown, options.interval, options.explain)


def predict_values(scorer: Scorer, options: PredictOptions, values: Values) -> Prediction:
    return Prediction(scorer, options, _score(scorer, options, [values]))


def predict_json(store: Store, settings: Settings, scorer: Scorer, request: PredictRequest) -> Prediction:
    if request.rows is None:
        return predict_file(settings, scorer, request, store.datasets.get(request.dataset or ""), ReadOptions())
    cells = json_columns(request.rows, request.columns, {**scorer.expected, **dict.fromkeys(request.keep)})
    for name in request.keep:
        if not set(map(type, cells[name])).isdisjoint((list, dict)):
            raise Invalid("invalid_value", "A column to `keep` holds a list or an object. Send single values.", "/keep")
    table = typed_table(cells, len(request.rows), scorer.expected, scorer.read_as)
    return Prediction(scorer, request, _score(scorer, request, table), {name: cells[name] for name in request.keep})


def predict_file(
    settings: Settings,
    scorer: Scorer,
    options: PredictOptions,
    source: Path | pa.Buffer | StoredDataset,
    reading: ReadOptions,
) -> Prediction:
    options.check(scorer)
    inputs = file_inputs(source, scorer.expected, options.keep, reading, scorer.read_as, settings)
    kept = dict(zip(inputs.kept.column_names, inputs.kept.columns, strict=True))
    return Prediction(scorer, options, _score(scorer, options, inputs.values), kept, inputs.warnings)
