"""The figures of an evaluation, as callers see them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Figure = float | None
Interval = Annotated[list[Figure], Field(min_length=2, max_length=2)] | None


class Described(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Metrics(Described):
    """Those that do not apply are left out, and undefined ones are null. Several classes give macro averages."""

    mse: Figure = None
    rmse: Figure = None
    mae: Figure = None
    r2: Figure = None
    deviance: Figure = None
    """With a `family`: the mean deviance."""
    d2: Figure = None
    """The share of the deviance around the mean, or the overall rate, that the model explains."""
    gini: Figure = None
    """How well predictions rank the rows by their target, where 1 is perfectly."""
    auc: Figure = None
    auc_interval: Interval = None
    """DeLong's 95% interval."""
    accuracy: Figure = None
    sensitivity: Figure = None
    specificity: Figure = None
    precision: Figure = None
    f1: Figure = None
    ks: Figure = None
    average_precision: Figure = None
    log_loss: Figure = None
    brier: Figure = None
    cost: Figure = None
    """With `costs`: what the mistakes cost, for each row."""


class ConfusionMatrix(Described):
    labels: list[bool | int | float | str | None]
    counts: list[list[int | float]]
    """Actual by predicted. With weights, sums of weights."""
    threshold: Figure = None
    tp: int | Figure = None
    fn: int | Figure = None
    fp: int | Figure = None
    tn: int | Figure = None


class Roc(Described):
    fpr: list[float]
    tpr: list[float]
    thresholds: list[Figure]
    """The first is null: nothing is called positive."""


class PrecisionRecall(Described):
    precision: list[Figure]
    recall: list[float]
    thresholds: list[float]


class Lift(Described):
    fraction: list[float]
    """The share of all rows taken, from the highest score down."""
    gain: list[float]
    """The share of all positives among them."""
    lift: list[Figure]


class Calibration(Described):
    """Ten bins of equal width; empty ones are left out."""

    predicted: list[float]
    observed: list[float]
    count: list[float]
    slope: Figure
    """Of a logistic regression of the outcome on the predicted log-odds. Below 1, predictions are too extreme."""
    intercept: Figure


class Curves(Described):
    roc: Roc | None = None
    precision_recall: PrecisionRecall | None = None
    lift: Lift | None = None
    calibration: Calibration | None = None
    best_threshold: Figure = None
    """The threshold with the greatest sensitivity + specificity or, with `costs`, the least cost."""


class ClassEvaluation(Curves):
    """One class against the rest."""

    class_: bool | int | float | str = Field(alias="class")
    metrics: Metrics


class Histogram(Described):
    edges: list[Figure]
    counts: list[int]


class Residuals(Described):
    """Actual minus predicted."""

    min: Figure
    q1: Figure
    median: Figure
    q3: Figure
    max: Figure
    histogram: Histogram


class Comparison(Described):
    model: str
    """The id of the model compared with."""
    metric: str
    difference: Figure
    """This model's metric minus the other's."""
    interval: Interval
    p_value: Figure


class Group(Described):
    value: bool | int | float | str | None
    """A level, a month such as `2027-01`, or null for the rows that have no value."""
    rows: int
    weight: float
    """The sum of the rows' weights, or without weights their number."""
    metrics: Metrics
