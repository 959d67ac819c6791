"""However groups are packed, their products are those of the plain matrix of dummies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.training.design import design
from betahat.training.design.coded import Packing
from tests.in_process import column, fit

ROWS = 300


@pytest.mark.parametrize("seed", range(12))
def test_coded_products_are_those_of_the_dummies(seed):
    random = np.random.default_rng(seed)
    widths = random.integers(1, 9, random.integers(1, 8)).tolist()
    packable = int(random.integers(len(widths) + 1))
    slots = [random.integers(0, width, ROWS) for width in widths]
    values = [1.0 if group < packable else random.normal(size=ROWS).round() for group in range(len(widths))]
    dummies = np.vstack([np.eye(width)[:, at] * value for width, at, value in zip(widths, slots, values, strict=True)])
    coded = Packing(widths, packable, rows=[ROWS, 10**6][seed % 2]).code(slots, values)
    weights, coefficients = random.random((3, ROWS)), random.normal(size=(2, len(dummies)))

    assert_allclose(coded.full(), dummies)
    assert_allclose(coded.times(coefficients), coefficients @ dummies, atol=1e-12)
    assert_allclose(coded.sums(weights), weights @ dummies.T, atol=1e-12)
    assert_allclose(coded.squares(weights[0]), dummies**2 @ weights[0])
    assert_allclose(coded.cross(weights[0]), dummies * weights[0] @ dummies.T, atol=1e-12)
    assert_allclose(coded.take(slice(7, 50)).cross(None), dummies[:, 7:50] @ dummies[:, 7:50].T)
    entries, terms = coded.entries()
    assert_allclose(np.take_along_axis(dummies, terms, axis=0), entries)
    assert_allclose(abs(entries).sum(axis=0), abs(dummies).sum(axis=0))


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "ols", "errors": "hc3", "weights": "share", "cv": "loo"},
        {"algorithm": "ols", "cv": {"group": "week"}, "interactions": [["x", "day"], ["day", "shop"]]},
        {"algorithm": "lasso", "features": ["patchy", "shop", "day"], "holdout": 0.2},
        {"algorithm": "logistic", "target": "sold", "errors": "hc2"},
        {"algorithm": "logistic", "target": "sold", "penalty": "firth"},
        {"algorithm": "glm", "target": "visits", "family": "poisson", "exposure": "share", "penalty": "l2"},
    ],
)
def test_a_fit_is_the_same_by_codes_as_by_dummies(monkeypatch, options):
    random = np.random.default_rng(0)
    x, shop = random.normal(size=ROWS), random.integers(0, 9, ROWS)
    table = {
        "x": x,
        "patchy": np.where(random.random(ROWS) < 0.2, np.nan, x),
        "shop": [f"s{code}" for code in shop],
        "day": random.choice(["mon", "tue", "wed"], ROWS),
        "week": random.integers(0, 20, ROWS),
        "share": random.uniform(0.5, 3, ROWS),
        "y": x + shop / 4 + random.normal(size=ROWS),
        "sold": (x + random.logistic(size=ROWS) > 0).astype(int),
        "visits": random.poisson(np.exp(x / 2)),
    }
    options = {"features": ["x", "shop", "day"]} | options
    by_dummies = fit(table, **options)
    monkeypatch.setattr(design, "MOST_DENSE_DUMMIES", 0)
    monkeypatch.setattr(design, "MOST_DENSE_VALUES", 0)
    by_codes = fit(table, **options)

    for field in ("estimate", "std_error"):
        assert_allclose(column(by_codes, field), column(by_dummies, field), rtol=1e-6, atol=1e-8)
    assert by_codes["headline"]["value"] == pytest.approx(by_dummies["headline"]["value"])
