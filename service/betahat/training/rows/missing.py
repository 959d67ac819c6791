"""What is done about missing values in the features."""

from typing import NamedTuple

import numpy as np

from betahat.charts.words import counted
from betahat.errors import Invalid, Notice, listing, quote
from betahat.tables.stored import StoredTable
from betahat.training.plan import ColumnPlan
from betahat.training.rows.columns import missing_in


class MissingValues(NamedTuple):
    imputes: bool
    # It has an entry for each row of the table.
    dropped: np.ndarray
    warnings: list[Notice]


def settle_missing(
    table: StoredTable,
    plan: ColumnPlan,
    usable: np.ndarray,
    classes: np.ndarray | None,
    repeats: np.ndarray | None,
    without_target: int,
) -> MissingValues:
    """`usable`, `classes` and the `repeats` that frequency weights give have an entry for each row of the table."""

    def rows_in(marked: np.ndarray) -> int:
        return int(marked.sum() if repeats is None else repeats[marked].sum())

    incomplete, counts = np.zeros(table.rows, bool), {}
    for column in plan.features:
        if column.missing and (missing := missing_in(table, column.name) & usable).any():
            counts[column.name] = rows_in(missing)
            incomplete |= missing
    imputes = plan.missing == "impute"
    notes, named = [], list(counts)
    if without_target:
        notes.append(f"Dropped {counted(without_target, 'row')} with no {quote(plan.target.name)}.")
        named.insert(0, plan.target.name)
    if counts:
        worst = listing(sorted(counts, key=counts.__getitem__, reverse=True))
        rows, some_are_complete = f"{rows_in(incomplete)} of {rows_in(usable)} rows", (incomplete != usable).any()
        if plan.missing == "error" or (plan.missing == "drop" and not some_are_complete):
            detail = f"{rows} have missing values in {worst}, the first in row {incomplete.argmax()}."
            remedy = "You can `exclude` those columns, or set `missing` to `impute`."
            raise Invalid("missing_values", f"{detail} {remedy}", "/missing")
        loses_class = classes is not None and not np.isin(classes[incomplete], classes[usable & ~incomplete]).all()
        too_many = plan.missing == "drop if few" and (2 * rows_in(incomplete) > rows_in(usable) or loses_class)
        imputes = imputes or too_many
        notes.append(f"{'Imputed' if imputes else 'Dropped'} {rows} with missing values in {worst}.")
        if too_many:
            notes.append("Too much would be lost by dropping them, but an imputed fit has no p-values.")
            otherwise = ", or set `missing` to `drop`" if some_are_complete else ""
            notes.append(f"For p-values, `exclude` those columns{otherwise}.")
    warnings = [Notice(code="missing_values", message=" ".join(notes), columns=named)] if notes else []
    return MissingValues(imputes, np.zeros(table.rows, bool) if imputes else incomplete, warnings)
