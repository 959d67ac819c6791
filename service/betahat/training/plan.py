"""What a request asks of a dataset's columns, settled from their summaries without reading a row."""

from dataclasses import dataclass

from betahat.errors import Invalid, Notice
from betahat.families import AnyFamily, Gaussian, binomial, for_classes, log_linear
from betahat.formula.expressions import columns_in
from betahat.tables.schema import Column, TableInfo
from betahat.training.formulas import Expressions, Offset, Target, Terms, columns_of
from betahat.training.options import FamilyOptions, TrainOptions
from betahat.training.planning.features import MissingPolicy, choose_features
from betahat.training.planning.names import check_names, dividers_of
from betahat.training.planning.target import (
    check_target,
    fits_least_squares,
    is_classification,
    is_zero_or_one,
    summary_of,
)
from betahat.training.traits import AlgorithmTraits

DEFAULT_POWER = 1.5


@dataclass(frozen=True)
class ColumnPlan:
    rows: int
    columns: dict[str, Column]
    target: Column
    classification: bool
    features: list[Column]
    # The features that are treated as categories.
    categories: set[str]
    # The columns that say which rows belong together, by role (group, time or cluster), each after its option.
    dividers: dict[str, tuple[str, str]]
    missing: MissingPolicy
    traits: AlgorithmTraits
    warnings: list[Notice]
    options: TrainOptions
    # What the request's texts come to, but for the positions of any levels that they name.
    left_side: Target
    terms: Terms | None
    # A formula with its dots spelt out, and what they stand for.
    pinned_formula: str | None
    default_columns: list[str]
    offset: Offset | None

    @property
    def zero_or_one(self) -> bool:
        is_fitted_as_it_is = self.classification or not (self.left_side.logarithm or self.offset)
        return is_zero_or_one(self.target) and is_fitted_as_it_is

    @property
    def intercept(self) -> bool:
        return self.terms.intercept if self.terms else getattr(self.options, "intercept", True)

    def family(self, classes: int) -> AnyFamily:
        options = self.options
        if isinstance(options, FamilyOptions) and options.family == "binomial" and options.link != "log":
            return binomial(options.link or "logit", self.classification)
        if isinstance(options, FamilyOptions) and options.family:
            return log_linear(options.family, options.power or DEFAULT_POWER)
        return for_classes(classes) if self.classification and self.traits.gives_probabilities else Gaussian()

    @property
    def likely_classes(self) -> int:
        """The number of classes, as far as the summaries tell. They do not count those of a numeric target."""
        distinct = None if self.options.where else self.target.distinct
        return max(distinct or 2, 2) if self.classification else 0

    @property
    def likely_family(self) -> AnyFamily:
        return self.family(self.likely_classes)


def plan_columns(info: TableInfo, options: TrainOptions, traits: AlgorithmTraits) -> ColumnPlan:
    columns = {column.name: column for column in info.columns}
    check_names(columns, options)
    if options.cv and options.cv.folds == "loo" and not traits.leaves_one_out:
        detail = "Leave-one-out has a closed form only for `ols` and `ridge`. Give a number of `folds`."
        raise Invalid("invalid_cv", detail, "/cv/folds")
    expressions = Expressions(options, {name: column.kind for name, column in columns.items()}, lambda name: None)
    # Binding `where` is what checks it.
    expressions.where()
    left_side = expressions.target(takes_logarithms=fits_least_squares(options, traits))
    target = summary_of(left_side, columns)
    classification = is_classification(target, left_side, options, traits)
    check_target(target, info.rows, classification, traits if options.where is None else None)
    missing: MissingPolicy = "drop if few" if traits.drops_missing else "impute"
    if options.missing != "auto":
        missing = options.missing
    features: list[Column] = []
    warnings: list[Notice] = []
    if expressions.uses_default_columns():
        features, warnings = choose_features(columns, info.rows, options, missing, columns_in(left_side.expression))
        if not features:
            causes = " ".join(warning.message for warning in warnings)
            raise Invalid("no_features", f"No column is left to predict from. {causes}".strip(), "/features")
    defaults = [column.name for column in features]
    terms, offset = expressions.right_side(defaults, left_side)
    if terms is not None:
        used = columns_of(terms)
        features = [columns[name] for name in used]
        warnings = [warning for warning in warnings if not set(warning.columns or ()) <= set(used)]
    return ColumnPlan(
        rows=info.rows,
        columns=columns,
        target=target,
        classification=classification,
        features=features,
        categories={c.name for c in features if c.kind in ("categorical", "boolean")} | set(options.categorical),
        dividers=dividers_of(options),
        missing=missing,
        traits=traits,
        warnings=warnings,
        options=options,
        left_side=left_side,
        terms=terms,
        pinned_formula=expressions.pinned(defaults),
        default_columns=defaults,
        offset=offset,
    )
