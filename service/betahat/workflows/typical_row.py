"""A row that a model can score, made from what it knows without its dataset."""

import math
from typing import Any

import numpy as np

from betahat.errors import Invalid
from betahat.models.scorer import Scorer
from betahat.serving.rows import json_columns, typed_table
from betahat.tables.dates import iso


def typical_row(scorer: Scorer) -> dict[str, Any]:
    """Each input's training mean or commonest level.

    A formula may have no value or no level at a mean. Then whole numbers are tried, and then the ends of the ranges.
    """
    profile = scorer.model.profile
    spans = (profile.highs - profile.lows).tolist()
    rounded = [
        round(mean, 2 - math.floor(math.log10(span))) if 0 < span < math.inf else mean
        for mean, span in zip(profile.means.tolist(), spans, strict=True)
    ]
    usual = _row(scorer, rounded)
    if not scorer.layout.derived or _is_accepted(scorer, usual):
        return usual
    whole = np.clip(profile.means.round(), profile.lows, profile.highs)
    rows = (_row(scorer, numbers.tolist()) for numbers in (profile.means, whole, profile.lows, profile.highs))
    return next((row for row in rows if _is_accepted(scorer, row)), usual)


def _row(scorer: Scorer, numbers: list[float]) -> dict[str, Any]:
    profile, row = scorer.model.profile, {}
    for index, column in enumerate(scorer.inputs):
        if column.levels is not None:
            row[column.name] = (*column.levels, None, None)[profile.shares[index].argmax()]
        elif column.kind == "datetime":
            row[column.name] = iso(round(numbers[index] * 86_400) * 1_000_000)
        elif column.kind == "boolean":
            row[column.name] = numbers[index] >= 0.5
        else:
            row[column.name] = numbers[index]
    return row


def _is_accepted(scorer: Scorer, row: dict[str, Any]) -> bool:
    try:
        cells = json_columns([row], None, scorer.expected)
        scorer.score(typed_table(cells, 1, scorer.expected, scorer.read_as), "refuse")
    except Invalid:
        return False
    return True
