"""The metrics of each group of rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat.cancellation import checkpoint
from betahat.errors import Notice, quote
from betahat.metrics.scored import Scored

MOST_GROUPS = 200


class Grouping(NamedTuple):
    """Each row's place among the `values` of a column. A row that has no value has the place after the last."""

    column: str
    places: np.ndarray
    values: Sequence[Any]


def measure_groups(
    scored: Scored, grouping: Grouping, measure: Callable[[Scored], dict[str, Any]]
) -> tuple[list[dict[str, Any]], list[Notice]]:
    """The groups in the order of their values. Of too many, the heaviest are kept, and that with no value."""
    missing, warnings = len(grouping.values), []
    totals = np.bincount(grouping.places, scored.weights, missing + 1)
    places = np.flatnonzero(totals[:missing])
    if len(places) > MOST_GROUPS:
        message = f"{quote(grouping.column)} has {len(places):,} values. `groups` has the {MOST_GROUPS} largest."
        warnings.append(Notice(code="groups_left_out", message=message, columns=[grouping.column]))
        places = np.sort(places[np.argsort(-totals[places], kind="stable")[:MOST_GROUPS]])
    groups = []
    for place in [*places.tolist(), *([missing] if totals[missing] else [])]:
        checkpoint()
        members = scored.take(np.flatnonzero(grouping.places == place))
        value = None if place == missing else grouping.values[place]
        groups.append({"value": value, "rows": members.rows, "weight": members.total, "metrics": measure(members)})
    return groups, warnings
