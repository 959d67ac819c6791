"""What a request asks of a dataset's columns, settled from their summaries without reading a row."""

from dataclasses import dataclass
from typing import Literal

from betahat.errors import Invalid, Notice, listing, quote
from betahat.families import AnyFamily, Gaussian, for_classes
from betahat.tables.schema import Column, TableInfo, find_column
from betahat.training.options import Cluster, LinearOptions, TrainOptions
from betahat.training.traits import AlgorithmTraits

MOST_CLASSES = 100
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

    @property
    def zero_or_one(self) -> bool:
        return is_zero_or_one(self.target)

    def family(self, classes: int) -> AnyFamily:
        return for_classes(classes) if self.classification and self.traits.gives_probabilities else Gaussian()

    @property
    def likely_classes(self) -> int:
        """The number of classes, as far as the summaries tell. They do not count those of a numeric target."""
        return max(self.target.distinct or 2, 2) if self.classification else 0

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
    target = columns[options.target]
    classification = _is_classification(target, options, traits)
    _check_target(target, info.rows, classification, traits)
    missing: MissingPolicy = "drop if few" if traits.drops_missing else "impute"
    if options.missing != "auto":
        missing = options.missing
    features, warnings = _choose_features(columns, info.rows, options, missing)
    if not features:
        causes = " ".join(warning.message for warning in warnings)
        raise Invalid("no_features", f"No column is left to predict from. {causes}".strip(), "/features")
    categories = {c.name for c in features if c.kind in ("categorical", "boolean")} | set(options.categorical)
    dividers = _dividers(options)
    return ColumnPlan(
        info.rows, columns, target, classification, features, categories, dividers, missing, traits, warnings
    )


def constant_warning(names: list[str]) -> Notice:
    message = f"Left out, as the training rows hold at most one value of each: {listing(names)}."
    return Notice(code="constant", message=message, columns=names)


def _row_columns(options: TrainOptions) -> dict[str, str]:
    """The columns that weigh or divide the rows, by the pointer to the option that names each."""
    named = {"/weights": options.weights}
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
    named = {"/target": options.target, **_row_columns(options)}
    named |= dict(_dividers(options).values())
    for option in ("features", "exclude", "categorical"):
        named |= {f"/{option}/{i}": name for i, name in enumerate(getattr(options, option) or ())}
    for pointer, name in named.items():
        kind = find_column(columns, name, pointer).kind
        if pointer == "/weights" and kind != "numeric":
            raise Invalid("invalid_weights", f"Weights must be numbers, but {quote(name)} is {kind}.", pointer)
        if pointer.endswith("/time") and kind not in ("numeric", "datetime"):
            detail = f"Time must be a date or a number, but {quote(name)} is {kind}."
            raise Invalid("invalid_option", detail, pointer)
        if pointer.startswith("/categorical") and kind == "datetime":
            detail = f"{quote(name)} holds dates. To use them as levels, upload with kind={name}:categorical."
            raise Invalid("invalid_option", detail, pointer)
    if options.target in (options.features or ()):
        detail = f"The target {quote(options.target)} cannot also be a feature. Remove it from `features`."
        raise Invalid("invalid_option", detail, "/features")


def _is_classification(target: Column, options: TrainOptions, traits: AlgorithmTraits) -> bool:
    required = traits.classifies == "always" or options.positive_class is not None
    if options.task == "regression" and required:
        cause = "this algorithm" if traits.classifies == "always" else "`positive_class`"
        raise Invalid("invalid_option", f"A regression task does not go with {cause}.", "/task")
    if options.task:
        return options.task == "classification"
    return (
        required
        or target.kind in ("categorical", "boolean")
        or target.name in options.categorical
        or (traits.classifies == "zero or one" and is_zero_or_one(target))
    )


def _check_target(target: Column, rows: int, classification: bool, traits: AlgorithmTraits) -> None:
    name = quote(target.name)
    if target.missing == rows:
        raise Invalid("unusable_target", f"The target {name} has no values.", "/target")
    if target.kind == "datetime":
        raise Invalid("unusable_target", f"The target {name} holds dates. Give numbers or classes.", "/target")
    if target.kind == "categorical" and not classification:
        example = f", such as {quote(target.levels[0].value)}" if target.levels else ""
        detail = f"Regression needs numbers, but the target {name} holds text{example}. Use `logistic`, with no `task`."
        raise Invalid("unusable_target", detail, "/target")
    if classification and (target.distinct or 0) > MOST_CLASSES:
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
    columns: dict[str, Column], rows: int, options: TrainOptions, missing: MissingPolicy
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
        candidates = [c for c in columns.values() if c.name not in excluded and c.name != options.target]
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
