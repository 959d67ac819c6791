"""A dataset's columns in the order of what they say about a target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat.charts.canvas import sample_rows
from betahat.tables.correlations import explained_share, relate
from betahat.tables.schema import Column, Relation
from betahat.tables.stored import StoredTable
from betahat.workflows.chart_columns import USUAL_CELLS, blocks_at, is_relatable

FEWEST_SAMPLED = 2000


class Ranking(NamedTuple):
    """`relations` has the strongest first. `sampled` is how many rows they come from, unless that is all."""

    relations: dict[str, Relation]
    sampled: int | None = None


def rank_columns(table: StoredTable, columns: Sequence[Column], target: Column, rows: np.ndarray) -> Ranking:
    """`rows` are those that have the target. A large table gives up rows, and never columns."""
    known = {column.name: column for column in columns if is_relatable(column)}
    if not known or not is_relatable(target):
        return Ranking({})
    most = max(FEWEST_SAMPLED, USUAL_CELLS // len(known))
    sampled = most if len(rows) > most else None
    blocks = table.blocks
    if sampled:
        rows = np.sort(rows[sample_rows(len(rows), most)])
        blocks = blocks_at(table, [target.name, *known], rows)

    def strength(relation: Relation) -> float:
        column = known[relation.column]
        return explained_share(relation, column, target, len(rows), 1 - column.missing / table.rows)

    relations = sorted(relate(blocks, target, list(known.values())), key=strength, reverse=True)
    return Ranking({relation.column: relation for relation in relations}, sampled)
