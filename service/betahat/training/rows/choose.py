"""From a table and a request to the rows that a model learns from."""

from typing import Any

import numpy as np

from betahat.errors import Invalid, Notice, quote
from betahat.models.spec import WeightKind
from betahat.models.variables import Variable, VariableLayout
from betahat.tables.stored import StoredTable
from betahat.training.options import Cluster, Holdout, TrainOptions
from betahat.training.plan import ColumnPlan
from betahat.training.rows.classes import class_weights, order_classes
from betahat.training.rows.columns import BlockReaders, as_category, missing_in, ranks_in, read_column
from betahat.training.rows.copies import find_copies
from betahat.training.rows.missing import settle_missing
from betahat.training.rows.partition import Partition
from betahat.training.rows.rows import TrainingRows
from betahat.training.rows.splits import Dealer, Dependence
from betahat.training.rows.weights import Units, kind_of_weights, read_weights


def choose_rows(
    table: StoredTable, plan: ColumnPlan, options: TrainOptions, holdout: Holdout | None, usual_positive: Any
) -> TrainingRows:
    """`usual_positive` is the positive class to keep, if it is still a class and the request names none."""
    # A row is usable if it has a target and a weight.
    name, kind = plan.target.name, plan.target.kind
    target = as_category(table, name) if plan.classification else Variable(name, kind)
    actual = read_column(table, target)
    usable = ~missing_in(table, name) if plan.target.missing else np.ones(table.rows, bool)
    weights = None if options.weights is None else read_weights(table, options.weights, usable)
    if weights is not None:
        usable &= weights > 0
    missing = settle_missing(table, plan, usable, actual if plan.classification else None, plan.target.missing)
    if missing.dropped.any():
        for _, divider in plan.dividers.values():
            usable &= ~(missing.dropped & missing_in(table, divider))
    positions = np.flatnonzero(usable)
    if len(positions) < table.rows:
        actual, weights = actual[positions], None if weights is None else weights[positions]
    weights_are: WeightKind = "precision"
    warnings = missing.warnings
    if weights is not None:
        weights_are, notices = kind_of_weights(weights, options.weights or "", options.weights_are, plan.classification)
        warnings += notices
    counts = weights if weights_are == "frequency" else None
    if plan.classification:
        target, actual = order_classes(target, actual, counts, plan.traits, options.positive_class, usual_positive)

    # Rows are dealt before any is dropped for a missing feature, so that every algorithm splits them alike.
    dependence = _dependence(table, plan, options, actual, positions, counts)
    if dependence.copies is not None:
        warnings.append(_copies_warning(dependence.copies))
    units = None if counts is None else Units.of(counts)
    rows: Any = slice(None) if units is None else units.rows
    # A 0/1 number is stratified like classes, so that its regression shares folds with a classifier.
    strata = actual[rows].astype(np.int8) if plan.classification or plan.zero_or_one else None
    dealer = Dealer(table, options, positions[rows], strata, dependence.take(rows), plan.classification)
    folds, repeats = dealer.deal(holdout), None
    if units is not None:
        rows, folds, repeats = units.merged(folds)
    dropped = table.rows - len(positions) if counts is None else plan.target.missing
    if missing.dropped.any():
        kept = ~missing.dropped[positions[rows]]
        dropped += int((~kept).sum() if repeats is None else repeats[~kept].sum())
        rows, folds = np.arange(len(positions))[rows][kept], folds[kept]
        repeats = None if repeats is None else repeats[kept]
    actual = actual[rows]
    if plan.classification and missing.dropped.any() and not np.bincount(actual, minlength=target.width).all():
        target, actual = order_classes(target, actual, repeats, plan.traits, options.positive_class, usual_positive)
    leave_one_out = options.cv is not None and options.cv.folds == "loo"
    partition = Partition.of(folds, repeats, dealer.folds_are_in_time, leave_one_out)
    _check_sides(partition, holdout is not None, target, actual)

    if weights is not None:
        weights = weights[rows] if repeats is None else repeats
    weight_of_class = None
    if options.class_weight is not None and plan.classification:
        sizes = np.bincount(actual[partition.trains], None if weights is None else weights[partition.trains])
        weight_of_class = class_weights(options.class_weight, target, sizes)
    variables = _variables(table, plan, missing.imputes)
    return TrainingRows(
        table=table,
        plan=plan,
        family=plan.family(target.width),
        variables=variables,
        target=target,
        readers=BlockReaders(table, VariableLayout(variables), target),
        positions=positions[rows],
        actual=actual,
        weights=weights,
        weights_are=weights_are,
        class_weights=weight_of_class,
        dependence=dependence.take(rows),
        errors=_kind_of_errors(options, dependence, weights_are),
        partition=partition,
        dropped=dropped,
        warnings=[*warnings, *dealer.warnings],
    )


def _dependence(
    table: StoredTable,
    plan: ColumnPlan,
    options: TrainOptions,
    actual: np.ndarray,
    positions: np.ndarray,
    counts: np.ndarray | None,
) -> Dependence:
    ranks = {role: ranks_in(table, name, positions, pointer) for role, (pointer, name) in plan.dividers.items()}
    groups, times = ranks.get("group"), ranks.get("time")
    cv, holdout = options.cv, options.holdout
    splits_at_random = (cv and cv.column is None) or (holdout and holdout.fraction) or plan.traits.stops_early
    copies = None
    if groups is None and times is None and splits_at_random:
        copies = find_copies(table, plan.features, actual, positions, counts)
    return Dependence(groups, copies, times, ranks.get("cluster", groups))


def _kind_of_errors(options: TrainOptions, dependence: Dependence, weights_are: WeightKind) -> str:
    if options.errors is not None:
        return "cluster" if isinstance(options.errors, Cluster) else options.errors
    if dependence.clusters is not None:
        return "cluster"
    return "hc3" if weights_are == "sampling" else "classical"


def _copies_warning(copies: np.ndarray) -> Notice:
    message = (
        f"The rows are copies of {copies.max() + 1:,} different ones, more than chance would give. Random splits keep "
        "copies together. If they are in the file by mistake, standard errors are too small."
    )
    return Notice(code="copies", message=message)


def _variables(table: StoredTable, plan: ColumnPlan, imputes: bool) -> list[Variable]:
    variables = []
    for column in plan.features:
        nullable = imputes and column.missing > 0
        if column.name in plan.categories:
            variables.append(as_category(table, column.name, nullable))
        else:
            variables.append(Variable(column.name, column.kind, nullable=nullable))
    return variables


def _check_sides(partition: Partition, holds_out: bool, target: Variable, actual: np.ndarray) -> None:
    if holds_out and not (partition.has_holdout and partition.training_rows):
        side = "every one" if partition.has_holdout else "none"
        detail = f"The holdout takes {side} of the {partition.counts.sum()} usable rows. Both sides need some."
        raise Invalid("invalid_holdout", detail, "/holdout")
    if target.levels and holds_out:
        absent = np.flatnonzero(np.bincount(actual[partition.trains], minlength=target.width) == 0)
        if len(absent):
            detail = f"Every row of class {quote(target.levels[absent[0]])} is held out. Training needs some."
            raise Invalid("invalid_holdout", detail, "/holdout")
    if partition.leave_one_out and partition.training_rows < 3:
        raise Invalid("invalid_cv", "Leave-one-out needs at least 3 training rows.", "/cv/folds")
    if partition.training_rows < 2:
        raise Invalid("too_few_rows", f"Training needs 2 rows or more; there is {partition.training_rows}.")
