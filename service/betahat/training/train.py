"""A training, from its request to the model that is stored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from betahat.metrics.scored import Scored
from betahat.models.fitted import FittedModel, PredictedRows, RowResults
from betahat.models.spec import ModelSpec
from betahat.settings import Settings
from betahat.tables.schema import TableInfo
from betahat.tables.stored import StoredTable
from betahat.training.context import Context
from betahat.training.describe import describe
from betahat.training.fit import Fit
from betahat.training.options import TrainOptions
from betahat.training.plan import ColumnPlan, plan_columns
from betahat.training.requests import ALGORITHMS
from betahat.training.rows.rows import TrainingRows, choose_rows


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
    algorithm = ALGORITHMS[options.algorithm]
    plan = plan_columns(info, options, algorithm.traits(options))
    algorithm.check(options, plan, settings)
    return plan


def train(dataset: Dataset, options: TrainOptions, usual_positive: Any, context: Context) -> Trained:
    """`usual_positive` is the positive class of the model's last version, if it has one."""
    plan = check_request(dataset.info, options, context.settings)
    rows = choose_rows(dataset.table, plan, options, usual_positive)
    fit = ALGORITHMS[options.algorithm].fit(options, rows, context)

    context.progress.begin("evaluating", until=1.0)
    fitted = rows.scored(fit.predicted, rows.partition.trains)
    row_results = _row_results(rows, fit)
    model = FittedModel(
        dataset=dataset.id,
        read_as=dataset.info.read_as.model_dump(),
        spec=ModelSpec(fit.variables, fit.terms, rows.target, options.weights),
        family=rows.family,
        profile=fit.profile,
        predictor=fit.predictor,
        constant=_constant_prediction(fitted),
        zero_or_one=plan.zero_or_one,
        path=fit.path,
        curves=fit.curves,
    )
    return Trained(model, row_results, describe(options, rows, fit, model, fitted, row_results))


def _constant_prediction(fitted: Scored) -> np.ndarray:
    if fitted.predicted.ndim == 1:
        return np.array(fitted.mean(fitted.actual))
    return np.bincount(fitted.actual, fitted.weights, fitted.predicted.shape[1]) / fitted.total


def _row_results(rows: TrainingRows, fit: Fit) -> RowResults:
    partition = rows.partition
    results = RowResults(rows.positions[partition.trains], {})
    if partition.has_holdout:
        held_out = ~partition.trains
        results.validation["holdout"] = PredictedRows(rows.positions[held_out], rows.scored(fit.predicted, held_out))
    if partition.has_cv:
        members = partition.cross_validated
        if partition.leave_one_out and (predictable := members & ~np.isnan(fit.out_of_fold)).any():
            members = predictable
        folds = None if partition.leave_one_out else partition.segments[members]
        scored = replace(rows.scored(fit.out_of_fold, members), folds=folds, alone=partition.leave_one_out)
        results.validation["cv"] = PredictedRows(rows.positions[members], scored)
    return results
