"""How charts and pages write figures and the names of metrics."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

METRICS = {
    "r2": "R²",
    "rmse": "RMSE",
    "mse": "MSE",
    "mae": "MAE",
    "deviance": "Mean deviance",
    "d2": "D²",
    "gini": "Gini",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "aic": "AIC",
    "bic": "BIC",
}
# What sets tuned candidates apart, and what a path runs along. A chart's axis has the first of these that varies.
PARAMETERS = {
    "step": "Step",
    "size": "Number of features",
    "trees": "Trees",
    "alpha": "Penalty (alpha)",
    "C": "C (larger is a weaker penalty)",
    "degree": "Degree",
    "l1_ratio": "l1_ratio",
}
IN_UNITS = ("rmse", "mse", "mae", "deviance")
SIDES = {"holdout": "holdout", "cv": "out-of-fold", "train": "training"}
MEASURES = {"pearson": "Pearson's r", "correlation_ratio": "correlation ratio", "cramers_v": "Cramér's V"}

DIGITS = 3
# Powers of ten that are written with no exponent.
PLAIN_SIZES = range(-5, 12)
# As shares of a spread: what means nothing in a computed figure, and what is only rounding error in any.
NEGLIGIBLE, ROUNDING = 1e-6, 1e-12


def number(value: float | None, spread: float | None = None) -> str:
    """Three significant digits, or all of the whole part. An `int` is a count, and is written exactly.

    `spread` is how much such figures vary: an SD, a standard error, or 1 for a figure with no unit. The figure then
    has enough digits to show a tenth of that, and is 0 if it is under a millionth of it.
    """
    if value is None or not math.isfinite(value):
        return "–"
    if isinstance(value, int):
        return f"{value:,}".replace("-", "−")
    return _written(0.0 if abs(value) < NEGLIGIBLE * (spread or 0) else value, spread)


def datum(value: float, spread: float | None = None) -> str:
    """A value from a table, with no zeros that it did not have. `spread` is its column's range."""
    text = _written(0.0 if abs(value) < ROUNDING * (spread or 0) else value, spread)
    digits, e, exponent = text.partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + e + exponent


def span(ends: Sequence[float | None]) -> str:
    """An interval, with the digits that tell its ends apart."""
    low, high = ends
    width = None if low is None or high is None else high - low
    return f"{number(low, width)} to {number(high, width)}"


def _written(value: float, spread: float | None) -> str:
    if value == 0:
        return "0"
    size, digits = _magnitude(value), DIGITS
    if spread and ROUNDING * abs(value) < spread < math.inf:
        digits = max(digits, size - _magnitude(spread) + 2)
    if 0.9995 <= value < 0.99999:
        # An AUC of 1.00 would claim perfection.
        size, digits = -1, max(digits, 5)
    if size in PLAIN_SIZES:
        # Four digits need no separator, and a year must have none.
        text = f"{value:{',' if size >= 4 else ''}.{max(0, digits - size - 1)}f}"
    else:
        text = f"{value:.{digits - 1}e}"
    return text.replace("-", "−")


def _magnitude(value: float) -> int:
    """The power of ten of the leading digit, once the value is rounded."""
    return int(f"{value:.{DIGITS - 1}e}".partition("e")[2])


def metric(metrics: Mapping[str, Any], name: str, baseline: Mapping[str, Any] | None = None) -> str:
    """One of an evaluation's metrics. An error that is nothing beside the baseline's is 0."""
    return number(metrics[name], (baseline or {}).get(name) if name in IN_UNITS else 1)


def ratio_text(value: float | None) -> str:
    """Near 1, a ratio's news is in its distance from 1, which gets two digits."""
    if value is None or not 1e-7 < abs(value - 1) < 0.1:
        return f"{value:.2e}" if value and value >= 1e6 else number(value)
    return f"{value:.{1 - math.floor(math.log10(abs(value - 1)))}f}"


def p_value(value: float | None) -> str:
    return "–" if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rows_note(drawn: Sequence[int], rows: int) -> str:
    """How many of a table's `rows` a chart draws, from the count for each of its columns."""
    fewest, most = min(drawn), max(drawn)
    note = counted(most, "row") if fewest == most else f"{fewest:,} to {most:,} rows a column"
    return f"{note}." if fewest == rows else f"{note}; the rest of the {rows:,} have missing values."


def setting(value: Any) -> str:
    """A parameter or a statistic, which need not be a number."""
    if isinstance(value, dict):
        return f"({', '.join(f'{name}: {setting(own)}' for name, own in value.items())})"
    if isinstance(value, list):
        return f"[{', '.join(map(setting, value))}]"
    return str(value) if isinstance(value, str | bool) else number(value)


def contender_name(contender: Mapping[str, Any]) -> str:
    """What sets an entry of `auto`'s leaderboard apart from the others."""
    request = contender.get("request", {})
    formula = request.get("formula", "")
    traits = {
        request.get("family"): "family" in request,
        request.get("penalty"): "penalty" in request,
        "log target": formula.startswith(("log(", "log1p(")),
        "splines": re.search(r"\bns\(", formula),
    }
    return ", ".join([contender["algorithm"], *(trait for trait, holds in traits.items() if holds)])


def model_name(model: Mapping[str, Any]) -> str:
    return f"{model['name']}:{model['version']}" if model["name"] else model["id"]
