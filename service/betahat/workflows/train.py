"""POST /train: check a request before it is queued, and carry it out in its job's process."""

from typing import Any

import numpy as np
from pydantic import TypeAdapter

from betahat.errors import Conflict, Invalid, NotFound, Notice, listing, quote
from betahat.metrics.evaluation import metrics
from betahat.metrics.plain import label_text
from betahat.models.artifact import build_artifact, member_rows, outcome_of, scored_rows, stored_predictions
from betahat.models.variables import Variable, as_label
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.models import NewModel
from betahat.tables.inputs import Expected, read_cells
from betahat.tables.schema import Column, ReadAs
from betahat.tables.stored import as_numbers
from betahat.training.algorithms.base import Trained, TrainOptions
from betahat.training.plan import make_plan
from betahat.training.requests import TrainRequest
from betahat.training.rows.rows import Progress, TrainingRows, draw_sample

MOST_LISTED_LEVELS = 1000
# How far the training figure may exceed the validated one without a warning.
OVERFIT_GAPS = {"auc": 0.1, "r2": 0.15}

_REQUEST: TypeAdapter[TrainOptions] = TypeAdapter(TrainRequest)


def prepare(store: Store, settings: Settings, request: TrainOptions) -> dict[str, Any]:
    """The job's payload: the request, with its dataset pinned and its labels in their columns' types."""
    dataset = store.datasets.get(request.dataset)
    plan = make_plan(dataset.info, request, request.traits)
    request.check(plan, settings)
    fields = request.model_dump(exclude_unset=True)
    read_as = dataset.info.read_as
    if request.positive_class is not None:
        fields["positive_class"] = _label(request.positive_class, plan.target, read_as, "/positive_class")
    if request.holdout and request.holdout.column is not None:
        column = plan.columns[request.holdout.column]
        fields["holdout"]["value"] = _label(request.holdout.value, column, read_as, "/holdout/value")
    earlier = store.models.newest(request.name) if request.name and plan.classification else None
    return {
        "dataset": dataset.id,
        "name": request.name,
        "request": fields,
        "usual_positive": earlier["positive_class"] if earlier else None,
    }


def _label(value: Any, column: Column, read_as: ReadAs, pointer: str) -> Any:
    if column.kind == "categorical":
        return label_text(as_label(value) if isinstance(value, float) else value)
    if column.kind == "boolean" and isinstance(value, bool):
        return value
    if column.kind == "numeric" and type(value) in (int, float) and abs(value) < 1e308:
        return as_label(float(value))
    try:
        number = float(as_numbers(read_cells(column.name, [value], Expected(column.kind), read_as))[0])
    except Invalid:
        number = np.nan
    if np.isnan(number):
        known = f": {listing(label_text(level.value) for level in column.levels)}" if column.levels else ""
        detail = f"{quote(value)} is not a value of {quote(column.name)}, which is {column.kind}{known}."
        raise Invalid("invalid_option", detail, pointer)
    return bool(number) if column.kind == "boolean" else as_label(number)


def train(store: Store, settings: Settings, payload: dict[str, Any], progress: Progress) -> NewModel:
    request = _REQUEST.validate_python(payload["request"])
    try:
        dataset = store.datasets.get(payload["dataset"])
    except NotFound:
        raise Conflict("dataset_deleted", "The dataset was deleted before its training began.") from None
    plan = make_plan(dataset.info, request, request.traits)
    sample = draw_sample(dataset.table(), plan, request, payload["usual_positive"], settings, progress)
    trained = request.fit(sample)
    progress("evaluating", 0.95)
    artifact = build_artifact(sample, trained, dataset.id, dataset.info.read_as)
    figures = _metrics(sample, trained, artifact)
    on = next(on for on in ("holdout", "cv", "train") if on in figures)
    metric = _headline_metric(sample, figures[on])
    partition = sample.partition
    summary = {
        "algorithm": request.algorithm,
        "task": "classification" if plan.classification else "regression",
        "target": request.target,
        "rows": {
            "train": partition.training_rows,
            "holdout": partition.counts[-1],
            "dropped": plan.rows - partition.counts.sum(),
        },
        "headline": {"on": on, "metric": metric, "value": figures[on][metric]},
    }
    classes = sample.target.levels
    warnings = [*sample.warnings, *trained.warnings, *_overfit(figures, metric)]
    description = {
        **summary,
        "classes": classes,
        "positive_class": classes[1] if classes and len(classes) == 2 else None,
        "inputs": list(map(_described, trained.profile.inputs)),
        "request": request.model_dump(),
        **{"params": {}, "objective": "", "coefficients": [], "importances": None, "statistics": {}},
        **{"metrics": figures, "tuning": None, "steps": None},
        **trained.details,
        "warnings": [warning.model_dump() for warning in warnings],
    }
    return NewModel(request.name, dataset.id, summary, description, artifact)


def _metrics(sample: TrainingRows, trained: Trained, artifact: dict[str, Any]) -> dict[str, dict[str, Any]]:
    sides = {"train": scored_rows(sample, trained.fitted, member_rows(artifact, "train"))}
    sides |= {on: stored_predictions(artifact, on)[1] for on in artifact["validation"]}
    return {on: metrics(scored, outcome_of(artifact)) for on, scored in sides.items()}


def _headline_metric(sample: TrainingRows, figures: dict[str, Any]) -> str:
    if not sample.classes:
        return "r2"
    return "auc" if figures["auc"] is not None and sample.classes == 2 else "accuracy"


def _overfit(figures: dict[str, dict[str, Any]], headline: str) -> list[Notice]:
    metric = "r2" if headline == "r2" else "auc"
    trained = figures["train"][metric]
    for on, rows in (("holdout", "the holdout"), ("cv", "out-of-fold rows")):
        validated = figures.get(on, {}).get(metric)
        if None not in (trained, validated) and trained - validated > OVERFIT_GAPS[metric]:
            message = f"{metric.upper()} is {trained:.3g} on the training rows but {validated:.3g} on {rows}. "
            return [Notice(code="overfit", message=message + "A simpler model, or more rows, would narrow the gap.")]
    return []


def _described(column: Variable) -> dict[str, Any]:
    if column.levels is None:
        return {"name": column.name, "kind": column.kind, "nullable": column.gaps}
    kind = "boolean" if column.kind == "boolean" else "categorical"
    return {
        "name": column.name,
        "kind": kind,
        "levels": column.levels[:MOST_LISTED_LEVELS],
        "nullable": column.gaps,
    }
