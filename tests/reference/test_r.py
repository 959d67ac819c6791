"""Answers from R's lm, glm, step, leaps, lars, glmnet, pROC, sandwich and car."""

from io import BytesIO

import numpy as np
import pandas as pd
import pytest

from tests.calls import answer, by_term, evaluate, predict, refusal, train, try_train, upload, warned
from tests.reference.sources import reference, table

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]
ESL_7 = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]
SETUPS = {
    "abalone": {"target": "rings"},
    "admissions": {"target": "admit"},
    "autompg": {"target": "mpg", "categorical": ["origin"]},
    "default": {"target": "default"},
    "diabetes": {"target": "y"},
    "iris": {"target": "species"},
    "penguins": {"target": "body_mass_g", "exclude": ["year"]},
    "prostate": {"target": "lpsa", "holdout": {"column": "train", "value": "F"}},
    "saheart": {"target": "chd"},
    "sonar": {"target": "V60", "positive_class": "M", "holdout": {"every": 3}},
    "wine": {"target": "quality"},
}


@pytest.fixture
def fit(client, published):
    def fit(name, algorithm, **options):
        return train(client, published(reference(name)["file"]), algorithm, **{"cv": None} | SETUPS[name] | options)

    return fit


def r_name(term):
    return term.strip("()").replace("=", "").replace(" ", "_")


def in_r(model, field="estimate"):
    return {r_name(term): value for term, value in by_term(model, field).items()}


def close(expected, tolerance=1e-6):
    return pytest.approx(expected, rel=tolerance, abs=1e-12 if tolerance == 1e-6 else tolerance)


def logarithms(p_values):
    return {term: np.log(max(p, 1e-300)) for term, p in p_values.items()}


def first_rows(client, model, count=3):
    rows = answer(client.get(f"/datasets/{model['dataset']}/rows", params={"limit": 10}))
    return [row for row in rows if all(row[column["name"]] is not None for column in model["inputs"])][:count]


@pytest.mark.parametrize(
    ("name", "key", "options"),
    [
        *((name, "ols", {}) for name in ("abalone", "autompg", "diabetes", "prostate", "wine")),
        ("penguins", "ols_complete_cases", {}),
        ("penguins", "ols_without_sex", {"features": ["species", "flipper_length_mm"]}),
    ],
)
def test_least_squares_is_lm(client, fit, name, key, options):
    r, model = reference(name)[key], fit(name, "ols", cv={"folds": "loo"}, **options)
    assert model["rows"]["train"] == r["n"]
    fields = {"estimate": "coef", "std_error": "se", "statistic": "t", "robust_std_error": "se_hc3"}
    for ours, theirs in fields.items():
        assert in_r(model, ours) == close(r[theirs])
    assert logarithms(in_r(model, "p_value")) == close(logarithms(r["p"]))
    assert {term: vif for term, vif in in_r(model, "vif").items() if vif} == close(r["vif_by_column"])
    for term, interval in in_r(model, "interval").items():
        assert interval == close([r["ci95_low"][term], r["ci95_high"][term]])
    names = {"adjusted_r2": "adj_r2", "deviance": "rss", "log_likelihood": "loglik", "f_p_value": "f_p"}
    for ours in (*names, "r2", "sigma", "f", "aic", "bic", "df_residual"):
        assert model["statistics"][ours] == close(r[names.get(ours, ours)])
    assert model["metrics"]["cv"]["mse"] == close(r["loo_mse"])
    if "test_mse" in r:
        assert model["metrics"]["holdout"]["mse"] == close(r["test_mse"])
    result = predict(client, model, first_rows(client, model), interval=0.95)
    for ours, theirs in {"predictions": "fit", "lower": "lwr", "upper": "upr"}.items():
        assert result[ours] == close([row[theirs] for row in r["prediction95"]])


@pytest.mark.parametrize(
    ("name", "key", "options"),
    [
        ("admissions", "glm_gpa", {"features": ["gpa"]}),
        ("admissions", "glm_all", {}),
        ("default", "glm_balance", {"features": ["balance"]}),
        ("default", "glm_student", {"features": ["student"]}),
        ("default", "glm_all", {}),
        ("saheart", "glm_7", {"features": ESL_7}),
        ("saheart", "glm_4", {"features": ["tobacco", "ldl", "famhist", "age"]}),
        ("saheart", "glm_all", {}),
        (
            "penguins",
            "glm_sex",
            {
                "target": "sex",
                "positive_class": "male",
                "features": ["species", *MEASURES[:2], "body_mass_g"],
            },
        ),
    ],
)
def test_logistic_is_glm(client, fit, name, key, options):
    r, model = reference(name)[key], fit(name, "logistic", **options)
    for ours, theirs in {"estimate": "coef", "std_error": "se", "statistic": "z"}.items():
        assert in_r(model, ours) == close(r[theirs])
    assert logarithms(in_r(model, "p_value")) == close(logarithms(r["p"]))
    assert in_r(model, "odds_ratio") == close({term: np.exp(value) for term, value in r["coef"].items()})
    for term, interval in in_r(model, "interval").items():
        assert interval == close([r["wald95_low"][term], r["wald95_high"][term]])
    for statistic in ("deviance", "null_deviance", "aic", "bic"):
        assert model["statistics"][statistic] == close(r[statistic])
    probabilities = predict(client, model, first_rows(client, model))["probabilities"]
    assert [row[1] for row in probabilities] == close(r["first3_probability"])
    result = evaluate(client, model, on="train")
    assert r["confusion_at_half"].items() <= result["confusion_matrix"].items()
    assert result["metrics"]["auc"] == close(r["roc"]["auc"])
    assert result["metrics"]["auc_interval"] == close(r["roc"]["delong_ci95"])


@pytest.mark.parametrize("by", ["aic", "bic"])
@pytest.mark.parametrize(
    ("name", "key", "options"),
    [
        *((name, "step", {}) for name in ("abalone", "autompg", "diabetes", "penguins", "prostate", "wine", "default")),
        ("saheart", "step_7", {"features": ESL_7}),
        ("saheart", "step_all", {}),
    ],
)
def test_stepwise_is_step(fit, name, key, options, by):
    for ours, theirs in {"forward": "forward", "backward": "backward", "both": "both_from_null"}.items():
        r = reference(name)[key][by][theirs]
        model = fit(name, "stepwise", direction=ours, select={"by": by}, **options)
        moves = [f"{'+' if step['action'] == 'add' else '-'} {r_name(step['feature'])}" for step in model["steps"]]
        assert moves == r["moves"]
        assert in_r(model) == close(r["coef"])
        assert [model["statistics"][key] for key in ("aic", "bic")] == close([r["aic"], r["bic"]])
        # step() leaves a constant out of its criterion.
        offset = r[by] - r["criterion_path"][-1]
        assert [step["score"] - offset for step in model["steps"]] == close(r["criterion_path"][1:])
        assert warned(model, "optimistic") == []


def test_backward_by_p_value_drops_what_the_textbook_drops(fit):
    model = fit("saheart", "stepwise", features=ESL_7, direction="backward", select={"by": "p_value"})
    assert [step["feature"] for step in model["steps"]] == reference("saheart")["wald_backward"]["dropped"]


@pytest.mark.parametrize("name", ["diabetes", "prostate", "wine"])
def test_best_subset_is_leaps(fit, name):
    r = reference(name)["subsets"]["exhaustive"]
    model = fit(name, "best_subset", select={"by": "bic"})
    assert [sorted(map(r_name, step["features"])) for step in model["steps"]] == [
        sorted(subset["columns"]) for subset in r["by_size"]
    ]
    assert in_r(model) == close(r["by_size"][r["best_size"]["bic"] - 1]["coef"])


@pytest.mark.parametrize("name", ["diabetes", "prostate", "wine"])
def test_lars_has_the_knots_of_lars(client, fit, name):
    r, model = reference(name)["lars"], fit(name, "lars", select={"by": "aic"})
    assert [f"+{r_name(step['feature'])}" for step in model["steps"]] == r["moves"]
    path = answer(client.get(f"/models/{model['id']}/path"))
    assert path["values"] == close(r["alpha"])
    expected = np.column_stack([r["intercept_at_knots"], r["coef_at_knots"]]).T
    np.testing.assert_allclose([term["estimates"] for term in path["coefficients"]], expected, rtol=1e-6, atol=1e-12)


def penalised_options(key, r):
    options = {"alpha": r["alpha"], "standardize": r["standardise"]}
    return options | ({"l1_ratio": r["l1_ratio"]} if key == "elastic_net" else {})


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("wine", "lasso"),
        *((n, key) for n in ("diabetes", "prostate") for key in ("lasso", "elastic_net", "ridge")),
    ],
)
def test_penalised_least_squares_is_glmnet(fit, name, key):
    for r in reference(name)[key]:
        model = fit(name, key.replace("_", ""), **penalised_options(key, r))
        assert in_r(model) == close(r.get("coef_exact", r["coef"]))
        if "df" in r:
            assert model["statistics"]["df_model"] == close(r["df"])


def test_the_lasso_passes_through_the_knots_of_lars(client, fit):
    r = reference("diabetes")["lars_lasso"]
    model = fit("diabetes", "lasso", alpha=r["alpha"][:-1], select={"by": "bic"})
    path = answer(client.get(f"/models/{model['id']}/path"))["coefficients"][1:]
    np.testing.assert_allclose([term["estimates"] for term in path], np.transpose(r["coef_at_knots"][:-1]), 1e-6, 1e-8)


@pytest.mark.parametrize("key", ["lasso", "ridge"])
def test_more_columns_than_rows(client, key):
    header, *lines = table("sonar.all-data").splitlines(keepends=True)
    dataset = upload(client, b"".join([header, *lines[::5]]))
    for r in reference("sonar")["wide"][key]:
        model = train(client, dataset, key, "V60", positive_class="M", **penalised_options(key, r))
        assert in_r(model) == close(r.get("coef_exact", r["coef"]))


@pytest.mark.parametrize("name", ["saheart", "sonar"])
def test_penalised_logistic_is_glmnet(fit, name):
    for r in reference(name)["logistic_penalised"]:
        model = fit(name, "logistic", penalty="elasticnet", C=r["C"], l1_ratio=r["l1_ratio"])
        assert in_r(model) == close(r["coef"], 1e-4)


def test_softmax_is_glmnet(client, fit):
    rows = pd.read_csv(BytesIO(table("iris.csv")))
    for r in reference("iris")["multinomial_l2"]:
        model = fit("iris", "logistic", C=r["C"], standardize=r["standardise"])
        for label, expected in r["coef"].items():
            own = {r_name(row["term"]): row["estimate"] for row in model["coefficients"] if row["class"] == label}
            assert own == close(expected, 1e-4)
        result = predict(client, model, rows.iloc[r["rows"]])
        np.testing.assert_allclose(result["probabilities"], r["probability"], rtol=1e-4)
        assert model["metrics"]["train"]["accuracy"] == close(r["accuracy"])


@pytest.mark.parametrize("name", ["iris", "sonar"])
def test_separable_data_has_no_unpenalised_fit(client, published, name):
    dataset = published(reference(name)["file"])
    refusal(try_train(client, dataset, "logistic", penalty="none", **SETUPS[name]), "separation")


@pytest.mark.parametrize(
    ("key", "algorithm", "options"),
    [
        ("ols_test_roc", "ols", {}),
        ("ridge_alpha1_unscaled_test_roc", "ridge", {"alpha": 1, "standardize": False}),
    ],
)
def test_the_delong_interval_is_procs(client, fit, key, algorithm, options):
    metrics = evaluate(client, fit("sonar", algorithm, **options))["metrics"]
    assert metrics["auc_interval"] == close(reference("sonar")[key]["delong_ci95"])
