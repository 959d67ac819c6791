"""What a request for predictions may ask for, and its result."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import Field, model_validator

from betahat.errors import Invalid, Notice
from betahat.models.checks import OnUnknown
from betahat.models.scorer import Interval, Scorer, Scores
from betahat.options import ColumnName, ColumnNames, Options

ModelReference = Annotated[str, Field(max_length=250)]
JsonRows = Annotated[list[dict[str, Any] | list[Any]], Field(min_length=1)]
KeptColumns = dict[str, list[Any] | pa.ChunkedArray]


class PredictOptions(Options):
    model: ModelReference
    """An id, `name`, `name:3` or `name@alias`."""
    threshold: float | None = None
    """The positive class is predicted at or above it. By default it is the model's own."""
    probabilities: bool = True
    """`false` gives labels only."""
    interval: float | None = Field(None, gt=0, lt=1)
    """The level of an interval, such as 0.95: for unpenalised linear fits and Bayesian ridge."""
    interval_of: Literal["prediction", "mean"] | None = None
    """In least squares it is by default for a new row's value. Otherwise it is for the mean or the probability."""
    explain: bool = False
    """Adds each input's contribution. With the baseline they sum to the prediction, on the scale of any link."""
    keep: list[ColumnName] = Field([], max_length=1000)
    """Columns to pass through, such as an id."""
    on_unknown: OnUnknown = "refuse"
    """For an unseen level, or a null that the model cannot impute: a 422, the training average, or a null.

    `skip` also gives a null where a formula has no finite value.
    """
    drift: bool = True
    """`false` keeps these rows out of the model's drift, as for a what-if or a probe."""

    def check(self, scorer: Scorer) -> None:
        """Refuse an option that does not apply to this model."""
        if self.threshold is not None:
            check_threshold(self.threshold, len(scorer.classes or ()), scorer.outcome.probabilities)
        family = scorer.model.family
        if self.interval is not None and not scorer.has_intervals:
            detail = "Intervals need `bayesian_ridge`, or a linear fit that has no penalty, at most two classes, "
            raise Invalid(
                "invalid_option", detail + "more rows than terms and no `partly_listed` category.", "/interval"
            )
        if self.interval_of is not None and self.interval is None:
            raise Invalid("invalid_option", "`interval_of` needs an `interval`, such as 0.95.", "/interval_of")
        if self.interval_of == "prediction" and not family.is_least_squares:
            detail = "Only least squares has intervals for a new row's value. This model's are for its mean."
            raise Invalid("invalid_option", detail, "/interval_of")

    def interval_for(self, scorer: Scorer) -> Interval | None:
        if self.interval is None:
            return None
        return Interval(self.interval, of_mean=self.interval_of == "mean" or not scorer.model.family.is_least_squares)

    def optional_input(self, scorer: Scorer) -> str | None:
        """The column of weights, if the answer depends on it where the rows bring it."""
        interval = self.interval_for(scorer)
        column = scorer.precision_column if interval and not interval.of_mean else None
        return None if column in scorer.expected else column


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


DEFAULT_OPTIONS = PredictOptions(model="")


@dataclass(frozen=True)
class Prediction:
    """Scored rows, with all that an answer needs."""

    scorer: Scorer
    options: PredictOptions
    scores: Scores
    kept: KeptColumns
    warnings: list[Notice]

    @property
    def rows(self) -> int:
        return len(self.scores.predicted)
