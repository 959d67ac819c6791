"""Scores or predictions that a caller brings without a model."""

from collections import Counter
from typing import Any

import numpy as np

from betahat.errors import Invalid, did_you_mean, listing, quote
from betahat.metrics.evaluation import Outcome
from betahat.metrics.scored import Scored
from betahat.models.labels import default_positive, find_label, number_of

# Squares of larger numbers overflow.
LARGEST = 1e150
OPPOSITES: list[tuple[Any, Any]] = [(False, True), (0, 1), ("0", "1"), ("no", "yes"), ("false", "true")]


def _paired(actual: list[Any], values: list[float], field: str) -> np.ndarray:
    if len(values) != len(actual):
        detail = f"There are {len(actual)} `actual` values but {len(values)} `{field}`."
        raise Invalid("invalid_rows", detail, f"/{field}")
    return np.array(values)


def with_predictions(actual: list[Any], predictions: list[float]) -> tuple[Scored, Outcome]:
    predicted = _paired(actual, predictions, "predictions")
    if str in set(map(type, actual)) or max(map(abs, actual)) > LARGEST:
        detail = f"With `predictions`, `actual` must be numbers up to {LARGEST}. For classes, give `scores`."
        raise Invalid("invalid_value", detail, "/actual")
    return Scored(np.array(actual, float), predicted), Outcome([0, 1], probabilities=False, numeric=True)


def with_scores(actual: list[Any], scores: list[float], positive: Any) -> tuple[Scored, Outcome]:
    predicted, sizes = _paired(actual, scores, "scores"), Counter(actual)
    if len({isinstance(label, str) for label in sizes}) > 1:
        raise Invalid("invalid_value", "`actual` mixes text with other values. Use one type.", "/actual")
    if len(sizes) > 2:
        detail = f"`scores` rank two classes, but `actual` has {listing(sorted(sizes))}."
        raise Invalid("too_many_classes", detail, "/actual")
    labels = _two_labels(dict(sorted(sizes.items())), positive)
    is_positive = np.array([label == labels[1] for label in actual], np.int8)
    probabilities = bool(predicted.min() >= 0 and predicted.max() <= 1)
    return Scored(is_positive, predicted), Outcome(labels, probabilities, numeric=False)


def _two_labels(sizes: dict[Any, int], asked: Any) -> list[Any]:
    """The negative label, then the positive one. A class with no rows is named where its name is obvious."""
    positive = None if asked is None else find_label(asked, sizes)
    if asked is not None and positive is None:
        if len(sizes) == 1:
            return [*sizes, asked]
        detail = f"`positive_class` is {quote(asked)}, but `actual` has {listing(sizes)}."
        raise Invalid("unknown_class", detail + did_you_mean(asked, sizes), "/positive_class")
    if len(sizes) == 1:
        [only] = sizes
        pairs = [pair for pair in OPPOSITES if only in pair and isinstance(only, bool) == isinstance(pair[0], bool)]
        if pairs:
            sizes = dict.fromkeys(pairs[0], 0)
        elif positive is None and number_of(only) == 0:
            return [only, None]
    positive = default_positive(sizes) if positive is None else positive
    return [next((label for label in sizes if label != positive), None), positive]
