"""The options that say which columns and rows a model learns from."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from betahat.options import ColumnName, ColumnNames, Label, Options

DEFAULT_FOLDS, MOST_FOLDS = 5, 100


class Holdout(Options):
    """Rows kept out of training: `fraction` (with `time` for the latest), `every`, or `column` and `value`."""

    fraction: float | None = Field(None, gt=0, lt=1)
    """The share of rows, drawn at random and stratified for classes."""
    time: ColumnName | None = None
    """A date or number column: the latest `fraction` of the rows is held out."""
    every: int | None = Field(None, ge=2, le=10**9)
    """With 3, rows 0, 3, 6, ... are held out."""
    column: ColumnName | None = None
    value: Label | None = None
    """Rows where `column` has this value are held out."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.given() not in ({"fraction"}, {"fraction", "time"}, {"every"}, {"column", "value"}):
            raise ValueError("give `fraction` (alone or with `time`), `every`, or `column` with `value`")
        return self


class CrossValidation(Options):
    """Folds of the training rows: `folds` (with `group` or `time` if needed), or `column`."""

    folds: Annotated[int, Field(ge=2, le=MOST_FOLDS)] | Literal["loo"] | None = None
    """The number of folds, 5 by default, or `loo` to leave out one row at a time (OLS and ridge)."""
    column: ColumnName | None = None
    """A column that names each row's fold."""
    group: ColumnName | None = None
    """Rows that share a value of this column share a fold."""
    time: ColumnName | None = None
    """A date or number column: each fold trains on earlier rows only."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = self.given()
        if len(given - {"folds"}) > 1 or (len(given) > 1 and (self.column or self.folds == "loo")):
            raise ValueError("give `column` alone, or a number of `folds` with one of `group` and `time`")
        return self


class DataOptions(Options):
    target: ColumnName
    """The column to predict."""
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
    missing: Literal["auto", "drop", "impute", "error"] = "auto"
    """What to do with gaps in features. `auto` drops the rows for unpenalised fits and imputes otherwise."""
    holdout: Holdout | None = None
    cv: CrossValidation | None = Field(default_factory=lambda: CrossValidation(folds=DEFAULT_FOLDS))
    """Five shuffled folds by default, stratified for classes. `null` turns cross-validation off."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same request on the same data gives the same model."""

    def row_columns(self) -> dict[str, str]:
        """The columns that weigh or divide the rows, by the pointer to the option that names each."""
        named = {"/weights": self.weights}
        if self.holdout:
            named |= {"/holdout/column": self.holdout.column, "/holdout/time": self.holdout.time}
        if self.cv:
            named |= {"/cv/column": self.cv.column, "/cv/group": self.cv.group, "/cv/time": self.cv.time}
        return {pointer: name for pointer, name in named.items() if name is not None}
