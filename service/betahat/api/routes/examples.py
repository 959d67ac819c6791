"""Swagger UI's request examples. Taken from top to bottom, they work on a fresh install's samples."""

from typing import Any

from fastapi.openapi.models import Example


def _examples(**examples: tuple[str, dict[str, Any]]) -> dict[str, Example]:
    return {key: Example(summary=summary, value=value) for key, (summary, value) in examples.items()}


_SONAR = {"dataset": "sonar", "target": "V60", "positive_class": "M"}
_WINE = {"dataset": "wine", "target": "quality"}
_ABALONE = {"dataset": "abalone", "target": "rings"}
_MASS = {"dataset": "penguins", "target": "body_mass_g", "features": ["species", "sex", "flipper_length_mm"]}
_SHELL_CURVE = {"features": ["shell_weight"], "degree": [1, 2, 3, 4, 5, 6]}

TRAIN = _examples(
    mines=("Mines or rocks, by logistic regression", {**_SONAR, "algorithm": "logistic", "name": "mines"}),
    ols=("Penguins' mass, with R's statistics", {**_MASS, "algorithm": "ols", "name": "mass"}),
    auto=("The best model in one call", {**_MASS, "algorithm": "auto", "name": "mass-auto"}),
    formula=(
        "A formula, with a log target and a spline",
        {
            "dataset": "abalone",
            "algorithm": "ols",
            "formula": "log(rings) ~ ns(shell_weight, 4) + shucked_weight + relevel(sex, ref = 'I')",
            "where": "height > 0",
            "name": "age",
        },
    ),
    poisson=(
        "Cancelled flights: Poisson, with an exposure",
        {
            "dataset": "flights",
            "algorithm": "glm",
            "family": "poisson",
            "formula": "cancelled ~ origin + factor(month) + log(distance)",
            "exposure": "scheduled",
            "errors": {"cluster": "carrier"},
            "name": "cancellations",
        },
    ),
    lasso=("Wine quality, by a cross-validated lasso", {**_WINE, "algorithm": "lasso", "name": "wine-lasso"}),
    stepwise=("Wine quality, stepwise by AIC", {**_WINE, "algorithm": "stepwise", "name": "wine-steps"}),
    ridge=(
        "Ridge, chosen by holdout AUC",
        {
            **_SONAR,
            "algorithm": "ridge",
            "alpha": [100, 10, 1, 0.1],
            "standardize": False,
            "holdout": {"every": 3},
            "select": {"by": "holdout", "metric": "auc"},
        },
    ),
    elasticnet=(
        "Elastic net, tuning the blend",
        {**_ABALONE, "algorithm": "elasticnet", "l1_ratio": [0.2, 0.8]},
    ),
    species=(
        "Three classes, with an L1 penalty",
        {"dataset": "penguins", "target": "species", "algorithm": "logistic", "penalty": "l1", "C": 1},
    ),
    polynomial=("A polynomial, tuning its degree", {**_ABALONE, "algorithm": "ols", **_SHELL_CURVE}),
    best_subset=("The best subset by BIC", {**_WINE, "algorithm": "best_subset", "select": {"by": "bic"}}),
    lars=("Least angle regression", {**_WINE, "algorithm": "lars"}),
    bayesian_ridge=("Bayesian ridge", {**_ABALONE, "algorithm": "bayesian_ridge"}),
    gradient_boosting=(
        "Boosted trees, to compare with",
        {**_WINE, "algorithm": "gradient_boosting", "name": "wine-trees"},
    ),
)

EVALUATE = _examples(
    mines=("The mines model, on out-of-fold rows", {"model": "mines", "max_points": 20}),
    threshold=("The same, catching more mines", {"model": "mines", "threshold": 0.3, "max_points": 20}),
    compare=("Lasso against stepwise (train both first)", {"model": "wine-lasso", "compare": "wine-steps"}),
    scores=("Scores from anywhere", {"actual": [0, 0, 1, 1], "scores": [0.2, 0.6, 0.4, 0.9]}),
)

_PENGUIN = {"species": "Gentoo", "sex": "female", "flipper_length_mm": 212}

PREDICT = _examples(
    dataset=("The mines model, on a stored dataset", {"model": "mines", "dataset": "sonar", "keep": ["V60"]}),
    objects=(
        "One penguin's mass (train `mass` first)",
        {"model": "mass", "rows": [_PENGUIN], "interval": 0.95},
    ),
    arrays=(
        "Rows as arrays, explained (train `mass` first)",
        {"model": "mass", "columns": list(_PENGUIN), "rows": [list(_PENGUIN.values())], "explain": True},
    ),
)
