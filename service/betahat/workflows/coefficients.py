"""Pages of a model's coefficients, with those that its description has no room for."""

from typing import Any

import numpy as np

from betahat.models.scorer import Scorer
from betahat.models.terms import Factor, name_of


def coefficient_page(scorer: Scorer, description: dict[str, Any], offset: int, limit: int) -> dict[str, Any]:
    """The description's own come first, and then the rest of a category that it lists in part."""
    listed, unlisted = description["coefficients"], _unlisted_places(scorer, description.get("partly_listed"))
    rest = slice(max(offset - len(listed), 0), max(offset + limit - len(listed), 0))
    rows = [*listed[offset : offset + limit], *_rows_of_levels(scorer, unlisted[rest])]
    return {"model": scorer.id, "total": len(listed) + len(unlisted), "coefficients": rows}


def _unlisted_places(scorer: Scorer, partly_listed: dict[str, Any] | None) -> list[int]:
    if not partly_listed or not scorer.linear:
        return []
    named = (
        scorer.linear.places_of_group.get((Factor(index),), [])
        for index, variable in enumerate(scorer.layout.variables)
        if variable.is_category and variable.name == partly_listed["feature"]
    )
    return max(named, key=len, default=[])[partly_listed["listed"] :]


def _rows_of_levels(scorer: Scorer, places: list[int]) -> list[dict[str, Any]]:
    predictor, link = scorer.linear, scorer.model.family.link
    if not predictor:
        return []
    estimates, shares = predictor.coefficients.slopes[0, places], predictor.coefficients.term_means[places]
    with np.errstate(over="ignore", invalid="ignore"):
        columns = {"estimate": estimates, "standardized": estimates * np.sqrt(shares * (1 - shares))}
    columns |= link.ratios(estimates)
    names = [name_of(predictor.terms[place], scorer.layout.variables) for place in places]
    rows = zip(names, *(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(["term", *columns], row, strict=True)) for row in rows]
