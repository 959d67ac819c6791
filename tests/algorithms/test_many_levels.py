"""A category whose levels are absorbed gives the fit that its dummies would."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import Ridge

from betahat.settings import Settings
from betahat.training.design import design, levels
from tests import in_process
from tests.in_process import column, fit, stored

ROWS, LEVELS, SINGLETONS = 700, 50, 4
FEATURES = ["x", "shop", "year", "day"]


@pytest.fixture(autouse=True)
def absorb_few_levels(monkeypatch):
    """Then references can afford the dummies."""
    monkeypatch.setattr(levels, "MOST_UNABSORBED_LEVELS", 10)
    monkeypatch.setattr(levels, "LEVELS_AN_OTHER_TERM", 1)
    monkeypatch.setattr(design, "MOST_DENSE_VALUES", 0)


def _frame():
    random = np.random.default_rng(3)
    shop, day = random.integers(0, LEVELS - SINGLETONS, ROWS), random.integers(0, 3, ROWS)
    shop[:SINGLETONS] = np.arange(LEVELS - SINGLETONS, LEVELS)
    effects, x, year = random.normal(size=LEVELS), random.normal(size=ROWS) + shop % 3, random.normal(2000, 3, ROWS)
    linear = 0.3 * x + 0.1 * (year - 2000) + 0.5 * effects[shop] + 0.2 * day
    return pd.DataFrame(
        {
            "x": x,
            "shop": [f"s{code:02}" for code in shop],
            "year": year,
            "day": [f"d{code}" for code in day],
            "y": linear + random.normal(size=ROWS) * (1 + day),
            "sold": (random.random(ROWS) < special.expit(linear)).astype(int),
            "visits": 1 + random.poisson(np.exp(linear / 2)),
            "share": random.uniform(0.5, 3, ROWS),
            "repeats": random.integers(1, 4, ROWS),
            "week": random.integers(0, 25, ROWS),
            "batch": np.arange(ROWS) // 2,
            "fold": random.integers(0, 3, ROWS),
            "floor_area": effects[shop] ** 2,
            "town": [f"t{code // 10}" for code in shop],
            "almost_x": x + 1e-6 * random.normal(size=ROWS),
            "patchy": np.where(random.random(ROWS) < 0.2, np.nan, x),
        }
    )


FRAME = _frame()


@pytest.fixture(scope="module")
def dataset():
    return stored(FRAME)


def terms_of(features=FEATURES, frame=FRAME, intercept=True):
    parts = [np.ones((len(frame), int(intercept)))]
    for name in features:
        is_number = pd.api.types.is_numeric_dtype(frame[name])
        parts.append(frame[[name]] if is_number else pd.get_dummies(frame[name], drop_first=intercept))
        intercept |= not is_number
    return np.hstack(parts).astype(float)


def clustered(name):
    return {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(FRAME[name])[0]}, "use_t": True}


ERRORS = {
    "classical": ("classical", {}),
    "hc1": ("hc1", {"cov_type": "HC1", "use_t": True}),
    "across levels": ({"cluster": "week"}, clustered("week")),
    "many clusters": ({"cluster": "batch"}, clustered("batch")),
    "whole levels": ({"cluster": "town"}, clustered("town")),
}


@pytest.mark.parametrize("weights", [None, "share"])
@pytest.mark.parametrize("case", ERRORS)
def test_least_squares_has_the_estimates_and_errors_of_the_dummies(dataset, case, weights):
    errors, arguments = ERRORS[case]
    model = fit(dataset, "ols", features=FEATURES, errors=errors, weights=weights, cv=None)
    expected = sm.WLS(FRAME.y, terms_of(), FRAME.share if weights else 1.0).fit(method="qr", **arguments)
    assert "robust_std_error" not in model["coefficients"][0], "the category was not absorbed"
    assert_allclose(column(model), expected.params, rtol=1e-8)
    assert_allclose(column(model, "std_error"), expected.bse, rtol=1e-6)
    assert_allclose(column(model, "p_value"), expected.pvalues, rtol=1e-4, atol=1e-12)
    assert model["statistics"]["df_residual"] == expected.df_resid


def test_joint_tests_and_inflation_are_those_of_the_dummies(dataset):
    model, x = fit(dataset, "ols", features=FEATURES, cv=None), terms_of()
    whole = sm.OLS(FRAME.y, x).fit()
    for test in model["tests"]:
        without = sm.OLS(FRAME.y, terms_of([name for name in FEATURES if name != test["feature"]])).fit()
        assert_allclose([test["statistic"], test["p_value"], test["df"]], whole.compare_f_test(without), rtol=1e-7)
    assert_allclose(column(model, "vif")[1:], np.linalg.inv(np.corrcoef(x[:, 1:].T)).diagonal(), rtol=1e-8)


@pytest.mark.parametrize("features", [FEATURES, [*FEATURES, "almost_x"]], ids=["from sums", "by QR"])
def test_a_level_of_one_row_has_no_hc3_error_and_changes_no_other(dataset, features):
    model = fit(dataset, "ols", features=features, errors="hc3", cv=None)
    rest = FRAME[SINGLETONS:]
    inverse = np.linalg.pinv(x := terms_of(features, rest))
    residuals = (rest.y - x @ inverse @ rest.y) / (1 - np.einsum("ij,ji->i", x, inverse))
    errors, lone = column(model, "std_error"), 1 + np.arange(LEVELS - SINGLETONS, LEVELS)
    assert np.isnan(errors[lone]).all()
    assert_allclose(np.delete(errors, lone), np.sqrt(inverse**2 @ residuals**2), rtol=1e-5)


def test_counted_rows_are_the_rows_written_out(dataset):
    model = fit(dataset, "ols", features=FEATURES, weights="repeats", weights_are="frequency", errors="hc1", cv=None)
    every = FRAME.loc[FRAME.index.repeat(FRAME.repeats)]
    assert_allclose(column(model, "std_error"), sm.OLS(every.y, terms_of(frame=every)).fit().HC1_se, rtol=1e-7)


@pytest.mark.parametrize("features", [["shop"], ["x", "shop", "day"], ["day", "shop"]], ids="+".join)
def test_without_an_intercept_the_first_category_keeps_every_level(dataset, features):
    model = fit(dataset, "ols", features=features, intercept=False)
    expected = sm.OLS(FRAME.y, terms_of(features, intercept=False)).fit()
    assert_allclose([column(model), column(model, "std_error")], [expected.params, expected.bse], rtol=1e-8)


@pytest.mark.parametrize("algorithm", ["ols", "glm"])
def test_what_the_levels_give_is_left_out_wherever_it_stands(dataset, algorithm):
    options = {"target": "visits", **({"family": "poisson"} if algorithm == "glm" else {})}
    model = fit(dataset, algorithm, features=["floor_area", "town", "x", "shop"], **options)
    family = sm.families.Poisson() if algorithm == "glm" else sm.families.Gaussian()
    expected = sm.GLM(FRAME.visits, terms_of(["x", "shop"]), family).fit(tol=1e-12)
    aliased = np.array([row["term"].startswith(("floor_area", "town")) for row in model["coefficients"]])
    assert np.isnan(column(model)[aliased]).all()
    assert_allclose(column(model)[~aliased], expected.params, rtol=1e-6)
    assert_allclose(column(model, "std_error")[~aliased], expected.bse, rtol=1e-6)


def test_a_fold_fills_by_its_own_means_and_takes_a_level_it_lacks_as_the_average(dataset):
    model = fit(dataset, "ols", features=["patchy", "shop"], missing="impute", cv={"column": "fold"})
    expected = np.empty(ROWS)
    for fold in range(3):
        tests = (FRAME.fold == fold).to_numpy()
        dummies = pd.get_dummies(FRAME.shop).to_numpy(float)
        dummies = dummies[:, dummies[~tests].any(axis=0)]
        dummies[~dummies.any(axis=1)] = dummies[~tests].mean(axis=0)
        x = np.column_stack([FRAME.patchy.fillna(FRAME.patchy[~tests].mean()), FRAME.patchy.isna(), dummies])
        expected[tests] = x[tests] @ np.linalg.lstsq(x[~tests], FRAME.y[~tests])[0]
    assert_allclose(model.validation["cv"].scored.predicted, expected, atol=1e-9)


def test_centred_powers_come_back_in_their_own_units(dataset):
    model = fit(dataset, "ols", target=None, formula="y ~ shop + x + I(x^2)", cv=None)
    x = np.column_stack([terms_of(["shop", "x"]), FRAME.x**2])
    expected = sm.OLS(FRAME.y, x).fit()
    assert_allclose([column(model), column(model, "std_error")], [expected.params, expected.bse], rtol=1e-8)
    assert_allclose(column(model, "standardized")[1:], (expected.params * x.std(axis=0))[1:], rtol=1e-8)


@pytest.mark.parametrize("alpha", [0.01, 30.0])
@pytest.mark.parametrize("weights", [None, "share"])
def test_ridge_is_scikit_learns(dataset, alpha, weights):
    model = fit(dataset, "ridge", features=FEATURES, alpha=alpha, weights=weights, standardize=False, cv=None)
    x, shares = terms_of()[:, 1:], FRAME.share if weights else np.ones(ROWS)
    expected = Ridge(alpha, solver="svd").fit(x, FRAME.y, shares)
    assert_allclose(column(model), [expected.intercept_, *expected.coef_], rtol=1e-7)
    values = np.linalg.eigvalsh(np.cov(x.T, aweights=shares, ddof=0) * shares.sum())
    assert model["statistics"]["df_model"] == pytest.approx((values / (values + alpha)).sum())


def test_ridge_pools_levels_of_equal_weight_exactly():
    frame = FRAME.assign(shop=[f"s{row % LEVELS:02}" for row in range(ROWS)])
    x = terms_of(["x", "shop"], frame)[:, 1:]
    expected = Ridge(50.0).fit(x / x.std(axis=0), frame.y).coef_
    model = fit(frame, "ridge", features=["x", "shop"], alpha=50.0, cv=None)
    assert_allclose(column(model, "standardized")[1:], expected, rtol=1e-8)


def test_tuned_l2_logistic_has_no_gradient_left(dataset):
    model = fit(dataset, "logistic", "sold", features=FEATURES, penalty="l2")
    x, w = terms_of(), column(model)
    pull = model["params"]["C"] * x.T @ (FRAME.sold - special.expit(x @ w))
    assert_allclose(pull, w * x.var(axis=0), atol=1e-6)


@pytest.mark.parametrize("errors", ["classical", "hc0"])
def test_a_family_has_the_errors_of_the_dummies(dataset, errors):
    model = fit(dataset, "glm", "visits", family="poisson", exposure="share", features=FEATURES, errors=errors)
    reference = sm.GLM(FRAME.visits, terms_of(), sm.families.Poisson(), exposure=FRAME.share)
    expected = reference.fit(tol=1e-12, cov_type="HC0" if errors == "hc0" else "nonrobust")
    assert_allclose([column(model), column(model, "std_error")], [expected.params, expected.bse], rtol=1e-5)


def test_levels_of_one_class_get_a_prior_and_the_rest_keep_their_tests(dataset):
    model = fit(dataset, "logistic", "sold", features=FEATURES, cv=None)
    mixed = FRAME[FRAME.groupby("shop").sold.transform("nunique") == 2]
    expected = sm.Logit(mixed.sold, terms_of(frame=mixed)).fit(disp=False)
    assert "separation" in [warning["code"] for warning in model["warnings"]]
    assert_allclose(
        [column(model)[1], column(model, "std_error")[1]], [expected.params.iloc[1], expected.bse.iloc[1]], rtol=0.05
    )


@pytest.mark.parametrize("errors", ["hc1", "hc3", {"cluster": "week"}, {"cluster": "batch"}], ids=str)
def test_blocks_that_are_joined_or_wholly_held_out_change_nothing(monkeypatch, errors):
    monkeypatch.setattr(in_process, "SETTINGS", Settings(threads=2, block_rows=64))
    frame = FRAME.assign(late=np.arange(ROWS) >= 400)[SINGLETONS:]
    model = fit(frame, "ols", features=FEATURES, errors=errors, holdout={"column": "late", "value": True})
    early = frame[~frame.late]
    arguments = {"cov_type": errors}
    if isinstance(errors, dict):
        arguments = {"cov_type": "cluster", "cov_kwds": {"groups": early[errors["cluster"]]}}
    expected = sm.OLS(early.y, terms_of(frame=early)).fit(**arguments)
    assert_allclose([column(model), column(model, "std_error")], [expected.params, expected.bse], rtol=1e-7)
