"""Kinds of table on which a plausible default gives a confident wrong answer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.calls import by_term, houses, warned
from tests.in_process import column, fit, stored
from tests.shared import shared

HOUSES = houses(200)


def published(path):
    return shared(path).read_bytes()


def r2(model, on="cv"):
    return model["metrics"][on]["r2"]


def patients(count=60, visits=6):
    """Each patient has traits that identify them, and an outcome of their own that no trait predicts."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(count, 4)), columns=["a", "b", "c", "y"]).rename_axis("patient")
    frame = frame.loc[frame.index.repeat(visits)]
    return (frame + random.normal(0, 0.02, frame.shape)).reset_index()


@pytest.mark.parametrize("algorithm", ["ols", "stepwise", "best_subset"])
def test_without_an_intercept_the_first_category_keeps_every_level(algorithm):
    expected = sm.OLS.from_formula("y ~ 0 + town + garden + area", HOUSES).fit()
    model = fit(HOUSES, algorithm, features=["town", "garden", "area"], intercept=False)
    assert_allclose(column(model), expected.params, rtol=1e-8)
    assert_allclose(column(model, "std_error"), expected.bse, rtol=1e-8)


@pytest.mark.parametrize("algorithm", ["stepwise", "best_subset"])
def test_an_interaction_is_chosen_only_with_its_parts(algorithm):
    frame = HOUSES.assign(y=HOUSES.age * (HOUSES.town == "Cork") + HOUSES.noise)
    model = fit(frame, algorithm, features=["town", "age"], interactions=[["town", "age"]], select="bic")
    assert model["statistics"]["deviance"] == pytest.approx(sm.OLS.from_formula("y ~ town * age", frame).fit().ssr)


@pytest.mark.parametrize(
    "split", [{"cv": {"group": "patient"}, "holdout": 0.3}, {"holdout": {"fraction": 0.3, "group": "patient"}}]
)
def test_a_group_that_is_named_once_holds_for_the_holdout_the_folds_and_early_stopping(split):
    model = fit(patients(), "gradient_boosting", **split)
    assert max(r2(model), r2(model, "holdout")) < 0.2
    # Watching other visits of the same patients, it would go on until it knew each one.
    assert r2(model, "train") < 0.8


@pytest.mark.parametrize(
    "split",
    [
        {"cv": {"time": "visit"}, "holdout": {"fraction": 0.3, "group": "patient"}},
        {"cv": {"column": "visit"}, "holdout": {"fraction": 0.3, "group": "patient"}},
        {"cv": "loo", "holdout": {"fraction": 0.3, "group": "patient"}},
        {"cv": {"group": "patient"}, "holdout": {"fraction": 0.3, "time": "visit"}},
        {"cv": {"group": "patient"}, "holdout": {"every": 3}},
    ],
)
def test_a_split_that_the_request_puts_through_a_group_is_called_optimistic(split):
    assert warned(fit(patients().assign(visit=np.arange(360) % 6), "ols", **split), "optimistic") is not None


def test_one_large_group_does_not_swamp_the_holdout():
    table = stored(HOUSES.assign(shop=np.maximum(np.arange(200) // 10, 13)))
    for seed in range(12):
        model = fit(table, "ols", features=["area"], holdout={"fraction": 0.2, "group": "shop"}, cv=None, seed=seed)
        assert model["rows"]["holdout"] == 40


def test_the_bootstrap_draws_whole_groups():
    frame = patients()
    expected = sm.OLS.from_formula("y ~ a + b + c", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.patient})
    model = fit(frame, "ols", cv={"group": "patient"}, bootstrap=100)
    assert_allclose([row["bootstrap"]["std"] for row in model["coefficients"]], expected.bse, rtol=0.25)


@pytest.mark.parametrize(
    "split", [{"cv": {"time": "day"}, "holdout": 0.2}, {"holdout": {"fraction": 0.2, "time": "day"}}]
)
def test_a_time_that_is_named_once_orders_the_holdout_and_the_folds(split):
    days = np.random.default_rng(0).permutation(200)
    model = fit(HOUSES.assign(day=days), "ols", features=["area"], **split)
    assert sorted(days[model.validation["holdout"].positions]) == list(range(160, 200))
    positions, scored = model.validation["cv"].positions, model.validation["cv"].scored
    for fold in np.unique(scored.folds):
        tested = positions[scored.folds == fold]
        earlier = sm.OLS.from_formula("y ~ area", HOUSES[days < days[tested].min()]).fit()
        assert_allclose(scored.predicted[scored.folds == fold], earlier.predict(HOUSES.iloc[tested]))


@pytest.mark.parametrize("kind", ["measurements", "ratings", "classes", "numbered"])
def test_copies_of_noise_stay_together(kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(1, 6, (150, 9)) if kind == "ratings" else random.normal(size=(150, 4)))
    frame = frame.add_prefix("x").rename(columns={"x0": "y"})
    frame = frame.assign(y=frame.y > 0) if kind == "classes" else frame
    frame = pd.concat([frame] * 4).assign(**{"entry": range(600)} if kind == "numbered" else {})
    model = fit(frame, "gradient_boosting", holdout=0.3)
    metric, most = ("auc", 0.65) if kind == "classes" else ("r2", 0.1)
    assert max(model["metrics"][on][metric] for on in ("cv", "holdout")) < most
    assert warned(model, "copies") is not None


def test_models_with_different_features_split_copies_alike():
    table = stored(pd.concat([HOUSES] * 2))
    small, large = (fit(table, "ols", features=["area", "age", *more], holdout=0.3) for more in ([], ["town"]))
    assert warned(small, "copies") is not None
    assert_allclose(small.validation["holdout"].positions, large.validation["holdout"].positions)
    assert_allclose(small.validation["cv"].scored.folds, large.validation["cv"].scored.folds)


def test_repeats_in_a_table_of_a_few_categories_are_not_copies():
    assert warned(fit(HOUSES[["town", "garden", "grade", "sold"]], "logistic", "sold"), "copies") is None


@pytest.mark.parametrize(
    ("count_of_gaps", "rows"), [(1, {"train": 400, "dropped": 6}), (100, {"train": 1000, "dropped": 0})]
)
def test_whether_gaps_are_few_goes_by_the_counts(count_of_gaps, rows):
    table = {"x": [1, 2, 4, 8] + [None] * 6, "y": range(10), "n": [100] * 4 + [count_of_gaps] * 6}
    assert fit(table, "ols", weights="n", weights_are="frequency", cv=None)["rows"] == rows | {"holdout": 0}


def test_rare_events_among_vast_counts_reach_every_fold(monkeypatch):
    monkeypatch.setattr("betahat.training.rows.weights.MOST_UNITS", 10_000)
    model = fit({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [9e9, 100, 1e9, 400]}, "logistic", weights="n")
    assert by_term(model)["x"] == pytest.approx(np.log(36))
    # A rule with a sensitivity of 0.8 and a specificity of 0.9.
    assert model["metrics"]["cv"]["auc"] == pytest.approx(0.85, abs=0.005)


def test_the_titanics_counts_are_its_passengers():
    model = fit(published("reference/models/titanic.csv"), "logistic", "Survived", weights="Freq")
    assert model["metrics"]["cv"]["auc"] == pytest.approx(0.76, abs=0.01)
    assert model["statistics"]["bic"] == pytest.approx(2256.24, abs=0.005)
    assert model["params"]["weights_are"] == "frequency"
    [warning] = model["warnings"]
    assert "2,201" in warning["message"]


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("logistic", {"target": "sold"}),
        ("logistic", {"target": "sold", "penalty": "l2"}),
        ("logistic", {"target": "sold", "penalty": "l1"}),
        ("stepwise", {"target": "sold"}),
        ("ols", {"weights_are": "sampling"}),
        ("stepwise", {}),
        ("ridge", {}),
        ("lasso", {}),
        ("elasticnet", {}),
    ],
)
def test_weights_in_the_thousands_and_weights_that_sum_to_one_give_one_fit(algorithm, options):
    weights = np.random.default_rng(0).uniform(1000, 9000, 200)
    large, small = (
        fit(HOUSES.assign(w=w), algorithm, features=["area", "age", "noise"], weights="w", cv=2, **options)
        for w in (weights, weights / weights.sum())
    )
    for field in ("estimate", "p_value"):
        assert_allclose(column(large, field), column(small, field), rtol=1e-5)
    assert by_term(small)["area"] > 0.02


@pytest.mark.parametrize(("algorithm", "target"), [("logistic", "sold"), ("logistic", "grade")])
def test_a_level_of_one_row_leaves_the_other_terms_their_tests(algorithm, target):
    frame = HOUSES.assign(town=["Zug", *HOUSES.town[1:]])
    codes = frame[target].astype("category").cat.codes[1:]
    terms = sm.add_constant(pd.get_dummies(frame[["area", "town"]][1:], drop_first=True, dtype=float))
    expected = sm.MNLogit(codes, terms).fit(disp=False)
    model = fit(frame, algorithm, target, features=["area", "town"])
    assert warned(model, "separation") == ["town"]
    found = by_term(model)["area"], by_term(model, "std_error")["area"]
    assert found == pytest.approx((expected.params.iloc[1, -1], expected.bse.iloc[1, -1]), rel=0.03)


def test_one_mother_does_not_take_away_the_birth_weight_studys_tests():
    options = {"exclude": ["ftv"], "categorical": ["race", "ptl"]}
    model = fit(published("reference/models/birthwt.csv"), "logistic", "low", **options)
    assert 1.7 < by_term(model)["ht"] < 1.9
    assert 0.005 < by_term(model, "p_value")["ht"] < 0.02
    assert warned(model, "separation") == ["ptl"]


@pytest.mark.parametrize("unit", [1e-9, 1, 10, 1e9])
def test_house_prices_in_any_unit(unit):
    prices = pd.read_csv(shared("reference/models/houseprices.csv"))
    assert r2(fit(prices.assign(price=prices.price * unit), "elasticnet", "price")) == pytest.approx(0.66, abs=0.015)
    prices = pd.read_csv(shared("tables/small/bayes-prices.csv"))
    model = fit(prices.assign(price=prices.price * unit), "bayesian_ridge", "price")
    assert by_term(model)["area"] / unit == pytest.approx(500.4, abs=0.05)


def test_an_l2_logistic_grid_does_not_stop_while_scores_improve():
    random = np.random.default_rng(0)
    common, signal = random.normal(size=(2, 400))
    # Only a small difference of two large columns tells the classes apart, which takes large coefficients.
    table = stored({"a": common, "b": common + 1e-3 * signal, "y": 3 * signal + random.logistic(size=400) > 0})
    tuned, unpenalised = (fit(table, "logistic", penalty=penalty) for penalty in ("l2", "none"))
    assert tuned["metrics"]["cv"]["log_loss"] < unpenalised["metrics"]["cv"]["log_loss"] + 0.02


def test_boosting_learns_from_levels_of_ten_rows():
    assert r2(fit({"g": list("abcdef") * 10, "y": [3, 9, 1, 7, 4, 12] * 10}, "gradient_boosting")) > 0.95


def test_rows_are_assigned_before_any_is_dropped_for_a_gap():
    table = stored(houses(200, gaps=True)[["area", "age", "sold"]])
    dropping, imputing = (fit(table, "logistic", "sold", holdout=0.3, missing=way) for way in ("drop", "impute"))
    for on in ("holdout", "cv"):
        assert set(dropping.validation[on].positions) < set(imputing.validation[on].positions)
    ours, theirs = dropping.validation["cv"], imputing.validation["cv"]
    assert (ours.scored.folds == theirs.scored.folds[np.isin(theirs.positions, ours.positions)]).all()


@pytest.mark.parametrize("algorithm", ["stepwise", "gradient_boosting"])
def test_a_column_that_nearly_gives_the_target_is_a_leak(algorithm):
    echo = HOUSES.y + 0.055 * HOUSES.y.std() * HOUSES.noise
    hint = 3.4 * (HOUSES.sold == "yes") + HOUSES.noise
    for target, leak in (("y", echo), ("sold", hint)):
        model = fit(HOUSES.assign(leak=leak), algorithm, target, features=["area", "leak"], cv=None)
        assert warned(model, "leak") == ["leak"]


def test_powers_of_a_year_keep_every_term():
    years = np.arange(2005, 2025)
    y = np.round(50 + 30 * np.sin((years - 2005) / 4), 2)
    expected = np.polynomial.Polynomial.fit(years, y, 5)
    model = fit({"year": years, "y": y}, "ols", degree=5)
    assert_allclose(column(model), expected.convert().coef, rtol=1e-7)
    assert model["metrics"]["train"]["mse"] == pytest.approx(np.mean((y - expected(years)) ** 2))


def test_a_sentinel_is_not_taken_for_separation():
    model = fit({"x": [*range(1, 11), 9_999_999_999], "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1]}, "logistic")
    assert by_term(model)["x"] == pytest.approx(0.543697, abs=1e-6)
    assert warned(model, "separation") is None
