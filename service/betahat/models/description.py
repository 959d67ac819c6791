"""A model as callers see it."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from betahat.errors import Notice
from betahat.metrics.schema import Described, Figure, Interval, Metrics
from betahat.options import Label
from betahat.tables.stored import Kind


class ModelInput(Described):
    name: str
    kind: Kind
    levels: list[Label] | None = None
    """A category's levels: up to 1,000."""
    baseline: Label | None = None
    """The level that a category's coefficients are measured from."""
    nullable: bool
    """Whether the training file had missing values here, so that a null is accepted."""


class RowCounts(Described):
    train: int
    holdout: int
    dropped: int


class Bootstrap(Described):
    std: Figure
    interval: Interval
    """The middle 95% of the resamples' estimates."""
    selected: float
    """The share of resamples in which the coefficient is not zero."""


class Coefficient(Described):
    term: str
    """`(intercept)`, `x`, `x^2`, `a*b`, `sex=M` or `x is missing`."""
    class_: Label | None = Field(None, alias="class")
    """With more than two classes."""
    estimate: Figure
    """In original units. Null for a term that follows from those before it."""
    standardized: Figure = None
    """The estimate times the term's SD."""
    std_error: Figure = None
    """For Bayesian ridge, the posterior SD."""
    statistic: Figure = None
    """t where the dispersion is estimated, else z."""
    p_value: Figure = None
    interval: Interval = None
    robust_std_error: Figure = None
    """HC3."""
    vif: Figure = None
    ratio: Figure = None
    """Under a log or logit link: what one more unit multiplies the mean or the odds by."""
    ratio_interval: Interval = None
    odds_ratio: Figure = None
    bootstrap: Bootstrap | None = None


class PartlyListed(Described):
    """A category with too many terms to list. GET /models/{ref}/coefficients pages through them all."""

    feature: str
    terms: int = Field(ge=0)
    listed: int = Field(ge=0)
    """How many of them, from the first, are in `coefficients`."""


class JointTest(Described):
    """Wald's test that all of a feature's coefficients are zero."""

    feature: str
    df: int
    statistic: Figure
    """F where the dispersion is estimated, else chi-square."""
    p_value: Figure


class Importance(Described):
    feature: str
    importance: float
    """Its share of the gain of all splits."""


class Statistics(Described):
    """As R defines them. Those that do not apply are left out."""

    r2: Figure = None
    adjusted_r2: Figure = None
    sigma: Figure = None
    f: Figure = None
    f_p_value: Figure = None
    df_model: Figure = None
    df_residual: Figure = None
    deviance: Figure = None
    null_deviance: Figure = None
    log_likelihood: Figure = None
    aic: Figure = None
    bic: Figure = None
    dispersion: Figure = None
    """Pearson's, where the family estimates it, else 1."""
    theta: Figure = None
    """The negative binomial's variance is mean + mean^2 / theta."""


class Candidate(Described):
    """It also has the values that set it apart, such as `alpha`, `C`, `degree`, `size` or `step`."""

    model_config = ConfigDict(extra="allow")

    score: Figure
    std_error: Figure
    train_score: Figure = None
    """When degrees are compared: the same metric on the training rows."""
    largest_coefficient: Figure = None
    """When degrees are compared."""


class Tuning(Described):
    by: str
    metric: str
    rule: str
    chosen: int
    """The chosen candidate's position."""
    candidates: list[Candidate]


class Step(Described):
    """A move of stepwise or LARS, or the best subset of one size."""

    action: Literal["add", "drop"] | None = None
    feature: str | None = None
    size: int | None = None
    features: list[str] | None = None
    score: Figure
    """The criterion, metric or p-value that `select` goes by."""


class Contender(Described):
    algorithm: str
    request: dict[str, Any]
    """It can be sent to /train as it is."""
    metric: str
    value: Figure
    difference: Figure
    """From the best, on the same rows."""
    interval: Interval
    """95%, of the difference."""
    chosen: bool


class ModelMetrics(Described):
    train: Metrics
    cv: Metrics | None = None
    holdout: Metrics | None = None


class Headline(Described):
    """The one metric to judge a model by."""

    on: Literal["holdout", "cv", "train"]
    metric: str
    value: Figure


class ModelSummary(Described):
    id: str
    name: str | None
    version: int | None
    aliases: list[str]
    tags: dict[str, str] = Field({})
    dataset: str
    created_at: str
    algorithm: str
    task: Literal["regression", "classification"]
    target: str
    rows: RowCounts
    headline: Headline


class Model(ModelSummary):
    classes: list[Label] | None
    """With two, the positive one is last."""
    positive_class: Label | None
    threshold: float | None = None
    """The positive class is predicted at or above it."""
    features: list[str] | None = None
    """The columns that the fit could use."""
    inputs: list[ModelInput]
    """What /predict needs."""
    request: dict[str, Any]
    """The request, with its defaults."""
    params: dict[str, Any]
    """The values that were given or tuned."""
    objective: str
    """What the fit minimises."""
    coefficients: list[Coefficient]
    partly_listed: PartlyListed | None = None
    tests: list[JointTest] | None = None
    """For an unpenalised fit: each feature or interaction that R's `drop1` would try."""
    importances: list[Importance] | None
    """For gradient boosting."""
    statistics: Statistics
    metrics: ModelMetrics
    tuning: Tuning | None
    steps: list[Step] | None
    leaderboard: list[Contender] | None = None
    """For `auto`: what it tried, best first."""
    warnings: list[Notice]
