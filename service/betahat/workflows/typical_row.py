"""A row that a model can score, made from its profile of the training rows."""

import math
from typing import Any

import numpy as np

from betahat.errors import Invalid
from betahat.models.scorer import Scorer
from betahat.serving.rows import json_columns, typed_table
from betahat.store.datasets import StoredDataset
from betahat.tables.dates import iso


def typical_row(scorer: Scorer, trained_on: StoredDataset | None) -> dict[str, Any]:
    """Each input's training mean or commonest level. A column that had only whole numbers gets a whole number.

    A formula may have no value or no level there. Then the exact means are tried, whole numbers, and the ranges' ends.
    """
    profile = scorer.model.profile
    integers = {column.name for column in trained_on.info.columns if column.integer} if trained_on else set()
    rounded = profile.means.tolist()
    for index, column in enumerate(scorer.inputs):
        if 0 < (span := profile.highs[index] - profile.lows[index]) < math.inf:
            decimals = 0 if column.name in integers else 2 - math.floor(math.log10(span))
            rounded[index] = round(rounded[index], decimals)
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
            is_whole = numbers[index].is_integer() and abs(numbers[index]) < 2**53
            row[column.name] = int(numbers[index]) if is_whole else numbers[index]
    return row


def _is_accepted(scorer: Scorer, row: dict[str, Any]) -> bool:
    try:
        cells = json_columns([row], None, scorer.expected)
        scorer.score(typed_table(cells, 1, scorer.expected, scorer.read_as), "refuse")
    except Invalid:
        return False
    return True
