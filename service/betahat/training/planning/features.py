"""The columns to predict from, where a request leaves them open."""

from typing import Literal

from betahat.errors import Notice, listing
from betahat.tables.schema import Column
from betahat.training.options import LinearOptions, TrainOptions
from betahat.training.planning.names import row_columns

# Text with more levels than this, and fewer rows for each, names things instead of grouping them.
MOST_LEVELS_OF_FEW_ROWS, FEWEST_ROWS_A_LEVEL = 100, 5

MissingPolicy = Literal["drop", "drop if few", "impute", "error"]


def constant_warning(names: list[str]) -> Notice:
    message = f"Left out, as the training rows hold at most one value of each: {listing(names)}."
    return Notice(code="constant", message=message, columns=names)


def _labels_rows(column: Column, rows: int) -> bool:
    levels = column.distinct or 0
    has_names = levels > MOST_LEVELS_OF_FEW_ROWS and rows - column.missing < FEWEST_ROWS_A_LEVEL * levels
    return column.identifier or (column.kind == "categorical" and has_names)


def choose_features(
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
        dividing = row_columns(options)
        candidates = [c for c in columns.values() if c.name not in excluded and c.name not in of_target]
        dates = [c for c in candidates if c.kind == "datetime" and c.name not in named]
        set_aside = {*dividing.values(), *(column.name for column in dates)}
        others = [column for column in candidates if column.name not in set_aside]
        identifiers = [c.name for c in others if c.name not in named and _labels_rows(c, rows)]
        features = _without(others, identifiers)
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
    return _without(features, constants), warnings


def _without(columns: list[Column], names: list[str]) -> list[Column]:
    left_out = set(names)
    return [column for column in columns if column.name not in left_out]
