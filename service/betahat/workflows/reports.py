"""What the reports say. `api/pages/templates` lays it out."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from betahat.charts.canvas import NARROW, Chart, Heading
from betahat.charts.kinds import DatasetKind, ModelKind
from betahat.charts.words import ROUNDING, SIDES, counted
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
COLUMNS_A_PAGE = 500
MOST_CHARTED_TERMS = 20
DATASET_ORDER: list[DatasetKind] = ["histogram", "scatter", "box", "correlation", "parallel", "qq"]
MODEL_ORDER: list[ModelKind] = [
    *("fit", "predicted", "deciles", "roc", "confusion", "coefficients", "bootstrap", "effects", "residuals"),
    *("precision_recall", "calibration", "lift", "tuning", "path"),
]
# In an exact fit these statistics are 0, and those that divide by them or take their logarithm mean nothing.
SIZES_OF_NOISE = ("sigma", "deviance", "dispersion")
RELATIVE_TO_NOISE = ("f", "f_p_value", "log_likelihood", "aic", "bic")


class Picture(NamedTuple):
    """`across` is how many panels stand side by side where there is room."""

    heading: Heading
    panels: list[str]
    across: int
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
            pictures.append(Picture(chart.heading, chart.render_panels(), chart.across, chart.width > 1.15 * NARROW))
    return {"pictures": pictures, "left_out": left_out}


def dataset_report(dataset: StoredDataset, target: str | None, page: int = 1) -> dict[str, Any]:
    """`page` is that of the table of columns, and the first has the charts. A target and the most related lead."""
    charts, info = DatasetCharts(dataset, [], target), dataset.info
    places = {name: place for place, name in enumerate([target, *charts.ranking.relations])}
    ordered = sorted(info.columns, key=lambda column: places.get(column.name, len(places)))
    pages = [ordered[start : start + COLUMNS_A_PAGE] for start in range(0, len(ordered), COLUMNS_A_PAGE)]
    if page > len(pages):
        raise Invalid("invalid_request", f"The table of columns has {counted(len(pages), 'page')}.", "/page")
    listed = info.model_copy(update={"columns": pages[page - 1]})
    # Without a target, any choice of what to plot the columns against would be a guess.
    kinds = sorted(set(charts.kinds()) - (set() if target else {"scatter"}), key=DATASET_ORDER.index)
    return {
        "dataset": dataset,
        "info": info,
        "target": target,
        "page": page,
        "pages": [(columns[0].name, columns[-1].name) for columns in pages],
        "columns": summarise(charts.table, listed).columns,
        "targets": {column.name for column in listed.columns if can_be_target(column)},
        "ranking": charts.ranking,
        **_pictures(charts.draw, kinds if page == 1 else []),
    }


def model_report(models: ModelCache, ref: str, on: On | None, dataset: str | None) -> dict[str, Any]:
    model = models.store.models.get(ref)
    chosen = bool(on or dataset)
    unvalidated = not chosen and model["headline"]["on"] == "train"
    request = EvaluateRequest(model=model["id"], on="train" if unvalidated else on, dataset=dataset)
    charts = ModelCharts(models, request, MOST_CHARTED_TERMS)
    try:
        trained_on = models.store.datasets.get(model["dataset"])
    except NotFound:
        trained_on = None
    try:
        evaluation, rows = plain(charts.evaluation), charts.rows_of(charts.evaluated)
    except Conflict:
        if chosen:
            raise
        evaluation, rows = _as_recorded(model)
    return {
        "model": _without_noise_statistics(model) if _is_exact(model) else model,
        "trained_on": trained_on,
        "evaluation": evaluation,
        "rows": rows,
        "coefficients": _without_rounding_error(_largest(model["coefficients"], "standardized")),
        "filled": {field for term in model["coefficients"] for field in term if term[field] is not None},
        "baselines": _baselines(model, charts.scorer),
        "tests": [] if _is_exact(model) else (model.get("tests") or [])[:MOST_TABLE_ROWS],
        "logarithm": charts.scorer.model.spec.logarithm,
        "importances": _largest(model["importances"] or [], "importance"),
        "example": {"model": model["id"], "rows": [typical_row(charts.scorer, trained_on)]},
        **_pictures(charts.draw, sorted(charts.kinds(), key=MODEL_ORDER.index)),
    }


def _as_recorded(model: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The evaluation made in training, and its rows in words, for a model whose rows were deleted or left behind."""
    on = model["headline"]["on"]
    rows = counted(model["rows"]["holdout" if on == "holdout" else "train"], f"{SIDES[on]} row")
    return {"on": on, "metrics": model["metrics"][on], "baseline": {}, "warnings": []}, rows


def _largest(rows: list[dict[str, Any]], size: str) -> list[dict[str, Any]]:
    """All of the rows as they are, or if there are too many, the intercepts and the largest."""
    if len(rows) <= MOST_TABLE_ROWS:
        return rows
    return sorted(rows, key=lambda row: -abs(row.get(size, math.inf) or 0))[:MOST_TABLE_ROWS]


def _is_exact(model: dict[str, Any]) -> bool:
    """Whether the fit estimates its noise, and found nothing but rounding error."""
    statistics = model["statistics"]
    estimates_noise = "deviance" in statistics and statistics.get("dispersion") != 1
    return estimates_noise and model["metrics"]["train"].get("r2") == 1


def _without_noise_statistics(model: dict[str, Any]) -> dict[str, Any]:
    statistics = {
        name: 0.0 if name in SIZES_OF_NOISE else value
        for name, value in model["statistics"].items()
        if name not in RELATIVE_TO_NOISE
    }
    return model | {"statistics": statistics}


def _without_rounding_error(terms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An exact fit or a balanced design leaves figures such as 1e-16 where the answer is 0."""
    least_effect = ROUNDING * max((abs(term.get("standardized") or 0) for term in terms), default=0)
    return [_cleared(term, least_effect) for term in terms]


def _cleared(term: dict[str, Any], least_effect: float) -> dict[str, Any]:
    """The term, with 0 for each figure that would move the prediction by less than `least_effect`."""
    least = least_effect * abs(term["estimate"] / term["standardized"]) if term.get("standardized") else least_effect

    def clear(value: float | None) -> float | None:
        return 0.0 if value and abs(value) < least else value

    cleared = term | {field: clear(term.get(field)) for field in ("estimate", "std_error")}
    if term.get("interval"):
        cleared["interval"] = list(map(clear, term["interval"]))
    if term["estimate"] and not cleared["estimate"]:
        cleared["standardized"] = term.get("standardized") and 0.0
        cleared["p_value"] = term.get("p_value") if cleared["std_error"] else None
    return cleared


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
