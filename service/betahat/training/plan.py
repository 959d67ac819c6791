"""What a request asks of a dataset's columns, settled from their summaries without reading a row."""

from dataclasses import dataclass
from typing import Literal

from betahat.errors import Invalid, Notice, listing, quote
from betahat.families import AnyFamily, Gaussian, binomial, for_classes, log_linear
from betahat.formula.expressions import Column as ColumnValue
from betahat.formula.expressions import columns_in
from betahat.tables.schema import Column, TableInfo, find_column
from betahat.training.formulas import Expressions, Offset, Target, Terms, columns_of
from betahat.training.options import Cluster, FamilyOptions, LinearOptions, TrainOptions
from betahat.training.traits import AlgorithmTraits

MOST_CLASSES = 100
DEFAULT_POWER = 1.5
# Text with more levels than this, and fewer rows for each, names things instead of grouping them.
MOST_LEVELS_OF_FEW_ROWS, FEWEST_ROWS_A_LEVEL = 100, 5

MissingPolicy = Literal["drop", "drop if few", "impute", "error"]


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


def is_zero_or_one(column: Column) -> bool:
    return column.kind == "boolean" or (bool(column.integer) and (column.min, column.max) == (0, 1))


def plan_columns(info: TableInfo, options: TrainOptions, traits: AlgorithmTraits) -> ColumnPlan:
    columns = {column.name: column for column in info.columns}
    _check_names(columns, options)
    if options.cv and options.cv.folds == "loo" and not traits.leaves_one_out:
        detail = "Leave-one-out has a closed form only for `ols` and `ridge`. Give a number of `folds`."
        raise Invalid("invalid_cv", detail, "/cv/folds")
    expressions = Expressions(options, {name: column.kind for name, column in columns.items()}, lambda name: None)
    expressions.where()
    takes_logarithms = traits.classifies != "always" and options.task != "classification" and not _family_of(options)
    left_side = expressions.target(takes_logarithms and options.positive_class is None)
    target = _summary_of(left_side, columns)
    classification = _is_classification(target, left_side, options, traits)
    _check_target(target, info.rows, classification, traits if options.where is None else None)
    missing: MissingPolicy = "drop if few" if traits.drops_missing else "impute"
    if options.missing != "auto":
        missing = options.missing
    features: list[Column] = []
    warnings: list[Notice] = []
    if expressions.uses_default_columns():
        features, warnings = _choose_features(columns, info.rows, options, missing, columns_in(left_side.expression))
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
        dividers=_dividers(options),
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


def _family_of(options: TrainOptions) -> str | None:
    return options.family if isinstance(options, FamilyOptions) else None


def _summary_of(target: Target, columns: dict[str, Column]) -> Column:
    """What is known of the target before its rows are read."""
    if isinstance(target.expression, ColumnValue):
        return columns[target.name]
    return Column(name=target.name, kind=target.kind, missing=0)


def constant_warning(names: list[str]) -> Notice:
    message = f"Left out, as the training rows hold at most one value of each: {listing(names)}."
    return Notice(code="constant", message=message, columns=names)


def _row_columns(options: TrainOptions) -> dict[str, str]:
    """The columns that weigh, expose or divide the rows, by the pointer to the option that names each."""
    named = {"/weights": options.weights, "/exposure": options.exposure if isinstance(options, FamilyOptions) else None}
    if holdout := options.holdout:
        named |= {"/holdout/column": holdout.column, "/holdout/group": holdout.group, "/holdout/time": holdout.time}
    if cv := options.cv:
        named |= {"/cv/column": cv.column, "/cv/group": cv.group, "/cv/time": cv.time}
    return {pointer: name for pointer, name in named.items() if name is not None}


def _dividers(options: TrainOptions) -> dict[str, tuple[str, str]]:
    """A group or a time need be named only once, under `cv` or under `holdout`."""
    dividers: dict[str, tuple[str, str]] = {}
    for pointer, name in _row_columns(options).items():
        role = pointer.rpartition("/")[2]
        if role in ("group", "time") and dividers.setdefault(role, (pointer, name))[1] != name:
            raise Invalid("invalid_option", f"`cv` and `holdout` name different columns as the `{role}`.", pointer)
    if isinstance(options.errors, Cluster):
        dividers["cluster"] = "/errors/cluster", options.errors.cluster
    return dividers


def _check_names(columns: dict[str, Column], options: TrainOptions) -> None:
    if options.target is None and options.formula is None:
        raise Invalid("invalid_request", "'target' is required, unless there is a 'formula'.", "/target")
    named = ({} if options.target is None else {"/target": options.target}) | _row_columns(options)
    named |= dict(_dividers(options).values())
    for option in ("features", "exclude", "categorical"):
        named |= {f"/{option}/{i}": name for i, name in enumerate(getattr(options, option) or ())}
    for pointer, name in named.items():
        kind = find_column(columns, name, pointer).kind
        if pointer == "/weights" and kind != "numeric":
            raise Invalid("invalid_weights", f"Weights must be numbers, but {quote(name)} is {kind}.", pointer)
        if pointer == "/exposure" and kind != "numeric":
            raise Invalid("invalid_option", f"An exposure must be numbers, but {quote(name)} is {kind}.", pointer)
        if pointer.endswith("/time") and kind not in ("numeric", "datetime"):
            detail = f"Time must be a date or a number, but {quote(name)} is {kind}."
            raise Invalid("invalid_option", detail, pointer)
        if pointer.startswith("/categorical") and kind == "datetime":
            detail = f"{quote(name)} holds dates. To use them as levels, upload with kind={name}:categorical."
            raise Invalid("invalid_option", detail, pointer)
    if options.target in (options.features or ()):
        detail = f"The target {quote(options.target)} cannot also be a feature. Remove it from `features`."
        raise Invalid("invalid_option", detail, "/features")


def _is_classification(target: Column, left_side: Target, options: TrainOptions, traits: AlgorithmTraits) -> bool:
    required = traits.classifies == "always" or options.positive_class is not None
    if options.task == "regression" and required:
        cause = "this algorithm" if traits.classifies == "always" else "`positive_class`"
        raise Invalid("invalid_option", f"A regression task does not go with {cause}.", "/task")
    if (family := _family_of(options)) not in (None, "binomial"):
        if required or left_side.is_factor or options.task == "classification" or target.kind == "categorical":
            detail = f"The family `{family}` fits numbers, not classes. For two classes use `binomial`."
            raise Invalid("invalid_option", detail, "/family")
        return False
    if left_side.logarithm:
        return False
    if options.task:
        return options.task == "classification"
    return (
        required
        or target.kind in ("categorical", "boolean")
        or left_side.is_factor
        or (traits.classifies == "zero or one" and is_zero_or_one(target))
    )


def _check_target(target: Column, rows: int, classification: bool, traits: AlgorithmTraits | None) -> None:
    """Without `traits` the classes are not counted yet, as only some rows will be used."""
    name = quote(target.name)
    if target.missing == rows:
        raise Invalid("unusable_target", f"The target {name} has no values.", "/target")
    if target.kind == "datetime":
        raise Invalid("unusable_target", f"The target {name} holds dates. Give numbers or classes.", "/target")
    if target.kind == "categorical" and not classification:
        example = f", such as {quote(target.levels[0].value)}" if target.levels else ""
        detail = f"Regression needs numbers, but the target {name} holds text{example}. Use `logistic`, with no `task`."
        raise Invalid("unusable_target", detail, "/target")
    if traits and classification and (target.distinct or 0) > MOST_CLASSES:
        check_classes(target.name, target.distinct or 0, traits)


def check_classes(target: str, classes: int, traits: AlgorithmTraits) -> None:
    if classes > MOST_CLASSES:
        detail = f"The target {quote(target)} has {classes} classes; the limit is {MOST_CLASSES}."
        raise Invalid("too_many_classes", f"{detail} Merge rare ones or, for numbers, use a regression.", "/target")
    if classes > 2 and not traits.gives_probabilities:
        detail = f"Least squares fits numbers or two classes, but {quote(target)} has {classes} classes."
        raise Invalid("too_many_classes", f"{detail} Use `logistic` or `gradient_boosting`.", "/target")


def _labels_rows(column: Column, rows: int) -> bool:
    levels = column.distinct or 0
    has_names = levels > MOST_LEVELS_OF_FEW_ROWS and rows - column.missing < FEWEST_ROWS_A_LEVEL * levels
    return column.identifier or (column.kind == "categorical" and has_names)


def _choose_features(
    columns: dict[str, Column], rows: int, options: TrainOptions, missing: MissingPolicy, of_target: list[str]
) -> tuple[list[Column], list[Notice]]:
    linear = options if isinstance(options, LinearOptions) else None

    def is_constant(column: Column) -> bool:
        if column.missing == rows:
            return True
        one_value = column.distinct == 1 or (column.min is not None and column.min == column.max)
        stands_for_intercept = linear is not None and not linear.intercept
        return one_value and not stands_for_intercept and not (column.missing and missing == "impute")

    excluded, warnings = set(options.exclude), []
    if options.features is not None:
        features = [columns[name] for name in dict.fromkeys(options.features) if name not in excluded]
    else:
        named = {*options.categorical, *(name for pair in (linear.interactions if linear else ()) for name in pair)}
        dividing = _row_columns(options)
        candidates = [c for c in columns.values() if c.name not in excluded and c.name not in of_target]
        dates = [c for c in candidates if c.kind == "datetime" and c.name not in named]
        others = [c for c in candidates if c not in dates and c.name not in dividing.values()]
        identifiers = [c.name for c in others if c.name not in named and _labels_rows(c, rows)]
        features = [column for column in others if column.name not in identifiers]
        if identifiers:
            message = f"Left out as labels of rows: {listing(identifiers)}. Name one in `features` to use it."
            warnings.append(Notice(code="identifier", message=message, columns=identifiers))
        if dates and all(map(is_constant, features)):
            features += dates
            names = [column.name for column in dates]
            message = f"Only dates are left to predict from, so the model is a trend by the day in {listing(names)}."
            warnings.append(Notice(code="date", message=message, columns=names))
        elif names := [column.name for column in dates if column.name not in dividing.values()]:
            message = f"Left out as dates: {listing(names)}. Name one in `features` to use days since 1970."
            warnings.append(Notice(code="date", message=message, columns=names))
    if constants := [column.name for column in features if is_constant(column)]:
        warnings.append(constant_warning(constants))
    return [column for column in features if not is_constant(column)], warnings
