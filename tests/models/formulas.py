"""Models that between them use every function, shape and family, for the tests of exports."""

import numpy as np

from tests.calls import train
from tests.models.exported import TOWN

_TOWN = f"`{TOWN}`"
FORMULAS = {
    "functions": ("ols", "y ~ log(area) + log2(age + 1):log10(area) + log1p(age) + exp(noise) + sqrt(abs(noise))", {}),
    "arithmetic": ("ols", "log(y) ~ I(-area / (age + 1) - 2 * noise) + I(area^0.3) + I(noise^2) + noise", {}),
    "bounds": ("ridge", "log1p(y) ~ pmin(age, 20) + pmax(noise, 0, age / 50) + offset(area / 500)", {"alpha": 1}),
    "logic": (
        "logistic",
        f"sold ~ I(area > 100 & !lift) + I(age <= 20 | garden):noise + I({_TOWN} != 'Aix') + I(fold %in% c(0, 2))",
        {"C": 1},
    ),
    "dates": ("lasso", "y ~ factor(month(day)) + factor(weekday(day)) + I(year(day) * area)", {"alpha": 1e-3}),
    "shapes": ("ols", f"y ~ ns(age, 3) * garden + poly(area, 3) + cut(age, c(-1, 9, 30, Inf)) + {_TOWN}:noise", {}),
    "classes": ("logistic", "grade ~ ns(area, 2) + factor(fold) + I(fold >= 1):noise", {"C": 1}),
    "poisson": ("glm", f"count ~ age + relevel({_TOWN}, ref = '城市')", {"family": "poisson", "exposure": "area"}),
    "probit": ("glm", "sold ~ area + sqrt(age) + lift", {"family": "binomial", "link": "probit"}),
    "whole logarithms": ("ols", "y ~ area + I(log10(10^(count - 3)) >= 3) + factor(log2(2^(count * 29)))", {}),
    "long sum": ("ols", f"y ~ I({' + '.join(f'{place} * noise' for place in range(20))})", {}),
    "cloglog": ("glm", "share ~ log(area) + lift", {"family": "binomial", "link": "cloglog"}),
}
_VARIABLES = [
    *("log(area)", "sqrt(age)", "I(noise^2)", "poly(noise, 2)", "ns(area, 2)", "pmin(age, 30)", "garden", "lift"),
    *(_TOWN, "factor(fold)", "I(noise > 0)", "cut(age, c(-1, 25, 50))"),
]
_FITS = [
    ("ols", "y", {}),
    ("ols", "log(y)", {"weights": "area"}),
    ("glm", "count", {"family": "negative_binomial", "exposure": "area"}),
    ("glm", "y", {"family": "gamma"}),
    ("glm", "count", {"family": "tweedie", "penalty": "l2", "alpha": 0.1}),
    ("glm", "share", {"family": "binomial"}),
]


def _random_case(seed):
    random, (algorithm, target, options) = np.random.default_rng(seed), _FITS[seed % len(_FITS)]
    shape = random.choice(["{} * {} + {}", "{} / {} + {}", "{} + {}:{}"])
    return algorithm, f"{target} ~ log1p(area) + " + shape.format(*random.choice(_VARIABLES, 3, replace=False)), options


FORMULAS |= {f"random {seed}": _random_case(seed) for seed in range(12)}


def fit(client, dataset, case):
    algorithm, formula, options = FORMULAS[case]
    return train(client, dataset, algorithm, None, formula=formula, missing="impute", cv=None, **options)
