"""The columns that a request names, and what each must be."""

from betahat.errors import Invalid, quote
from betahat.tables.schema import Column, find_column
from betahat.training.options import Cluster, FamilyOptions, TrainOptions


def row_columns(options: TrainOptions) -> dict[str, str]:
    """The columns that weigh, expose or divide the rows, by the pointer to the option that names each."""
    named = {"/weights": options.weights, "/exposure": options.exposure if isinstance(options, FamilyOptions) else None}
    if holdout := options.holdout:
        named |= {"/holdout/column": holdout.column, "/holdout/group": holdout.group, "/holdout/time": holdout.time}
    if cv := options.cv:
        named |= {"/cv/column": cv.column, "/cv/group": cv.group, "/cv/time": cv.time}
    return {pointer: name for pointer, name in named.items() if name is not None}


def dividers_of(options: TrainOptions) -> dict[str, tuple[str, str]]:
    """A group or a time need be named only once, under `cv` or under `holdout`."""
    dividers: dict[str, tuple[str, str]] = {}
    for pointer, name in row_columns(options).items():
        role = pointer.rpartition("/")[2]
        if role in ("group", "time") and dividers.setdefault(role, (pointer, name))[1] != name:
            raise Invalid("invalid_option", f"`cv` and `holdout` name different columns as the `{role}`.", pointer)
    if isinstance(options.errors, Cluster):
        dividers["cluster"] = "/errors/cluster", options.errors.cluster
    return dividers


def check_names(columns: dict[str, Column], options: TrainOptions) -> None:
    if options.target is None and options.formula is None:
        raise Invalid("invalid_request", "'target' is required, unless there is a 'formula'.", "/target")
    named = ({} if options.target is None else {"/target": options.target}) | row_columns(options)
    named |= dict(dividers_of(options).values())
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
