"""A new model's description: its metrics, its inputs and its warnings."""

from typing import Any

import numpy as np
from msgspec.structs import asdict

from betahat.errors import Notice
from betahat.metrics.evaluation import metrics
from betahat.metrics.plain import label_text
from betahat.metrics.scored import Scored
from betahat.models.fitted import FittedModel, On, PredictedRows
from betahat.training.fit import Fit
from betahat.training.options import FamilyOptions, TrainOptions
from betahat.training.rows.rows import TrainingRows

MOST_LISTED_LEVELS = 1000
# How far the training metric may exceed the validated one without a warning.
OVERFIT_MARGINS = {"auc": 0.1, "r2": 0.15}


def describe(
    options: TrainOptions,
    rows: TrainingRows,
    fit: Fit,
    model: FittedModel,
    fitted: Scored,
    validation: dict[On, PredictedRows],
) -> dict[str, Any]:
    sides: dict[str, Scored] = {
        "train": fitted,
        **{on: predicted.scored for on, predicted in validation.items()},
    }
    measured = {on: metrics(scored, model.outcome, model.threshold) for on, scored in sides.items()}
    on: str = next(on for on in ("holdout", "cv", "train") if on in measured)
    metric = _headline_metric(model, measured[on])
    partition, classes = rows.partition, model.classes
    warnings = [*rows.plan.warnings, *rows.warnings, *fit.warnings, *_overfit(measured, metric)]
    return {
        "algorithm": options.algorithm,
        "task": "classification" if classes else "regression",
        "target": model.spec.target.name,
        "rows": {
            "train": partition.training_rows,
            "holdout": sides["holdout"].rows if "holdout" in sides else 0,
            "dropped": rows.dropped,
        },
        "headline": {"on": on, "metric": metric, "value": measured[on][metric]},
        "classes": classes,
        "positive_class": classes[1] if classes and len(classes) == 2 else None,
        "threshold": model.threshold if classes and len(classes) == 2 else None,
        "features": [column.name for column in rows.plan.features],
        "inputs": [_described_input(model, index, fit.baselines) for index in range(len(model.spec.inputs))],
        "request": options.model_dump(),
        "objective": "",
        "coefficients": [],
        "tests": None,
        "importances": None,
        "statistics": {},
        "metrics": measured,
        "tuning": None,
        "steps": None,
        **fit.details,
        "params": fit.details["params"] | _settled(options, rows, fit, model),
        "warnings": [warning.model_dump() for warning in warnings],
    }


def _settled(options: TrainOptions, rows: TrainingRows, fit: Fit, model: FittedModel) -> dict[str, Any]:
    """The values of the shared options, where they matter and the request may have left them open."""
    settled: dict[str, Any] = {}
    if rows.plan.pinned_formula:
        settled["formula"] = rows.plan.pinned_formula
    if model.spec.logarithm:
        settled["smearing"] = model.smearing
    if isinstance(options, FamilyOptions) and options.family:
        settled |= {"family": options.family, "link": model.family.link.name}
        settled |= {name: value for name, value in asdict(model.family).items() if name in ("power", "theta")}
    if options.weights is not None:
        settled["weights_are"] = rows.weights_are
    if rows.class_weights:
        settled["class_weight"] = dict(zip(map(label_text, model.classes or ()), rows.class_weights, strict=True))
    if fit.details.get("tests") is not None and (options.errors or rows.errors != "classical"):
        dividers = rows.plan.dividers
        is_clustered = rows.errors == "cluster"
        settled["errors"] = (
            {"cluster": (dividers.get("cluster") or dividers["group"])[1]} if is_clustered else rows.errors
        )
    if options.threshold is not None or options.costs:
        settled["threshold"] = model.threshold
    return settled


def _headline_metric(model: FittedModel, measured: dict[str, Any]) -> str:
    if model.classes is None:
        return "r2"
    return "auc" if measured["auc"] is not None and len(model.classes) == 2 else "accuracy"


def _overfit(measured: dict[str, dict[str, Any]], headline: str) -> list[Notice]:
    metric = "r2" if headline == "r2" else "auc"
    trained = measured["train"][metric]
    for on, rows in (("holdout", "the holdout"), ("cv", "out-of-fold rows")):
        validated = measured.get(on, {}).get(metric)
        if None not in (trained, validated) and trained - validated > OVERFIT_MARGINS[metric]:
            message = f"{metric.upper()} is {trained:.3g} on the training rows but {validated:.3g} on {rows}. "
            return [Notice(code="overfit", message=message + "A simpler model, or more rows, would narrow the gap.")]
    return []


def _described_input(model: FittedModel, index: int, baselines: dict[str, Any]) -> dict[str, Any]:
    variable = model.spec.variables[index]
    if variable.levels is None:
        return {"name": variable.name, "kind": variable.kind, "nullable": variable.nullable}
    fitted = np.flatnonzero(model.profile.shares[index][: len(variable.levels)])
    return {
        "name": variable.name,
        "kind": "boolean" if variable.kind == "boolean" else "categorical",
        "levels": [variable.levels[code] for code in fitted[:MOST_LISTED_LEVELS].tolist()],
        **({"baseline": baselines[variable.name]} if variable.name in baselines else {}),
        "nullable": variable.nullable,
    }
