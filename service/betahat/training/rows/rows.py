"""The rows that a model learns from: their target, their weights and their partition."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import Invalid, Notice, listing, quote
from betahat.families import AnyFamily
from betahat.metrics.scored import Scored
from betahat.models.variables import Values, Variable, VariableLayout
from betahat.tables.stored import StoredTable
from betahat.training.options import TrainOptions
from betahat.training.plan import ColumnPlan
from betahat.training.rows.classes import order_classes
from betahat.training.rows.columns import BlockReaders, as_category, missing_in, read_column
from betahat.training.rows.splits import Partition, Partitioner


@dataclass(frozen=True)
class TrainingRows:
    """The rows that are trained on or held out, in the table's order. Each array has an entry for each."""

    table: StoredTable
    plan: ColumnPlan
    family: AnyFamily
    # A variable is nullable here if its missing values are imputed.
    variables: list[Variable]
    target: Variable
    readers: BlockReaders
    # Where each row is in the table.
    positions: np.ndarray
    # The target: a number, or the index of a class.
    actual: np.ndarray
    weights: np.ndarray | None
    partition: Partition
    warnings: list[Notice]

    @property
    def classes(self) -> int:
        return len(self.target.levels or ())

    @cached_property
    def likelihood_constant(self) -> float:
        """What the training rows add to minus twice the log-likelihood, whatever the fit."""
        training = self.scored(self.actual, self.partition.trains)
        weights = 1.0 if training.weights is None else training.weights
        return float(np.sum(self.family.likelihood_constants(training.actual, weights)))

    @property
    def fits_every_row(self) -> bool:
        """Whether the full fit is to the whole table, with no row dropped or held out."""
        return self.partition.training_rows == self.table.rows

    def values_by_block(self, members: np.ndarray | slice = slice(None)) -> Iterator[tuple[slice, Values]]:
        """The values of some rows, in rising order, each with the run of `members` that they belong to."""
        positions, starts = self.positions[members], self.table.starts
        for block, (first, last) in enumerate(pairwise(np.searchsorted(positions, starts).tolist())):
            if last > first:
                yield slice(first, last), self.readers[block].values[positions[first:last] - starts[block]]

    def values(self, members: np.ndarray) -> Values:
        parts = [values for _, values in self.values_by_block(members)]
        return Values(*(np.hstack(side) for side in zip(*parts, strict=True)))

    def scored(self, predicted: np.ndarray, members: np.ndarray) -> Scored:
        """The rows that `members` marks, beside their predictions."""
        every = Scored(self.actual, predicted, self.weights)
        return every if members.all() else every.take(members)

    def resample(self, random: np.random.Generator) -> "TrainingRows":
        """The training rows drawn again with replacement, with the same holdout and no folds."""
        partition = self.partition
        training = np.flatnonzero(partition.trains)
        draws = np.bincount(random.choice(training, len(training)), minlength=len(self.positions))
        draws[~partition.trains] = 1
        drawn = np.flatnonzero(draws)
        weights = draws * (1.0 if self.weights is None else self.weights)
        return replace(
            self,
            positions=self.positions[drawn],
            actual=self.actual[drawn],
            weights=weights[drawn],
            partition=Partition(partition.segments[drawn], partition.full_split, []),
        )


def choose_rows(table: StoredTable, plan: ColumnPlan, options: TrainOptions, usual_positive: Any) -> TrainingRows:
    """`usual_positive` is the positive class to keep, if it is still a class and the request names none."""
    target = as_category(table, plan.target.name) if plan.classification else Variable(options.target, plan.target.kind)
    actual = read_column(table, target)
    usable = ~missing_in(table, target.name) if plan.target.missing else np.ones(table.rows, bool)
    weights = None
    if options.weights is not None:
        weights = _checked_weights(table, options.weights, usable)
        usable &= weights > 0
    missing = _settle_missing(table, plan, usable, actual if plan.classification else None)
    positions = np.flatnonzero(usable & ~missing.dropped)
    if len(positions) < table.rows:
        actual, weights = actual[positions], None if weights is None else weights[positions]

    strata = None
    if plan.classification:
        sizes = np.bincount(actual, minlength=target.width)
        target, actual = order_classes(target, actual, sizes, plan.traits, options.positive_class, usual_positive)
        strata = actual
    elif plan.zero_or_one:
        # Stratified like classes, so that its regression shares folds with a classifier.
        strata = actual.astype(np.int8)
    partitioner = Partitioner(table, options, positions, strata, plan.classification)
    partition = partitioner.divide()
    _check_training_side(partition, target, actual)

    variables = []
    for column in plan.features:
        nullable = missing.imputes and column.missing > 0
        if column.name in plan.categories:
            variables.append(as_category(table, column.name, nullable))
        else:
            variables.append(Variable(column.name, column.kind, nullable=nullable))
    family = plan.family(target.width)
    warnings = [*missing.warnings, *partitioner.warnings]
    readers = BlockReaders(table, VariableLayout(variables), target)
    return TrainingRows(
        table, plan, family, variables, target, readers, positions, actual, weights, partition, warnings
    )


def _checked_weights(table: StoredTable, name: str, usable: np.ndarray) -> np.ndarray:
    weights = table.numbers(name)
    wrong = np.flatnonzero(usable & ~(weights >= 0))
    if len(wrong):
        value = "missing" if np.isnan(weights[wrong[0]]) else weights[wrong[0]]
        detail = f"Weights must be 0 or more, but {quote(name)} is {value} in row {wrong[0]}."
        raise Invalid("invalid_weights", detail, "/weights")
    if not (weights[usable] > 0).any():
        raise Invalid("invalid_weights", f"Every weight in {quote(name)} is 0.", "/weights")
    return weights


def _check_training_side(partition: Partition, target: Variable, actual: np.ndarray) -> None:
    if target.levels and partition.has_holdout:
        absent = np.flatnonzero(np.bincount(actual[partition.trains], minlength=target.width) == 0)
        if len(absent):
            detail = f"Every row of class {quote(target.levels[absent[0]])} is held out. Training needs some."
            raise Invalid("invalid_holdout", detail, "/holdout")
    if partition.training_rows < 2:
        raise Invalid("too_few_rows", f"Training needs 2 rows or more; there is {partition.training_rows}.")


class MissingValues(NamedTuple):
    """What is done about missing values in the features. `dropped` has an entry for each row of the table."""

    imputes: bool
    dropped: np.ndarray
    warnings: list[Notice]


def _settle_missing(
    table: StoredTable, plan: ColumnPlan, usable: np.ndarray, classes: np.ndarray | None
) -> MissingValues:
    incomplete, counts = np.zeros(table.rows, bool), {}
    for column in plan.features:
        if column.missing and (missing := missing_in(table, column.name) & usable).any():
            counts[column.name] = int(missing.sum())
            incomplete |= missing
    imputes = plan.missing == "impute"
    notes, named = [], list(counts)
    if plan.target.missing:
        notes.append(f"Dropped {plan.target.missing} rows with no {quote(plan.target.name)}.")
        named.insert(0, plan.target.name)
    if counts:
        worst = listing(sorted(counts, key=counts.__getitem__, reverse=True))
        rows = f"{incomplete.sum()} of {usable.sum()} rows"
        if plan.missing == "error" or (plan.missing == "drop" and (incomplete == usable).all()):
            detail = f"{rows} have missing values in {worst}, the first in row {incomplete.argmax()}."
            remedy = "You can `exclude` those columns, or set `missing` to `impute`."
            raise Invalid("missing_values", f"{detail} {remedy}", "/missing")
        loses_class = classes is not None and not np.isin(classes[incomplete], classes[usable & ~incomplete]).all()
        too_many = plan.missing == "drop if few" and (2 * incomplete.sum() > usable.sum() or loses_class)
        imputes = imputes or too_many
        notes.append(f"{'Imputed' if imputes else 'Dropped'} {rows} with missing values in {worst}.")
        if too_many:
            notes.append("Too much would be lost by dropping them, but an imputed fit has no p-values.")
            notes.append("For p-values, `exclude` those columns, or set `missing` to `drop` if some rows are complete.")
    warnings = [Notice(code="missing_values", message=" ".join(notes), columns=named)] if notes else []
    return MissingValues(imputes, np.zeros(table.rows, bool) if imputes else incomplete, warnings)
