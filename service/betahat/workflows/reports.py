"""What the reports say. `api/templates` lays it out."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from betahat.charts.canvas import NARROW, Chart
from betahat.charts.kinds import DatasetKind, ModelKind
from betahat.errors import Conflict, Invalid, NotFound
from betahat.metrics.plain import label_text, plain
from betahat.models.fitted import On
from betahat.models.scorer import Scorer
from betahat.serving.cache import ModelCache
from betahat.store.datasets import StoredDataset
from betahat.tables.summary import summarise
from betahat.workflows.chart_columns import can_be_target
from betahat.workflows.dataset_charts import DatasetCharts
from betahat.workflows.evaluate import EvaluateRequest
from betahat.workflows.model_charts import ModelCharts
from betahat.workflows.typical_row import typical_row

MOST_TABLE_ROWS = 200
MOST_CHARTED_TERMS = 20
DATASET_ORDER: list[DatasetKind] = ["histogram", "scatter", "box", "correlation", "parallel", "qq"]
MODEL_ORDER: list[ModelKind] = [
    *("fit", "predicted", "deciles", "roc", "confusion", "coefficients", "bootstrap", "effects", "residuals"),
    *("precision_recall", "calibration", "lift", "tuning", "path"),
]


class Picture(NamedTuple):
    svg: str
    wide: bool


def _pictures(draw: Callable[[Any], Chart], kinds: Iterable[str]) -> dict[str, Any]:
    """The charts, and for each that the rows do not allow, the reason."""
    pictures, left_out = [], {}
    for kind in kinds:
        try:
            chart = draw(kind)
        except (Invalid, Conflict) as refusal:
            left_out[kind] = refusal.detail
        else:
            pictures.append(Picture(chart.render("svg").decode(), chart.width > 1.1 * NARROW))
    return {"pictures": pictures, "left_out": left_out}


def dataset_report(dataset: StoredDataset, target: str | None) -> dict[str, Any]:
    charts, info = DatasetCharts(dataset, [], target), dataset.info
    listed = info.model_copy(update={"columns": info.columns[:MOST_TABLE_ROWS]})
    # Without a target, any choice of what to plot the columns against would be a guess.
    kinds = sorted(set(charts.kinds()) - (set() if target else {"scatter"}), key=DATASET_ORDER.index)
    return {
        "dataset": dataset,
        "info": info,
        "target": target,
        "columns": summarise(charts.table, listed).columns,
        "targets": {column.name for column in listed.columns if can_be_target(column)},
        "relations": charts.ranking,
        **_pictures(charts.draw, kinds),
    }


def model_report(models: ModelCache, ref: str, on: On | None, dataset: str | None) -> dict[str, Any]:
    model = models.store.models.get(ref)
    unvalidated = not (on or dataset) and model["headline"]["on"] == "train"
    request = EvaluateRequest(model=model["id"], on="train" if unvalidated else on, dataset=dataset)
    charts = ModelCharts(models, request, MOST_CHARTED_TERMS)
    try:
        trained_on = models.store.datasets.get(model["dataset"])
    except NotFound:
        trained_on = None
    if trained_on or not unvalidated:
        evaluation, rows = plain(charts.evaluation), charts.rows_of(charts.evaluated)
    else:
        # The model never met other rows and its own are gone: what it recorded is all there is.
        evaluation = {"on": "train", "metrics": model["metrics"]["train"], "baseline": {}, "warnings": []}
        rows = f"{model['rows']['train']:,} training rows"
    return {
        "model": model,
        "trained_on": trained_on,
        "evaluation": evaluation,
        "rows": rows,
        "coefficients": _largest(model["coefficients"], "standardized"),
        "filled": {field for term in model["coefficients"] for field in term if term[field] is not None},
        "baselines": _baselines(model, charts.scorer),
        "tests": (model.get("tests") or [])[:MOST_TABLE_ROWS],
        "logarithm": charts.scorer.model.spec.logarithm,
        "importances": _largest(model["importances"] or [], "importance"),
        "example": {"model": model["id"], "rows": [typical_row(charts.scorer)]},
        **_pictures(charts.draw, sorted(charts.kinds(), key=MODEL_ORDER.index)),
    }


def _largest(rows: list[dict[str, Any]], size: str) -> list[dict[str, Any]]:
    """All of the rows as they are, or if there are too many, the intercepts and the largest."""
    if len(rows) <= MOST_TABLE_ROWS:
        return rows
    return sorted(rows, key=lambda row: -abs(row.get(size, math.inf) or 0))[:MOST_TABLE_ROWS]


def _baselines(model: dict[str, Any], scorer: Scorer) -> dict[str, Any]:
    """The description names those of inputs. For a category that a formula derives, it is the level with no term."""
    baselines = {own["name"]: own["baseline"] for own in model["inputs"] if own.get("baseline") is not None}
    terms = {term["term"] for term in model["coefficients"]}
    for index, variable in enumerate(scorer.layout.variables):
        if variable.expression is not None and variable.levels:
            shares = scorer.model.profile.shares[index]
            fitted = [level for level, share in zip(variable.levels, shares, strict=False) if share]
            unlisted = [level for level in fitted if f"{variable.name}={label_text(level)}" not in terms]
            if len(unlisted) == 1 < len(fitted):
                baselines[variable.name] = unlisted[0]
    return baselines
