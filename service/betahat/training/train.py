"""A training, from its request to the model that is stored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import Invalid
from betahat.metrics.binary import rank
from betahat.metrics.evaluation import DEFAULT_THRESHOLD
from betahat.metrics.fingerprints import fingerprints
from betahat.metrics.scored import Scored
from betahat.models.fitted import FittedModel, On, PredictedRows, RowResults
from betahat.models.spec import ModelSpec
from betahat.settings import Settings
from betahat.tables.memory import release_free_memory
from betahat.tables.schema import TableInfo
from betahat.tables.stored import StoredTable
from betahat.training.algorithms.auto import Auto, plan_for_auto
from betahat.training.checks import check_fit_options
from betahat.training.context import Context
from betahat.training.describe import describe
from betahat.training.fit import Fit
from betahat.training.options import TrainOptions
from betahat.training.own_units import in_own_units
from betahat.training.plan import ColumnPlan, plan_columns
from betahat.training.requests import ALGORITHMS
from betahat.training.rows.choose import choose_rows
from betahat.training.rows.rows import TrainingRows

# From this many rows, what the fit has freed is worth giving back before the metrics take more.
MANY_ROWS = 2_000_000


class Dataset(NamedTuple):
    id: str
    info: TableInfo
    table: StoredTable


class Trained(NamedTuple):
    model: FittedModel
    row_results: RowResults
    # The model as callers see it, but for the id and version that the store gives it.
    description: dict[str, Any]


def check_request(info: TableInfo, options: TrainOptions, settings: Settings) -> ColumnPlan:
    """Refuse whatever can be refused before a row is read."""
    if isinstance(options, Auto):
        return plan_for_auto(info, options)
    algorithm = ALGORITHMS[options.algorithm]
    plan = plan_columns(info, options, algorithm.traits(options))
    check_fit_options(options, plan, plan.likely_family, plan.likely_classes)
    algorithm.check(options, plan, settings)
    return plan


def train(dataset: Dataset, options: TrainOptions, usual_positive: Any, context: Context) -> Trained:
    """`usual_positive` is the positive class of the model's last version, if it has one."""
    algorithm, holdout = ALGORITHMS[options.algorithm], options.holdout
    plan = check_request(dataset.info, options, context.settings)
    rows = choose_rows(dataset.table, plan, options, holdout, usual_positive)
    check_fit_options(options, plan, rows.family, rows.classes)
    refits = holdout is not None and holdout.refit
    fit = in_own_units(algorithm.fit(options, rows, context.part(until=0.45 if refits else 0.95)), rows)
    validation = _validation(rows, fit)
    if refits:
        # The holdout has judged the method. The model itself, and its folds, come from all the rows.
        warnings = [warning for warning in [*rows.warnings, *fit.warnings] if warning.code == "optimistic"]
        again, positive = fit.without_holdout, rows.target.levels[-1] if rows.target.levels else None
        rows = choose_rows(dataset.table, replace(plan, traits=algorithm.traits(again)), again, None, positive)
        fit = in_own_units(algorithm.fit(again, rows, context.part(until=0.95)), rows)
        fit = replace(fit, warnings=fit.warnings + [warning for warning in warnings if warning not in fit.warnings])
        validation |= _validation(rows, fit)

    context.progress.begin("evaluating", until=1.0)
    if len(rows.positions) >= MANY_ROWS:
        release_free_memory()
    fitted = rows.scored(fit.predicted, rows.partition.trains)
    model = FittedModel(
        dataset=dataset.id,
        read_as=dataset.info.read_as.model_dump(),
        spec=ModelSpec(
            fit.variables,
            fit.terms,
            rows.target,
            options.weights,
            rows.weights_are,
            offset=None if rows.offsets is None else len(fit.variables) - 1,
            target_inputs=rows.target_inputs,
            logarithm=plan.left_side.logarithm,
        ),
        family=fit.family,
        profile=fit.profile,
        predictor=fit.predictor,
        constant=_constant_prediction(fitted),
        zero_or_one=plan.zero_or_one,
        threshold=_threshold(options, validation.get("cv"), rows.family.gives_probabilities),
        mean_weight=rows.mean_weight,
        path=fit.path,
        curves=fit.curves,
        smearing=fit.smearing,
        rate=_rate(fitted) if rows.family.has_exposures else None,
    )
    description = describe(options, rows, fit, model, fitted, validation)
    return Trained(model, _row_results(rows, fitted, validation), description)


def _threshold(options: TrainOptions, out_of_fold: PredictedRows | None, probabilities: bool) -> float:
    if options.costs is None:
        return DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    ranking = rank(out_of_fold.scored) if out_of_fold else None
    if ranking is None or not ranking.defined:
        detail = "`costs` choose a threshold on out-of-fold rows of both classes, which these are too few to give."
        raise Invalid("nothing_to_tune_on", f"{detail} Give a `threshold` instead.", "/costs")
    threshold = ranking.cheapest_threshold(options.costs.fn, options.costs.fp)
    return min(threshold, 1.0) if probabilities else threshold


def _constant_prediction(fitted: Scored) -> np.ndarray:
    if fitted.predicted.ndim == 1:
        return np.array(fitted.mean(fitted.actual))
    return np.bincount(fitted.actual, fitted.weights, fitted.predicted.shape[1]) / fitted.total


def _rate(fitted: Scored) -> float | None:
    return None if fitted.offsets is None else fitted.mean(fitted.actual) / fitted.mean(np.exp(fitted.offsets))


def _positions(rows: TrainingRows, members: np.ndarray) -> np.ndarray:
    return rows.short_positions if members.all() else rows.short_positions[members]


def _row_results(rows: TrainingRows, fitted: Scored, validation: dict[On, PredictedRows]) -> RowResults:
    positions = _positions(rows, rows.partition.trains)
    selected = None if rows.selected.all() else np.flatnonzero(rows.selected).astype(positions.dtype)
    if not rows.counted:
        return RowResults(positions, validation, fingerprints(fitted), selected_positions=selected)
    positions, first, row_of_entry = np.unique(positions, return_index=True, return_inverse=True)
    return RowResults(
        positions, validation, fingerprints(fitted.take(first)), np.bincount(row_of_entry, fitted.weights), selected
    )


def _validation(rows: TrainingRows, fit: Fit) -> dict[On, PredictedRows]:
    partition = rows.partition
    validation: dict[On, PredictedRows] = {}
    if partition.has_holdout:
        validation["holdout"] = _left_out(rows, fit.predicted, ~partition.trains)
    if partition.has_cv:
        members = partition.cross_validated
        if partition.leave_one_out and (predictable := members & ~np.isnan(fit.out_of_fold)).any():
            members = predictable
        folds = None if partition.leave_one_out else partition.segments[members]
        validation["cv"] = _left_out(rows, fit.out_of_fold, members, folds=folds, alone=partition.leave_one_out)
    return validation


def _left_out(rows: TrainingRows, predicted: np.ndarray, members: np.ndarray, **of_folds: Any) -> PredictedRows:
    clusters = None if rows.dependence.clusters is None else rows.dependence.clusters[members].astype(np.int32)
    scored = replace(rows.scored(predicted, members), clusters=clusters, **of_folds)
    return PredictedRows(_positions(rows, members), scored)
