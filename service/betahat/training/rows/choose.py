"""From a table and a request to the rows that a model learns from."""

from typing import Any

import numpy as np

from betahat.charts.words import counted
from betahat.errors import Invalid, Notice, quote
from betahat.families import Family
from betahat.formula.expressions import columns_in
from betahat.models.spec import WeightKind
from betahat.models.variables import Variable, VariableLayout
from betahat.tables.stored import StoredTable
from betahat.training.options import Cluster, Holdout, TrainOptions
from betahat.training.plan import ColumnPlan
from betahat.training.rows.classes import class_weights, order_classes
from betahat.training.rows.columns import BlockReaders, missing_in, ranks_in
from betahat.training.rows.computed import ComputedColumns
from betahat.training.rows.copies import find_copies
from betahat.training.rows.missing import settle_missing
from betahat.training.rows.partition import Partition
from betahat.training.rows.rows import TrainingRows
from betahat.training.rows.splits import Dealer, Dependence
from betahat.training.rows.variables import specify
from betahat.training.rows.weights import Units, kind_of_weights, read_weights


def choose_rows(
    table: StoredTable, plan: ColumnPlan, options: TrainOptions, holdout: Holdout | None, usual_positive: Any
) -> TrainingRows:
    """`usual_positive` is the positive class to keep, if it is still a class and the request names none."""
    # A row is usable if `where` takes it, and it has a target, an offset and a weight.
    computed = ComputedColumns(table, plan)
    selected = computed.selected()
    target, actual = computed.target(selected)
    usable = selected & ~computed.lacks(plan.left_side.expression)
    left_out = int(selected.sum() - usable.sum())
    warnings = []
    if plan.offset and (no_offset := usable & computed.lacks(plan.offset.expression)).any():
        message = f"Dropped {counted(no_offset.sum(), 'row')} with no {plan.offset.name}."
        warnings.append(Notice(code="missing_values", message=message, columns=columns_in(plan.offset.expression)))
        usable &= ~no_offset
    if not usable.any():
        raise Invalid("too_few_rows", f"None of the {selected.sum()} rows that may be used has a target and an offset.")
    weights = None if options.weights is None else read_weights(table, options.weights, usable)
    weights_are: WeightKind = "precision"
    if weights is not None:
        usable &= weights > 0
        weights_are, notices = kind_of_weights(
            weights[usable], options.weights or "", options.weights_are, plan.classification
        )
        warnings += notices
    counts = weights if weights_are == "frequency" else None
    missing = settle_missing(table, plan, usable, actual if plan.classification else None, counts, left_out)
    if missing.dropped.any():
        for _, divider in plan.dividers.values():
            usable &= ~(missing.dropped & missing_in(table, divider))
    positions = np.flatnonzero(usable)
    if len(positions) < table.rows:
        actual, weights = actual[positions], None if weights is None else weights[positions]
        counts = None if counts is None else weights
    warnings += missing.warnings
    if plan.classification:
        target, actual = order_classes(target, actual, counts, plan.traits, options.positive_class, usual_positive)

    # Rows are dealt before any is dropped for a missing feature, so that every algorithm splits them alike.
    dependence = _dependence(table, plan, options, actual, positions, counts)
    if dependence.copies is not None:
        warnings.append(_copies_warning(dependence.copies, counted=counts is not None))
    units = None if counts is None else Units.of(counts)
    rows: Any = slice(None) if units is None else units.rows
    # A 0/1 number is stratified like classes, so that its regression shares folds with a classifier.
    strata = actual[rows].astype(np.int8) if plan.classification or plan.zero_or_one else None
    dealer = Dealer(table, options, positions[rows], strata, dependence.take(rows), plan.classification)
    folds, repeats = dealer.deal(holdout), None
    if units is not None:
        rows, folds, repeats = units.merged(folds)
    dropped = int(selected.sum()) - len(positions) if counts is None else left_out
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
    family, positions = plan.family(target.width), positions[rows]
    _check_range(family, plan, actual, positions, partition.trains)
    terms, offset = computed.right_side()
    offsets = None if offset is None else computed.values(*offset, positions)
    counts = partition.trains if repeats is None else partition.trains * repeats
    variables, features = specify(table, plan, terms, offset, missing.imputes, computed.at(positions), counts)
    return TrainingRows(
        table=table,
        plan=plan,
        family=family,
        variables=variables,
        features=features,
        target=target,
        target_inputs=computed.target_inputs,
        readers=BlockReaders(table, VariableLayout(variables)),
        selected=selected,
        positions=positions,
        actual=actual,
        offsets=offsets,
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


def _copies_warning(copies: np.ndarray, counted: bool) -> Notice:
    doubt = "the weights do not count separate observations" if counted else "they are in the file by mistake"
    message = (
        f"The {'counted ' if counted else ''}rows are copies of {copies.max() + 1:,} different ones, more than chance "
        f"would give. Random splits keep copies together. If {doubt}, standard errors are too small."
    )
    return Notice(code="copies", message=message)


def _check_range(
    family: Family, plan: ColumnPlan, actual: np.ndarray, positions: np.ndarray, trains: np.ndarray
) -> None:
    name, logarithm = quote(plan.target.name), plan.left_side.logarithm
    if logarithm and (wrong := actual <= (0 if logarithm == "log" else -1)).any():
        detail = f"{name} is {actual[wrong][0]:g} in row {positions[wrong][0]}, which has no `{logarithm}`."
        raise Invalid("outside_domain", f"{detail} Leave such rows out with `where`, or use a `family`.", "/formula")
    if plan.classification or family.is_least_squares:
        return
    if not (allowed := family.allows(actual)).all():
        detail = f"{name} is {actual[~allowed][0]:g} in row {positions[~allowed][0]}."
        raise Invalid("unusable_target", f"This family's target must be {family.targets}, but {detail}", "/family")
    with np.errstate(divide="ignore"):
        is_at_an_end = np.isinf(family.link.forward(actual[trains].mean()))
    if is_at_an_end:
        raise Invalid("unusable_target", f"{name} is {actual[trains][0]:g} in every training row.", "/target")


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
