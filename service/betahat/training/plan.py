"""What a request asks of a dataset's columns, settled from their summaries without reading a row."""

from dataclasses import dataclass
from typing import Literal

from betahat.errors import Invalid, Notice, listing, quote
from betahat.tables.schema import Column, TableInfo, find_column
from betahat.training.options import DataOptions

MOST_CLASSES = 100


@dataclass(frozen=True)
class AlgorithmTraits:
    """What an algorithm does where the request is silent, and what it cannot do."""

    drops_gaps: bool = False
    classifies: Literal["when told", "zero or one", "always"] = "when told"
    many_classes: bool = False
    keeps_constants: bool = False


@dataclass(frozen=True)
class ColumnPlan:
    rows: int
    columns: dict[str, Column]
    target: Column
    classification: bool
    features: list[Column]
    categories: set[str]
    missing: Literal["drop", "impute", "error"]
    traits: AlgorithmTraits
    warnings: list[Notice]


def is_zero_or_one(column: Column) -> bool:
    return column.kind == "boolean" or (bool(column.integer) and (column.min, column.max) == (0, 1))


def make_plan(info: TableInfo, options: DataOptions, traits: AlgorithmTraits) -> ColumnPlan:
    columns = {column.name: column for column in info.columns}
    _check_names(columns, options)
    target = columns[options.target]
    classification = _is_classification(target, options, traits)
    _check_target(target, info.rows, classification, traits)
    missing = options.missing if options.missing != "auto" else "drop" if traits.drops_gaps else "impute"
    features, warnings = _choose_features(columns, options)

    def is_constant(column: Column) -> bool:
        if column.missing == info.rows:
            return True
        one_value = column.distinct == 1 or (column.min is not None and column.min == column.max)
        return one_value and not traits.keeps_constants and not (column.missing and missing == "impute")

    constants = [column.name for column in features if is_constant(column)]
    if constants:
        features = [column for column in features if not is_constant(column)]
        warnings.append(constant_warning(constants))
    if not features:
        causes = " ".join(warning.message for warning in warnings)
        raise Invalid("no_features", f"No column is left to predict from. {causes}".strip(), "/features")
    categories = {c.name for c in features if c.kind in ("categorical", "boolean")} | set(options.categorical)
    return ColumnPlan(info.rows, columns, target, classification, features, categories, missing, traits, warnings)


def constant_warning(names: list[str]) -> Notice:
    message = f"Left out, as the training rows hold at most one value of each: {listing(names)}."
    return Notice(code="constant", message=message, columns=names)


def _check_names(columns: dict[str, Column], options: DataOptions) -> None:
    named = {"/target": options.target, **options.row_columns()}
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


def _is_classification(target: Column, options: DataOptions, traits: AlgorithmTraits) -> bool:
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
        detail = f"Regression needs numbers, but the target {name} holds text{example}. Use classification."
        raise Invalid("unusable_target", detail, "/target")
    if classification and (target.distinct or 0) > MOST_CLASSES:
        check_classes(target.name, target.distinct or 0, traits)


def check_classes(target: str, classes: int, traits: AlgorithmTraits) -> None:
    if classes > MOST_CLASSES:
        detail = f"The target {quote(target)} has {classes} classes; the limit is {MOST_CLASSES}."
        raise Invalid("too_many_classes", f"{detail} Numbers call for a regression.", "/target")
    if classes > 2 and not traits.many_classes:
        detail = f"Least squares fits numbers or two classes, but {quote(target)} has {classes} classes."
        raise Invalid("too_many_classes", f"{detail} Use `logistic` or `gradient_boosting`.", "/target")


def _choose_features(columns: dict[str, Column], options: DataOptions) -> tuple[list[Column], list[Notice]]:
    excluded = set(options.exclude)
    if options.features is not None:
        return [columns[name] for name in dict.fromkeys(options.features) if name not in excluded], []
    excluded |= {options.target, *options.row_columns().values()}
    candidates = [column for column in columns.values() if column.name not in excluded]
    identifiers = [column.name for column in candidates if column.identifier]
    dates = [column.name for column in candidates if column.kind == "datetime" and not column.identifier]
    warnings = []
    if identifiers:
        message = f"Left out as labels of rows: {listing(identifiers)}. Name one in `features` to use it."
        warnings.append(Notice(code="identifier", message=message, columns=identifiers))
    if dates:
        message = f"Left out as dates: {listing(dates)}. Name one in `features` to use days since 1970."
        warnings.append(Notice(code="date", message=message, columns=dates))
    return [column for column in candidates if not column.identifier and column.kind != "datetime"], warnings
