"""A model's prediction against each input, with the others at their training average."""

from typing import Any

import numpy as np

from betahat.errors import Invalid, did_you_mean, quote
from betahat.formula.expressions import Column
from betahat.models.scorer import Interval, Scorer
from betahat.models.variables import UNSEEN, Values
from betahat.tables.dates import iso

GRID_POINTS = 60
MOST_LEVELS = 200
MOST_EFFECTS = 100
BAND = Interval(0.95, of_mean=True, of_average_row=True)


def effects(scorer: Scorer, names: list[str] | None = None) -> dict[str, Any]:
    """For the inputs with those names, or else for the first ones."""
    index_of = scorer.layout.index_of_input
    for name in names or ():
        if name not in index_of:
            detail = f"{quote(name)} is not an input of this model.{did_you_mean(name, list(index_of)[:2000])}"
            raise Invalid("unknown_column", detail)
    found = [_effect_of(scorer, index_of[name]) for name in names or list(index_of)[:MOST_EFFECTS]]
    return {"model": scorer.id, "classes": scorer.classes, "effects": found}


def number_grid(scorer: Scorer, index: int, points: int) -> np.ndarray:
    """Values across the training range of the numeric input with that index, at which the model has a prediction."""
    profile, name = scorer.model.profile, scorer.inputs[index].name
    grid = np.unique(np.linspace(profile.lows[index], profile.highs[index], points))
    factors = [derived for derived in scorer.layout.derived if derived.levels and derived.kind == "numeric"]
    for factor in factors:
        if factor.expression == Column(name):
            return np.sort(factor.level_numbers[:MOST_LEVELS])
    # Between whole numbers, a factor() that is computed from them may have no level.
    if any(name in factor.columns for factor in factors) and grid[0].is_integer() and grid[-1].is_integer():
        return np.unique(grid.round())
    return grid


def _effect_of(scorer: Scorer, index: int) -> dict[str, Any]:
    """For the input with that index: over its training range, or at its commonest levels."""
    profile, layout, variable = scorer.model.profile, scorer.input_layout, scorer.inputs[index]
    if variable.levels is None:
        grid = number_grid(scorer, index, GRID_POINTS)
        values = [iso(round(day * 86_400) * 10**6) for day in grid] if variable.kind == "datetime" else grid.tolist()
    else:
        shares = profile.shares[index][:UNSEEN]
        grid = np.sort(np.argsort(-shares, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(shares))])
        values = [variable.levels[code] for code in grid]
    # A level that is not known counts as the average of all.
    rows = Values(
        np.repeat(profile.means[layout.numbers, None], len(grid), axis=1),
        np.full((len(layout.categories), len(grid)), UNSEEN),
    )
    (rows.codes if variable.is_category else rows.numbers)[layout.row_of[index]] = grid
    effect = {"input": variable.name, "kind": "categorical" if variable.is_category else variable.kind}
    try:
        scores = scorer.score([rows], "average", BAND if scorer.has_intervals else None)
    except Invalid:
        # Such a combination of values lies outside the domain of one of the formula's functions.
        return effect | {"values": [], "predictions": [], "lower": None, "upper": None}
    lower, upper = (None, None) if scores.bounds is None else scores.bounds
    return effect | {"values": values, "predictions": scores.predicted, "lower": lower, "upper": upper}
