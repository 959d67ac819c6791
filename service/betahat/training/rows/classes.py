"""A classifier's classes, and which of two is the positive one."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from betahat.errors import Invalid, did_you_mean, listing, quote
from betahat.models.labels import default_positive, find_label
from betahat.models.variables import MISSING, Variable
from betahat.training.planning.target import check_classes
from betahat.training.traits import AlgorithmTraits


def order_classes(
    column: Variable, codes: np.ndarray, counts: np.ndarray | None, traits: AlgorithmTraits, asked: Any, usual: Any
) -> tuple[Variable, np.ndarray]:
    """The target with the levels that occur as its classes, and the `codes`, of `counts` rows each, as their indices.

    Of two classes the positive one comes last: the one `asked` for, else the `usual` one if it is still a class.
    """
    name, levels = quote(column.name), column.levels or ()
    sizes = np.bincount(codes, counts)
    size_of = {levels[index]: sizes[index] for index in np.flatnonzero(sizes)}
    classes = list(size_of)
    if len(classes) == 1:
        detail = f"Every usable row of {name} is {quote(classes[0])}. Add rows of a second class."
        raise Invalid("one_class", detail, "/target")
    check_classes(column.name, len(classes), traits)
    if len(classes) > 2 and any(isinstance(label, float) for label in classes):
        detail = f"{name} holds fractional numbers, not classes. Use a regression algorithm, such as `ols`."
        raise Invalid("unusable_target", detail, "/target")
    positive = None if asked is None else _positive_class(asked, classes, name)
    if len(classes) == 2:
        if positive is None and usual is not None:
            positive = find_label(usual, classes)
        if positive is None:
            positive = default_positive(size_of)
        classes = [*(label for label in classes if label != positive), positive]
    target = replace(column, levels=tuple(classes))
    index_of_code = np.array([*(target.positions.get(level, MISSING) for level in levels), MISSING], np.int8)
    return target, index_of_code[codes]


def _positive_class(asked: Any, classes: list[Any], target: str) -> Any:
    positive = find_label(asked, classes)
    if positive is None:
        detail = f"`positive_class` is {quote(asked)}, but {target} has {listing(classes)}."
        raise Invalid("unknown_class", detail + did_you_mean(asked, classes), "/positive_class")
    if len(classes) > 2:
        detail = f"`positive_class` needs two classes, but {target} has {listing(classes)}."
        raise Invalid("unknown_class", detail, "/positive_class")
    return positive


def class_weights(asked: str | dict[str, float], target: Variable, sizes: np.ndarray) -> list[float]:
    """A weight for each class, from a request's `class_weight` and the classes' total weights in training."""
    if isinstance(asked, str):
        return (sizes.sum() / (len(sizes) * sizes)).tolist()
    weights = [1.0] * len(sizes)
    for name, weight in asked.items():
        label = find_label(name, target.positions)
        if label is None:
            detail = f"`class_weight` names {quote(name)}, but {quote(target.name)} has {listing(target.positions)}."
            raise Invalid("unknown_class", detail + did_you_mean(name, target.positions), "/class_weight")
        weights[target.positions[label]] = weight
    return weights
