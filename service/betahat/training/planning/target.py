"""Whether a target is numbers or classes, and whether it can be fitted."""

from betahat.errors import Invalid, quote
from betahat.formula.expressions import Column as ColumnValue
from betahat.tables.schema import Column
from betahat.training.formulas import Target
from betahat.training.options import FamilyOptions, TrainOptions
from betahat.training.traits import AlgorithmTraits

MOST_CLASSES = 100


def is_zero_or_one(column: Column) -> bool:
    return column.kind == "boolean" or (bool(column.integer) and (column.min, column.max) == (0, 1))


def family_named_in(options: TrainOptions) -> str | None:
    return options.family if isinstance(options, FamilyOptions) else None


def fits_least_squares(options: TrainOptions, traits: AlgorithmTraits) -> bool:
    """Whether a target of numbers would be fitted by least squares, with no family and not as classes."""
    asks_for_classes = options.task == "classification" or options.positive_class is not None
    return traits.classifies != "always" and not asks_for_classes and not family_named_in(options)


def summary_of(target: Target, columns: dict[str, Column]) -> Column:
    """What is known of the target before its rows are read."""
    if isinstance(target.expression, ColumnValue):
        return columns[target.name]
    return Column(name=target.name, kind=target.kind, missing=0)


def is_classification(target: Column, left_side: Target, options: TrainOptions, traits: AlgorithmTraits) -> bool:
    required = traits.classifies == "always" or options.positive_class is not None
    if options.task == "regression" and required:
        cause = "this algorithm" if traits.classifies == "always" else "`positive_class`"
        raise Invalid("invalid_option", f"A regression task does not go with {cause}.", "/task")
    if (family := family_named_in(options)) not in (None, "binomial"):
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


def check_target(target: Column, rows: int, classification: bool, traits: AlgorithmTraits | None) -> None:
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
