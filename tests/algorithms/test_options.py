"""The options of /train that choose rows, columns and candidates, and its refusals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.calls import FEATURES, answer, by_term, houses, predict, refusal, train, try_train, upload, warned

FRAME = houses().assign(day=pd.date_range("2024-01-01", periods=120)[::-1], street=np.arange(120) // 7)
NUMBERS = ["area", "age", "noise"]


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, FRAME)


def rows_on(client, model, on):
    return answer(client.get(f"/models/{model['id']}/predictions", params={"on": on}))


def test_a_random_holdout_keeps_the_class_shares_and_follows_the_seed(client, dataset):
    options = {"features": FEATURES, "holdout": {"fraction": 0.25}}
    held = [rows_on(client, train(client, dataset, "logistic", "sold", seed=s, **options), "holdout") for s in (0, 1)]
    assert len(held[0]["rows"]) == 30
    assert abs(held[0]["actual"].count("yes") - (FRAME.sold == "yes").sum() / 4) < 1
    assert held[0]["rows"] != held[1]["rows"]


def test_a_holdout_in_time_takes_the_latest_rows(client, dataset):
    model = train(client, dataset, "ols", features=FEATURES, holdout={"fraction": 0.1, "time": "day"})
    assert rows_on(client, model, "holdout")["rows"] == list(range(12))


def test_folds_in_time_train_on_earlier_rows_only(client, dataset):
    found = rows_on(client, train(client, dataset, "ols", features=NUMBERS, cv={"folds": 3, "time": "day"}), "cv")
    assert found["rows"] == list(range(90))
    for start in (0, 30, 60):
        earlier = FRAME[start + 30 :]
        expected = LinearRegression().fit(earlier[NUMBERS], earlier.y).predict(FRAME[NUMBERS][start : start + 30])
        assert_allclose(found["predictions"][start : start + 30], expected)


def test_a_group_stays_in_one_fold_and_is_no_feature(client, dataset):
    model = train(client, dataset, "ols", cv={"folds": 4, "group": "street"})
    folds = pd.Series(rows_on(client, model, "cv")["folds"])
    assert folds.nunique() == 4
    assert (folds.groupby(FRAME.street).nunique() == 1).all()
    assert "street" not in by_term(model)
    assert warned(model, "date") == ["day"]


def test_cross_validated_auc_is_the_mean_over_stratified_folds(client, dataset):
    model = train(client, dataset, "logistic", "sold", features=FEATURES)
    found = rows_on(client, model, "cv")
    frame = pd.DataFrame({"y": found["actual"], "p": np.array(found["probabilities"])[:, 1], "fold": found["folds"]})
    folds = [rows for _, rows in frame.groupby("fold")]
    assert np.ptp([(rows.y == "yes").sum() for rows in folds]) <= 1
    assert model["metrics"]["cv"]["auc"] == pytest.approx(np.mean([roc_auc_score(f.y, f.p) for f in folds]))


@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_the_one_standard_error_rule(client, dataset, metric):
    alphas, scoring = [0.001, 0.2, 0.01, 0.05, 0.5], {"mse": "squared", "mae": "absolute"}[metric]
    select = {"rule": "1se", "metric": metric}
    model = train(client, dataset, "lasso", features=NUMBERS, alpha=alphas, cv={"column": "fold"}, select=select)
    pipelines = [make_pipeline(StandardScaler(), Lasso(alpha, tol=1e-12)) for alpha in alphas]
    folds = {"cv": PredefinedSplit(FRAME.fold), "scoring": f"neg_mean_{scoring}_error"}
    scores = -np.array([cross_val_score(pipeline, FRAME[NUMBERS], FRAME.y, **folds) for pipeline in pipelines])
    means, errors = scores.mean(axis=1), scores.std(axis=1, ddof=1) / np.sqrt(3)
    assert_allclose([[c["score"], c["std_error"]] for c in model["tuning"]["candidates"]], np.c_[means, errors], 1e-7)
    assert model["params"]["alpha"] == max(np.compress(means <= means.min() + errors[means.argmin()], alphas))


def test_the_automatic_grid_starts_where_every_coefficient_is_zero(client, dataset):
    model = train(client, dataset, "lasso", features=NUMBERS)
    path = answer(client.get(f"/models/{model['id']}/path"))
    scaled = StandardScaler().fit_transform(FRAME[NUMBERS])
    assert_allclose(path["values"], abs(FRAME.y @ scaled).max() / 120 * np.geomspace(1, 1e-4, 100))
    assert [sum(term["estimates"][step] != 0 for term in path["coefficients"][1:]) for step in (0, 1)] == [
        0,
        1,
    ]
    assert {term["term"]: term["estimates"][path["chosen"]] for term in path["coefficients"]} == pytest.approx(
        by_term(model)
    )


def test_a_list_of_l1_ratios_is_tuned(client, dataset):
    model = train(client, dataset, "elasticnet", features=FEATURES, l1_ratio=[0.1, 1])
    best = min(model["tuning"]["candidates"], key=lambda candidate: candidate["score"])
    assert len(model["tuning"]["candidates"]) == 200
    assert model["params"] == {"alpha": best["alpha"], "l1_ratio": best["l1_ratio"]}
    assert model["metrics"]["cv"]["mse"] == pytest.approx(best["score"])


def test_products_and_interactions_are_those_of_a_formula(client, dataset):
    options = {"features": ["area", "age", "town"], "degree": 2, "interactions": [["town", "age"]]}
    expected = smf.ols("y ~ area * age + I(area**2) + I(age**2) + town * age", FRAME).fit()
    model = train(client, dataset, "ols", **options)
    assert list(by_term(model))[5:] == ["area^2", "area*age", "age^2", "town=Bern*age", "town=Cork*age"]
    assert by_term(model)["town=Cork*age"] == pytest.approx(expected.params["town[T.Cork]:age"])
    result, interval = (
        predict(client, model, houses()[:5], interval=0.9),
        expected.get_prediction(FRAME[:5]).conf_int(True, 0.1),
    )
    assert_allclose(np.c_[result["lower"], result["upper"]], interval)


def test_a_named_date_is_days_since_1970(client):
    days = pd.date_range("2024-01-01", periods=10)
    model = train(client, {"day": days, "y": 3 * np.arange(10)}, "ols", features=["day"])
    assert by_term(model) == pytest.approx({"(intercept)": -3 * 19723, "day": 3})
    assert predict(client, model, [{"day": "2024-01-02T12:00:00"}])["predictions"] == pytest.approx([4.5])


def test_imputation_is_the_training_mean_with_an_indicator(client):
    frame = houses(gaps=True)
    filled = frame.assign(gap=frame.age.isna(), age=frame.age.fillna(frame.age.mean()), town=frame.town.fillna("none"))
    expected = smf.ols("y ~ age + gap + town", filled).fit().params
    model = train(client, frame, "ols", features=["age", "town"], missing="impute")
    assert by_term(model)["age is missing"] == pytest.approx(expected["gap[T.True]"])
    assert by_term(model)["town is missing"] == pytest.approx(expected["town[T.none]"])
    assert sorted(warned(model, "missing_values")) == ["age", "town"]
    assert "'age'" in refusal(try_train(client, model["dataset"], "ols", missing="error"), "missing_values")


def test_most_rows_are_dropped_only_if_asked_for(client):
    frame = FRAME.assign(age=FRAME.age.where(FRAME.index < 50))
    imputed = train(client, frame, "ols")
    assert (imputed["rows"]["dropped"], warned(imputed, "missing_values")) == (0, ["age"])
    assert "'age'" in refusal(try_train(client, frame, "ols", missing="error"), "missing_values")
    assert train(client, frame, "ols", missing="drop")["rows"]["dropped"] == 70
    assert train(client, frame, "ols", exclude=["age"])["rows"]["dropped"] == 0


def test_constant_columns_are_left_out(client):
    frame = FRAME[["area", "y"]].assign(one=1, rounding=[0.3, 0.1 + 0.2] * 60, empty=np.nan)
    model = train(client, frame, "ridge")
    assert list(by_term(model)) == ["(intercept)", "area"]
    assert sorted(c for w in model["warnings"] if w["code"] == "constant" for c in w["columns"]) == [
        "empty",
        "one",
        "rounding",
    ]


def test_default_folds_shrink_but_explicit_ones_are_refused(client):
    table = upload(client, {"x": [1, 5, 2, 8, 3, 9, 4, 4], "y": [0, 0, 1, 0, 1, 0, 0, 1]})
    model = train(client, table, "logistic")
    assert warned(model, "fewer_folds") == []
    assert set(rows_on(client, model, "cv")["folds"]) == {0, 1, 2}
    refusal(try_train(client, table, "logistic", cv={"folds": 5}), "invalid_cv")


def test_a_new_version_keeps_the_positive_class(client):
    def table(common, rare):
        return {"x": np.arange(30) % 7, "y": [common] * 20 + [rare] * 10}

    assert train(client, table("cat", "dog"), "logistic", name="kept-positive")["positive_class"] == "dog"
    assert train(client, table("dog", "cat"), "logistic", name="kept-positive")["positive_class"] == "dog"
    assert train(client, table("dog", "cat"), "logistic")["positive_class"] == "cat"


def test_bootstrap_spreads_are_near_the_standard_errors(client, dataset):
    model = train(client, dataset, "ols", features=FEATURES, bootstrap=200)
    for row in model["coefficients"]:
        assert row["bootstrap"]["std"] == pytest.approx(row["robust_std_error"], rel=0.25)
        assert row["bootstrap"]["interval"][0] < row["estimate"] < row["bootstrap"]["interval"][1]


@pytest.mark.parametrize(
    ("algorithm", "options"), [("lasso", {"alpha": 0.08}), ("stepwise", {"select": {"by": "bic"}})]
)
def test_bootstrap_counts_how_often_a_term_is_chosen(client, dataset, algorithm, options):
    spreads = by_term(train(client, dataset, algorithm, features=FEATURES, bootstrap=40, **options), "bootstrap")
    assert spreads["area"]["selected"] == 1
    assert spreads.get("noise", {"selected": 0})["selected"] < 0.5


@pytest.mark.parametrize("by", ["aic", "p_value", "cv", "holdout"])
@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("target", ["y", "sold"])
def test_stepwise_finds_the_strongest_feature_within_its_limit(client, dataset, target, direction, by):
    options = {"direction": direction, "select": {"by": by}, "holdout": {"every": 3}, "max_features": 2}
    names = [
        column["name"] for column in train(client, dataset, "stepwise", target, features=FEATURES, **options)["inputs"]
    ]
    assert "area" in names
    assert len(names) <= 2


def test_a_level_of_one_row_gets_no_robust_error_and_no_bootstrap_spread(client):
    model = train(client, FRAME.assign(g=["a"] * 119 + ["b"]), "ols", features=["area", "g"], bootstrap=60)
    _, area, lone = model["coefficients"]
    assert area["robust_std_error"] == pytest.approx(smf.ols("y ~ area", FRAME[:119]).fit().HC3_se["area"])
    assert lone["robust_std_error"] is lone["bootstrap"]["interval"] is None


def test_an_automatic_grid_goes_on_until_its_weakest_penalty_loses(client):
    dataset, options = upload(client, FRAME.assign(area=FRAME.area * 100)), {"features": FEATURES, "standardize": False}
    fixed = train(client, dataset, "lasso", alpha_min_ratio=1e-4, **options)
    extended = train(client, dataset, "lasso", **options)
    assert (warned(fixed, "grid_edge"), warned(extended, "grid_edge")) == ([], None)
    assert extended["params"]["alpha"] < fixed["params"]["alpha"]
    assert extended["metrics"]["cv"]["mse"] < fixed["metrics"]["cv"]["mse"]


def test_boosting_beats_a_line_on_a_curve_and_says_why(client):
    x, noise = np.random.default_rng(0).uniform(-3, 3, (2, 400))
    table = upload(client, {"x": x, "noise": noise, "y": 1e9 + x**2})
    boosted, line = train(client, table, "gradient_boosting"), train(client, table, "ols")
    assert boosted["metrics"]["cv"]["r2"] > 0.95 > 0.1 > line["metrics"]["cv"]["r2"]
    assert boosted["importances"][0] == {"feature": "x", "importance": pytest.approx(1, abs=0.02)}


@pytest.mark.parametrize(
    ("algorithm", "options", "code", "words"),
    [
        ("ols", {"target": "aera"}, "unknown_column", "Did you mean 'area'"),
        ("ols", {"target": "sold", "task": "regression"}, "unusable_target", "text"),
        ("ols", {"target": "grade"}, "too_many_classes", "logistic"),
        ("logistic", {"target": "sold", "positive_class": "Yes"}, "unknown_class", "Did you mean 'yes'"),
        ("logistic", {}, "too_many_classes", "regression"),
        ("ols", {"alpha": 1}, "invalid_request", "alpha"),
        ("ridge", {"alpha": -1}, "invalid_request", "alpha"),
        ("ridge", {"alpha": True}, "invalid_request", "alpha"),
        ("lasso", {"cv": None}, "nothing_to_tune_on", "select"),
        ("lasso", {"cv": {"folds": "loo"}}, "invalid_cv", "ridge"),
        ("lasso", {"select": {"by": "holdout"}}, "invalid_option", "holdout"),
        ("ridge", {"select": {"metric": "auc"}}, "invalid_option", "classes"),
        ("ols", {"weights": "noise"}, "invalid_weights", "row"),
        ("ols", {"holdout": {"column": "town", "value": "Berne"}}, "invalid_holdout", "Did you mean 'Bern'"),
        ("ols", {"holdout": {"fraction": 0.2, "every": 2}}, "invalid_request", "fraction"),
        ("ols", {"features": []}, "no_features", "No column"),
        (
            "ols",
            {"degree": 20, "features": [*NUMBERS, "day", "fold", "street"], "bootstrap": 10_000},
            "too_many_terms",
            "GiB",
        ),
        ("best_subset", {"degree": 4, "features": [*NUMBERS, "fold"]}, "too_many_features", "stepwise"),
    ],
)
def test_a_refusal_names_its_cause_and_stores_nothing(client, dataset, algorithm, options, code, words):
    assert words in refusal(try_train(client, dataset, algorithm, name="never-stored", **options), code)
    assert answer(client.get("/models", params={"name": "never-stored"}))["items"] == []


def test_one_class_is_refused(client):
    assert "'no'" in refusal(try_train(client, {"x": [1, 2, 3], "y": ["no"] * 3}, "logistic"), "one_class")
