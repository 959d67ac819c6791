"""How charts and pages write figures and the names of metrics."""

import math
import re
from collections.abc import Mapping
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
SIDES = {"holdout": "holdout", "cv": "out-of-fold", "train": "training"}


def number(value: float | None) -> str:
    """Three significant digits, or all of the whole part."""
    if value is None or not math.isfinite(value):
        return "–"
    if isinstance(value, int) or value == 0 or 999.5 <= abs(value) < 1e12:
        text = f"{round(value):,}"
    elif 0.9995 <= value < 0.99999:
        # An AUC of 1.00 would claim perfection.
        text = f"{value:.5f}"
    else:
        text = f"{value:#.3g}".rstrip(".")
    return text.replace("-", "−")


def ratio_text(value: float | None) -> str:
    """Near 1, a ratio's news is in its distance from 1, which gets two digits."""
    if value is None or not 1e-7 < abs(value - 1) < 0.1:
        return f"{value:.2e}" if value and value >= 1e6 else number(value)
    return f"{value:.{1 - math.floor(math.log10(abs(value - 1)))}f}"


def datum(value: float) -> str:
    """A value from a table, where a whole number is exact and needs no decimals."""
    return number(int(value) if value % 1 == 0 and abs(value) < 1e12 else value)


def p_value(value: float | None) -> str:
    return "–" if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
