"""A model's description as a summary to read in a terminal. Each section appears if the description has its parts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from betahat.api.terminal import pairs, paragraph, shown, table
from betahat.charts.words import contender_name

Fields = Mapping[str, Any]
Lines = Iterator[str]

MOST_ROWS = 500
# R's marks, by the p-value below which each is given.
STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
SMALLEST_P_VALUE = 2e-16

COEFFICIENT_HEADINGS = {
    "term": "",
    "estimate": "Estimate",
    "std_error": "Std. error",
    "statistic": "Statistic",
    "p_value": "p-value",
    "stars": "",
    "interval": "95% interval",
    "odds_ratio": "Odds ratio",
    "ratio": "Ratio",
    "ratio_interval": "Its interval",
    "bootstrap_interval": "Bootstrap interval",
}
TEST_HEADINGS = {"feature": "", "df": "df", "statistic": "Statistic", "p_value": "p-value", "stars": ""}
LEADERBOARD_HEADINGS = {
    "algorithm": "",
    "metric": "Metric",
    "value": "Value",
    "difference": "Difference",
    "interval": "Its interval",
    "mark": "",
}
STATISTIC_NAMES = {
    "sigma": "Residual standard error",
    "r2": "R-squared",
    "adjusted_r2": "Adjusted R-squared",
    "f": "F statistic",
    "f_p_value": "p-value of F",
    "df_model": "Model degrees of freedom",
    "df_residual": "Residual degrees of freedom",
    "null_deviance": "Null deviance",
    "deviance": "Residual deviance",
    "dispersion": "Dispersion",
    "theta": "Theta",
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}


def summary_of(model: Fields) -> str:
    sections: list[Callable[[Fields], Lines]] = [
        *(_heading, _leaderboard, _coefficients, _baselines, _tests, _importances),
        *(_statistics, _metrics, _warnings),
    ]
    texts = ("\n".join(section(model)) for section in sections)
    return "\n\n".join(filter(None, texts)) + "\n"


def _heading(model: Fields) -> Lines:
    request, rows = model["request"], model["rows"]
    version = f"{model['name']}:{model['version']} ({model['id']})" if model["name"] else model["id"]
    params = {name: value for name, value in model["params"].items() if name != "features" and value is not None}
    family, link = params.pop("family", None), params.pop("link", None)
    facts = {
        "Model": version,
        "Aliases": ", ".join(model["aliases"]),
        "Tags": pairs(model["tags"]),
        "Fit": f"{model['algorithm']}, {model['task']} of {model['target']}",
        "Formula": request.get("formula"),
        "Family": family and f"{family}, {link} link",
        "Exposure": request.get("exposure"),
        "Classes": ", ".join(map(shown, model["classes"] or ())),
        "Positive class": model["positive_class"],
        "Dataset": model["dataset"],
        "Where": request.get("where"),
        "Rows": f"{rows['train']:,} trained on, {rows['holdout']:,} held out, {rows['dropped']:,} dropped",
        "Weights": request.get("weights"),
        "Parameters": pairs(params),
    }
    for name, fact in facts.items():
        if fact not in (None, ""):
            yield from paragraph(f"{name}: {shown(fact)}")


def _leaderboard(model: Fields) -> Lines:
    if entries := model.get("leaderboard"):
        yield "Leaderboard, best first:"
        rows = [
            {**entry, "algorithm": contender_name(entry), "mark": "chosen" if entry.get("chosen") else ""}
            for entry in entries
        ]
        yield from _table_of(rows, LEADERBOARD_HEADINGS)


def _coefficients(model: Fields) -> Lines:
    by_class = defaultdict(list)
    for coefficient in model["coefficients"]:
        resampled = coefficient.get("bootstrap") or {}
        row = {**_with_stars(coefficient), "bootstrap_interval": resampled.get("interval")}
        if "odds_ratio" in row:
            row.pop("ratio", None)
        by_class[coefficient.get("class")].append(row)
    for place, (label, rows) in enumerate(by_class.items()):
        if place:
            yield ""
        yield "Coefficients:" if label is None else f"Coefficients of class {shown(label)}:"
        yield from _table_of(rows, COEFFICIENT_HEADINGS)
    if part := model.get("partly_listed"):
        counts = f"{part['terms']:,} terms, of which the JSON has the first {part['listed']:,}"
        yield from paragraph(f"{shown(part['feature'])} has {counts}. GET /models/{model['id']}/coefficients has all.")
    if any(coefficient.get("p_value") is not None for coefficient in model["coefficients"]):
        yield "Significance: " + ", ".join(f"{mark} p < {level}" for level, mark in STARS.items())


def _baselines(model: Fields) -> Lines:
    if not model["coefficients"]:
        return
    if baselines := {item["name"]: item["baseline"] for item in model["inputs"] if item.get("baseline") is not None}:
        yield from paragraph(f"Baselines: {pairs(baselines)}")


def _tests(model: Fields) -> Lines:
    if tests := model.get("tests"):
        yield "Joint tests:"
        yield from _table_of([_with_stars(test) for test in tests], TEST_HEADINGS)


def _importances(model: Fields) -> Lines:
    if importances := model["importances"]:
        yield "Importances:"
        yield from _table_of(importances, {"feature": "", "importance": "Share of gain"})


def _statistics(model: Fields) -> Lines:
    statistics = model["statistics"]
    if statistics and "smearing" in model["params"]:
        yield "On the scale of the logarithm, unlike the metrics:"
    for name in dict.fromkeys([*STATISTIC_NAMES, *statistics]):
        if (value := statistics.get(name)) is not None:
            figure = _p_value(value) if name.endswith("p_value") else shown(value)
            yield f"{STATISTIC_NAMES.get(name, name)}: {figure}"


def _metrics(model: Fields) -> Lines:
    sides = {on: figures for on, figures in model["metrics"].items() if figures}
    names = dict.fromkeys(name for figures in sides.values() for name, value in figures.items() if value is not None)
    yield "Metrics:"
    yield from table(["", *sides], [[name, *(figures.get(name) for figures in sides.values())] for name in names])


def _warnings(model: Fields) -> Lines:
    if model["warnings"]:
        yield "Warnings:"
    for warning in model["warnings"]:
        yield from paragraph(f"{warning['code']}: {warning['message']}", indent="  ")


def _table_of(rows: Sequence[Fields], headings: Mapping[str, str]) -> Lines:
    """A table of those fields that have a value in any row."""
    listed = rows[:MOST_ROWS]
    fields = [field for field in headings if any(row.get(field) is not None for row in listed)]
    yield from table([headings[field] for field in fields], [[row.get(field) for field in fields] for row in listed])
    if len(rows) > MOST_ROWS:
        yield f"... and {len(rows) - MOST_ROWS:,} more, which the JSON has"


def _with_stars(row: Fields) -> Fields:
    if (p_value := row.get("p_value")) is None:
        return {**row, "stars": ""} if "p_value" in row else row
    stars = next((mark for level, mark in STARS.items() if p_value < level), "")
    return {**row, "p_value": _p_value(p_value), "stars": stars.ljust(3)}


def _p_value(value: float) -> str:
    return f"<{SMALLEST_P_VALUE}" if value < SMALLEST_P_VALUE else f"{value:.3g}"
