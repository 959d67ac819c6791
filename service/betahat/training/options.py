"""The options that algorithms share. They are plain data: each docstring is a field's text in Swagger UI."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from betahat.families import FamilyName
from betahat.formula.syntax import MOST_CHARACTERS
from betahat.models.spec import WeightKind
from betahat.names import Name, Tags
from betahat.options import ColumnName, ColumnNames, Costs, Label, Options

T = TypeVar("T")

DEFAULT_FOLDS, MOST_FOLDS = 5, 100
SAID_BY_A_FORMULA = ("target", "features", "exclude", "categorical", "degree", "interactions", "intercept")

By = Literal["cv", "holdout", "aic", "bic", "p_value"]
Metric = Literal["mse", "mae", "auc", "log_loss", "deviance"]


def _in_range(strength: float) -> float:
    if not 1e-100 <= strength <= 1e100:
        raise ValueError("give a positive number, from 1e-100 to 1e100. `ols` and `logistic` fit with no penalty")
    return strength


# A list is told from a number before validation, so that a fault is reported once, not for both forms.
_BY_FORM = Discriminator(lambda value: "list" if isinstance(value, list) else "one")
_Many = Annotated[list[T], Field(min_length=1, max_length=1000), Tag("list")]
OneOrMany = Annotated[Annotated[T, Tag("one")] | _Many[T], _BY_FORM]

Degrees = OneOrMany[Annotated[int, Field(ge=1, le=20)]]
Strengths = OneOrMany[Annotated[float, AfterValidator(_in_range), Field(json_schema_extra={"exclusiveMinimum": 0})]]
Ratios = OneOrMany[Annotated[float, Field(ge=0, le=1)]]
Pair = Annotated[list[ColumnName], Field(min_length=2, max_length=2)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Folds = Annotated[int, Field(ge=2, le=MOST_FOLDS)] | Literal["loo"]
SelectionRule = Literal["best", "1se"]


def as_list(value: T | list[T]) -> list[T]:
    return list(dict.fromkeys(value)) if isinstance(value, list) else [value]


class Holdout(Options):
    """Rows kept out of training: `fraction` (with `time` or `group`), `every`, or `column` and `value`."""

    fraction: Fraction | None = None
    """The share of rows, drawn at random and stratified for classes."""
    time: ColumnName | None = None
    """A date or number column: the latest `fraction` of the rows is held out."""
    group: ColumnName | None = None
    """Whole groups are held out: rows that share a value of this column. By default it is `cv.group`."""
    every: int | None = Field(None, ge=2, le=10**9)
    """With 3, rows 0, 3, 6, ... are held out."""
    column: ColumnName | None = None
    value: Label | None = None
    """Rows where `column` has this value are held out."""
    refit: bool = False
    """After judging on the holdout, fit the served model to all the rows."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        forms = {"fraction"}, {"fraction", "time"}, {"fraction", "group"}, {"every"}, {"column", "value"}
        if self.given() - {"refit"} not in forms:
            raise ValueError("give `fraction` (alone, or with `time` or `group`), `every`, or `column` with `value`")
        return self


class CrossValidation(Options):
    """Folds of the training rows: `folds` (with `group` or `time` if needed), or `column`."""

    folds: Folds | None = None
    """The number of folds, 5 by default, or `loo` to leave out one row at a time (OLS and ridge)."""
    column: ColumnName | None = None
    """A column that names each row's fold."""
    group: ColumnName | None = None
    """Rows that share a value of this column stay together in every split, and their errors are clustered."""
    time: ColumnName | None = None
    """A date or number column: each fold trains on earlier rows only."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = self.given()
        if len(given - {"folds"}) > 1 or (len(given) > 1 and (self.column or self.folds == "loo")):
            raise ValueError("give `column` alone, or a number of `folds` with one of `group` and `time`")
        return self


class Select(Options):
    """How to choose among the candidates. Ties go to the simpler model."""

    by: By | None = None
    """`cv` by default, or `aic` for stepwise and best subset unless there is a group or sampling weights.

    `p_value` is for stepwise.
    """
    metric: Metric | None = None
    """For `cv` and `holdout`: `mse` by default, `log_loss` for probabilities, or `deviance` with a `family`."""
    rule: SelectionRule = "best"
    """`1se` takes the simplest candidate within one standard error of the best."""


class Cluster(Options):
    cluster: ColumnName
    """Rows that share a value of this column may share their errors."""


def _ordered_bounds(bounds: list[float | None]) -> list[float | None]:
    lower, upper = bounds
    if lower is not None and upper is not None and lower > upper:
        raise ValueError("give the lower bound first")
    return bounds


Bounds = Annotated[list[float | None], Field(min_length=2, max_length=2), AfterValidator(_ordered_bounds)]
Multiple = Annotated[float, Field(ge=0, le=1e12)]
ClassWeights = Annotated[dict[ColumnName, Annotated[float, Field(ge=1e-12, le=1e12)]], Field(max_length=100)]


def _holdout_in_full(value: Any) -> Any:
    if value is False:
        return None
    return {"fraction": value} if type(value) in (int, float) else value


def _cv_in_full(value: Any) -> Any:
    if isinstance(value, bool):
        return {"folds": DEFAULT_FOLDS} if value else None
    return {"folds": value} if isinstance(value, int | float | str) else value


def _select_in_full(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return {"rule": value} if value in ("best", "1se") else {"by": value}


HoldoutOrFraction = Annotated[
    Holdout | None, BeforeValidator(_holdout_in_full, json_schema_input_type=Holdout | Fraction | Literal[False] | None)
]
CvOrFolds = Annotated[
    CrossValidation | None, BeforeValidator(_cv_in_full, json_schema_input_type=CrossValidation | Folds | bool | None)
]
SelectOrWord = Annotated[
    Select | None, BeforeValidator(_select_in_full, json_schema_input_type=Select | By | SelectionRule | None)
]


class TrainOptions(Options):
    dataset: str = Field(max_length=200)
    """A dataset's id or name."""
    algorithm: str
    name: Name | None = None
    """Training again under a name makes its next version."""
    tags: Tags = Field({})
    """Text labels to find the model by, such as `{"team": "growth"}`."""
    target: ColumnName | None = None
    """The column to predict. Give this or a `formula`."""
    formula: str | None = Field(None, max_length=MOST_CHARACTERS)
    """The target and the terms as in R, such as `log(wage) ~ ns(age, 3) + gender * education`."""
    where: str | None = Field(None, max_length=MOST_CHARACTERS)
    """Trains on the rows where this is true, such as `age >= 25 & union == 'no'`."""
    features: ColumnNames | None = None
    """The columns to predict from. By default every usable one but identifiers and dates."""
    exclude: ColumnNames = Field([])
    """Columns to leave out."""
    categorical: ColumnNames = Field([])
    """Number columns to treat as categories."""
    task: Literal["regression", "classification"] | None = None
    """By default it follows from the target and the algorithm."""
    positive_class: Label | None = None
    """By default 1, true or yes, else the rarer class. A new version keeps the last one's."""
    weights: ColumnName | None = None
    """A column of non-negative row weights."""
    weights_are: WeightKind | None = None
    """`precision` as in R's `lm`, `frequency` for counts of rows, or `sampling` for survey weights.

    By default `precision`; for classes, `frequency` if every weight is whole, else `sampling`.
    """
    class_weight: Literal["balanced"] | ClassWeights | None = None
    """A weight for each class, in the fit alone. Such a fit has no p-values."""
    missing: Literal["auto", "drop", "impute", "error"] = "auto"
    """For missing values in features. `auto` imputes, but for an unpenalised fit drops the rows if they are few."""
    holdout: HoldoutOrFraction = None
    """Rows kept out of training. A number is their `fraction`."""
    cv: CvOrFolds = Field(default_factory=lambda: CrossValidation(folds=DEFAULT_FOLDS))
    """Five shuffled folds by default, stratified for classes. A number is the `folds`, and `false` turns it off."""
    errors: Literal["classical", "hc0", "hc1", "hc2", "hc3"] | Cluster | None = None
    """The standard errors behind every test. By default classical, clustered by a group, or `hc3` for surveys."""
    limits: dict[ColumnName, Bounds] = Field({}, max_length=10_000)
    """Bounds on coefficients in original units, by term or column, such as `{"age": [0, null]}`."""
    penalty_factors: dict[ColumnName, Multiple] = Field({}, max_length=10_000)
    """What multiplies the penalty of a term or column. Stepwise and best subset always keep a feature at 0."""
    threshold: float | None = None
    """The positive class is predicted at or above it: 0.5 by default."""
    costs: Costs | None = None
    """Chooses the threshold that costs least on out-of-fold rows."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same request on the same data gives the same model."""

    @model_validator(mode="after")
    def _formula_stands_alone(self) -> Self:
        fields = type(self).model_fields
        for name in SAID_BY_A_FORMULA if self.formula is not None else ():
            if name in fields and getattr(self, name) != fields[name].default:
                raise ValueError(f"a `formula` stands in place of `{name}`, so give only one of them")
        return self


class FamilyOptions(TrainOptions):
    family: FamilyName | None = None
    """How the target varies around its mean. By default numbers get least squares, and classes logistic fits."""
    link: Literal["log", "logit", "probit", "cloglog"] | None = None
    """`log`; or for `binomial`, `logit` by default."""
    power: float | None = Field(None, gt=1, lt=2)
    """For `tweedie`: the variance grows as the mean to this power, 1.5 by default."""
    exposure: ColumnName | None = None
    """A positive column that the mean is proportional to, such as years at risk. /predict needs it too."""

    @model_validator(mode="after")
    def _options_fit_the_family(self) -> Self:
        if self.family is None and (self.link or self.exposure is not None):
            raise ValueError("`link` and `exposure` need a `family`, such as `poisson`")
        if self.power is not None and self.family != "tweedie":
            raise ValueError("`power` goes with the `family` `tweedie`")
        if self.link and (self.link == "log") == (self.family == "binomial"):
            raise ValueError("the `link` of `binomial` is `logit`, `probit` or `cloglog`, and of other families `log`")
        if self.exposure is not None and self.family == "binomial" and self.link != "cloglog":
            raise ValueError("with `binomial`, give the trials as `weights`. An `exposure` needs the link `cloglog`")
        return self


class LinearOptions(TrainOptions):
    intercept: bool = True
    """It is never penalised."""
    standardize: bool = True
    """Penalties act on terms scaled by their SD. Estimates are always in original units."""
    degree: Degrees = 1
    """Powers and products of the numeric features up to this degree. A list is tuned."""
    interactions: list[Pair] = Field([], max_length=10_000)
    """Pairs of features whose products are terms too."""
    select: SelectOrWord = None
    """How to choose among candidates. A word is its `rule` or its `by`."""
    bootstrap: int = Field(0, ge=0, le=10_000)
    """Resamples for each coefficient's spread, interval and share of non-zero fits."""
