"""Textbook runs, through HTTP."""

from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.calls import answer, by_term, evaluate, predict, train, warned
from tests.reference.sources import example, table

SONAR = {"target": "V60", "positive_class": "M", "holdout": {"every": 3}}
WINE = {"target": "quality", "holdout": {"every": 3}, "select": {"by": "holdout"}}


def close(expected, tolerance=1e-6):
    return pytest.approx(expected, rel=tolerance, abs=0)


def coefficients(expected):
    return close({"(intercept)": expected["intercept"], **expected["coef"]})


def test_sonar_by_least_squares(client, published):
    model = train(client, published("sonar.all-data"), "ols", **SONAR)
    assert by_term(model) == coefficients(example("sonar_ols_predictions"))
    fitted = answer(client.get(f"/models/{model['id']}/predictions", params={"on": "train", "limit": 5}))
    assert fitted["rows"] == [1, 2, 4, 5, 7]
    assert fitted["scores"] == close(example("sonar_ols_predictions")["first5_train"])
    for on, side in {"train": "train", "holdout": "test"}.items():
        result = evaluate(client, model, on=on)
        assert example("sonar_ols_confusion")[side].items() <= result["confusion_matrix"].items()
        assert result["metrics"]["auc"] == close(example(f"sonar_ols_auc_{side}")["auc"])
        assert np.trapezoid(result["roc"]["tpr"], result["roc"]["fpr"]) == close(result["metrics"]["auc"])


def test_sonar_ridge_chosen_by_holdout_auc(client, published):
    expected, select = example("sonar_ridge_aucs"), {"by": "holdout", "metric": "auc"}
    options = {"alpha": expected["alphas"], "standardize": False, "select": select}
    model = train(client, published("sonar.all-data"), "ridge", **SONAR, **options)
    assert [candidate["score"] for candidate in model["tuning"]["candidates"]] == close(expected["auc"])
    assert model["params"] == {"alpha": expected["best_alpha"]}
    assert warned(model, "optimistic") == []


def test_three_fields_give_a_usable_model_on_separable_sonar(client):
    model = train(client, "sonar", "logistic", "V60")
    assert warned(model, "separation")
    assert model["params"]["penalty"] == "l2"
    assert model["metrics"]["cv"]["auc"] > 0.8


def test_wine_forward_stepwise_by_holdout(client, published):
    expected = example("wine_forward_stepwise_holdout")
    model = train(client, published("winequality-red.csv"), "stepwise", direction="forward", **WINE)
    assert [step["feature"] for step in model["steps"]] == expected["names"]
    assert [step["score"] ** 0.5 for step in model["steps"]] == close(expected["test_rmse"])
    assert len(model["inputs"]) == expected["best_size"]
    assert model["metrics"]["holdout"]["rmse"] == close(min(expected["test_rmse"]))


def test_wine_best_subset_by_holdout(client, published):
    expected = example("wine_best_subset_holdout")["by_size"]
    model = train(client, published("winequality-red.csv"), "best_subset", **WINE)
    names = pd.read_csv(BytesIO(table("winequality-red.csv"))).columns
    assert [step["features"] for step in model["steps"]] == [list(names[size["columns"]]) for size in expected]
    assert [step["score"] ** 0.5 for step in model["steps"]] == close([size["test_rmse"] for size in expected])


def test_boston_by_least_squares(client, published):
    expected, model = example("boston_ols"), train(client, published("boston.csv"), "ols", "MEDV")
    assert by_term(model) == coefficients(expected)
    result = evaluate(client, model, on="train")
    assert result["residuals"]["q3"] == close(expected["residual_p75"])
    for metric in ("r2", "mse", "mae"):
        assert result["metrics"][metric] == close(expected[metric])


@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_boston_ridge_by_leave_one_out(client, published, metric):
    expected = example("boston_ridge_leave_one_out")
    options = {"alpha": expected["alphas"], "cv": {"folds": "loo"}, "select": {"metric": metric}}
    model = train(client, published("boston.csv"), "ridge", "MEDV", standardize=False, **options)
    assert [candidate["score"] for candidate in model["tuning"]["candidates"]] == close(expected[f"loo_{metric}"])
    assert model["params"]["alpha"] == expected[f"best_alpha_{metric}"]
    assert model["metrics"]["cv"][metric] == close(min(expected[f"loo_{metric}"]))


def test_boston_bayesian_ridge(client, published):
    expected = example("boston_bayesian_ridge")
    model = train(client, published("boston.csv"), "bayesian_ridge", "MEDV", standardize=False)
    assert by_term(model) == coefficients(expected)
    for precision in ("noise_precision", "weight_precision"):
        assert model["params"][precision] == close(expected[precision])
    rows = pd.read_csv(BytesIO(table("boston.csv")), skiprows=1, nrows=3)
    result = predict(client, model, rows, interval=stats.norm.cdf(1) - stats.norm.cdf(-1))
    assert result["predictions"] == close(expected["first3_mean"])
    assert np.subtract(result["upper"], result["predictions"]) == close(expected["first3_std"])


@pytest.mark.parametrize("degree", [1, 5, 9])
def test_polynomials(client, published, degree):
    expected, model = (
        example(f"poly_degree{degree}"),
        train(client, published("poly10.csv"), "ols", degree=degree),
    )
    assert list(by_term(model).values()) == close(expected["coef"])
    assert model["statistics"]["r2"] == close(expected["r2"])


def test_tuning_the_degree_shows_under_and_overfitting(client, published):
    model = train(client, published("poly10.csv"), "ols", degree=[1, 3, 9], cv={"folds": 10})
    line, cubic, wiggle = model["tuning"]["candidates"]
    assert model["params"]["degree"] == 3
    assert line["train_score"] > cubic["train_score"] > wiggle["train_score"]
    assert wiggle["largest_coefficient"] == close(max(map(abs, example("poly_degree9")["coef"][1:])))


def test_auto_mpg(client, published):
    expected = example("autompg_error")
    model = train(client, published("auto-mpg.data"), "ols", "mpg", features=["weight"])
    assert model["rows"]["train"] == expected["rows"]
    assert by_term(model) == coefficients(expected)
    result = answer(client.post("/predict", json={"model": model["id"], "dataset": model["dataset"]}))
    assert result["predictions"][:5] == close(expected["first5"])
    for metric in ("mse", "rmse", "r2"):
        assert model["metrics"]["train"][metric] == close(expected[metric])


@pytest.mark.parametrize(("name", "options"), [("c1", {"C": 1, "standardize": False}), ("unpenalised", {})])
def test_admissions(client, published, name, options):
    expected = example(f"admissions_{name}")
    model = train(client, published("admissions.csv"), "logistic", "admit", features=["gpa"], **options)
    assert by_term(model) == close({"(intercept)": expected["intercept"], "gpa": expected["coef_gpa"]})
    result = evaluate(client, model, on="train")
    found = result["metrics"] | result["confusion_matrix"]
    for figure in ("tp", "fn", "fp", "tn", "accuracy", "sensitivity", "specificity", "auc"):
        assert found[figure] == close(expected[figure])
