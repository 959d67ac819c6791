"""The rows a model learns from: their target, their weights and their partition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.metrics.plain import label_text
from betahat.models.variables import MISSING, Variable, as_category, gaps_in
from betahat.settings import Settings
from betahat.tables.stored import StoredTable
from betahat.training.options import DataOptions
from betahat.training.plan import ColumnPlan, check_classes, is_zero_or_one
from betahat.training.rows.splits import DROPPED, Partition, Partitioner

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class TrainingRows:
    """`actual` and `weights` cover every row of the table. With two classes the positive one is last."""

    table: StoredTable
    plan: ColumnPlan
    inputs: list[Variable]
    target: Variable
    actual: np.ndarray
    weights_column: str | None
    weights: np.ndarray | None
    partition: Partition
    warnings: list[Notice]
    settings: Settings
    progress: Progress
    # How often each row was drawn, in a bootstrap resample.
    draws: np.ndarray | None = None

    @property
    def classes(self) -> int:
        return len(self.target.levels or ())

    @cached_property
    def used(self) -> np.ndarray | slice:
        """The rows that were not dropped: those that a pass over the table sees, in its order."""
        kept = self.partition.segment_of_row != DROPPED
        return slice(None) if kept.all() else np.flatnonzero(kept)

    @cached_property
    def log_weights(self) -> float:
        """Summed over the training rows: a constant in the normal likelihood."""
        return 0.0 if self.weights is None else float(np.log(self.weights[self.partition.trains]).sum())

    def resample(self, random: np.random.Generator) -> "TrainingRows":
        """The training rows drawn again with replacement, with the same holdout and no folds."""
        partition = self.partition
        segments = partition.segment_of_row
        training = np.flatnonzero(partition.trains)
        draws = np.bincount(random.choice(training, len(training)), minlength=len(segments))
        draws[segments == partition.holdout] = 1
        drawn = Partition(np.where(draws > 0, segments, DROPPED).astype(np.int8), partition.splits[:1])
        return replace(self, partition=drawn, draws=draws, progress=lambda stage, fraction: None)


def draw_sample(
    table: StoredTable,
    plan: ColumnPlan,
    options: DataOptions,
    usual_positive: Any,
    settings: Settings,
    progress: Progress,
) -> TrainingRows:
    """`usual_positive` is the positive class to keep, if it is still a class and the request names none."""
    weights = None if options.weights is None else table.numbers(options.weights)
    usable, warnings = _usable_rows(table, plan, options, weights)
    if plan.classification:
        target, actual = _classes(table, plan, usable, options.positive_class, usual_positive)
    else:
        target = Variable(plan.target.name, plan.target.kind)
        actual = target.read_all(table)
    # A 0/1 number is stratified like classes, so that its regression shares folds with a classifier.
    strata = actual if plan.classification else (actual == 1).view(np.int8) if is_zero_or_one(plan.target) else None
    partitioner = Partitioner(table, options, strata, plan.classification)
    partition = partitioner.divide(usable)
    training = actual[partition.trains] if options.holdout else None
    if training is not None and target.levels:
        absent = np.flatnonzero(np.bincount(training, minlength=len(target.levels)) == 0)
        if len(absent):
            detail = f"Every row of class {quote(target.levels[absent[0]])} is held out. Training needs some."
            raise Invalid("invalid_holdout", detail, "/holdout")
    if partition.training_rows < 2:
        raise Invalid("too_few_rows", f"Training needs 2 rows or more; there is {partition.training_rows}.")

    inputs = []
    for column in plan.features:
        gaps = plan.missing == "impute" and column.missing > 0
        is_category = column.name in plan.categories
        inputs.append(
            as_category(table, column.name, gaps) if is_category else Variable(column.name, column.kind, None, gaps)
        )
    warnings = [*plan.warnings, *warnings, *partitioner.warnings]
    return TrainingRows(
        table, plan, inputs, target, actual, options.weights, weights, partition, warnings, settings, progress
    )


def _usable_rows(
    table: StoredTable, plan: ColumnPlan, options: DataOptions, weights: np.ndarray | None
) -> tuple[np.ndarray, list[Notice]]:
    usable = np.ones(table.rows, bool)
    notes, named = [], []
    if plan.target.missing:
        usable = ~gaps_in(table, plan.target.name)
        notes.append(f"Dropped {plan.target.missing} rows with no {quote(plan.target.name)}.")
        named.append(plan.target.name)
    if weights is not None:
        wrong = np.flatnonzero(usable & ~(weights >= 0))
        if len(wrong):
            value = "missing" if np.isnan(weights[wrong[0]]) else weights[wrong[0]]
            detail = f"Weights must be 0 or more, but {quote(options.weights)} is {value} in row {wrong[0]}."
            raise Invalid("invalid_weights", detail, "/weights")
        usable &= weights > 0
        if not usable.any():
            raise Invalid("invalid_weights", f"Every weight in {quote(options.weights)} is 0.", "/weights")

    incomplete = np.zeros(table.rows, bool)
    counts = {}
    for column in plan.features:
        if column.missing and (gaps := gaps_in(table, column.name) & usable).any():
            counts[column.name] = int(gaps.sum())
            incomplete |= gaps
    if counts:
        worst = listing(sorted(counts, key=counts.__getitem__, reverse=True))
        rows = f"{incomplete.sum()} of {usable.sum()} rows"
        too_many = options.missing == "auto" and 2 * incomplete.sum() > usable.sum()
        if plan.missing == "error" or (plan.missing == "drop" and (too_many or (incomplete == usable).all())):
            detail = f"{rows} have gaps in {worst}, the first in row {incomplete.argmax()}."
            remedy = "`exclude` those columns, or set `missing` to `impute` or `drop`."
            raise Invalid("missing_values", f"{detail} You can {remedy}", "/missing")
        if plan.missing == "drop":
            usable &= ~incomplete
        notes.append(f"{'Dropped' if plan.missing == 'drop' else 'Imputed'} {rows} with gaps in {worst}.")
        named += counts
    return usable, [Notice(code="missing_values", message=" ".join(notes), columns=named)] if notes else []


def _classes(
    table: StoredTable, plan: ColumnPlan, usable: np.ndarray, positive: Any, usual_positive: Any
) -> tuple[Variable, np.ndarray]:
    column = as_category(table, plan.target.name)
    name, levels = quote(column.name), column.levels or ()
    codes = column.read_all(table)
    counts = np.bincount(codes if usable.all() else codes[usable], minlength=len(levels))
    sizes = {levels[index]: counts[index] for index in np.flatnonzero(counts)}
    classes = list(sizes)
    if len(classes) == 1:
        detail = f"Every usable row of {name} is {quote(classes[0])}. Add rows of a second class."
        raise Invalid("one_class", detail, "/target")
    check_classes(column.name, len(classes), plan.traits)
    if len(classes) > 2 and any(isinstance(label, float) for label in classes):
        detail = f"{name} holds fractional numbers, not classes. Use a regression algorithm, such as `ols`."
        raise Invalid("unusable_target", detail, "/target")
    if positive is not None and (positive not in sizes or len(classes) > 2):
        problem = "needs two classes" if positive in sizes else f"is {quote(positive)}"
        detail = f"`positive_class` {problem}, but {name} has {listing(classes)}."
        hint = "" if positive in sizes else did_you_mean(positive, classes)
        raise Invalid("unknown_class", detail + hint, "/positive_class")
    if len(classes) == 2:
        if positive is None:
            positive = usual_positive if usual_positive in sizes else default_positive(sizes)
        classes.sort(key=lambda label: label == positive)
    target = replace(column, levels=tuple(classes))
    reordered = np.array([*(target.positions.get(level, MISSING) for level in levels), MISSING], np.int8)
    return target, reordered[codes]


def default_positive(sizes: dict[Any, int]) -> Any:
    """1, true or yes; else the rarer of the sorted classes, and of two equally common the later."""
    for label in sizes:
        if label_text(label).casefold() in ("1", "true", "yes"):
            return label
    return min(reversed(sizes), key=sizes.__getitem__)
