"""What a stored model gives of its uncertainty and its threshold, through HTTP."""

import io
import re
import sqlite3
from contextlib import closing

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

from tests.calls import answer, evaluate, numbers_of, predict, refusal, train, try_predict, upload, warned
from tests.inference.designs import FEATURES, FRAME, SOLD, logit, terms_of, written_out

X = terms_of()
COSTS = {"fn": 5, "fp": 1}
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.street}, "use_t": True}
# Each request, and the same fit by statsmodels.
FITS = {
    "plain": ({}, sm.OLS(FRAME.y, X).fit()),
    "weighted": ({"weights": "share"}, sm.WLS(FRAME.y, X, FRAME.share).fit()),
    "survey": (
        {"weights": "share", "weights_are": "sampling"},
        sm.WLS(FRAME.y, X, FRAME.share).fit(cov_type="HC3", use_t=True),
    ),
    "clustered": ({"errors": {"cluster": "street"}}, sm.OLS(FRAME.y, X).fit(**CLUSTERED)),
    "logistic": ({"algorithm": "logistic", "target": "sold"}, logit().fit(tol=1e-13)),
}


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, FRAME)


@pytest.fixture(scope="module")
def models(client, dataset):
    usual = {"algorithm": "ols", "features": FEATURES}
    return {case: train(client, dataset, **usual | options) for case, (options, _) in FITS.items()}


@pytest.fixture(scope="module")
def cautious(client, dataset):
    return train(client, dataset, "logistic", "sold", features=FEATURES, threshold=0.2)


def get(client, model, route, **params):
    return answer(client.get(f"/models/{model['id']}/{route}", params=params))


def bounds(result):
    return np.column_stack([result["lower"], result["upper"]])


@pytest.mark.parametrize("case", FITS)
def test_the_covariance_is_by_the_models_errors(client, models, case):
    result = get(client, models[case], "covariance")
    assert result["terms"] == ["(intercept)", *X.columns[1:]]
    assert_allclose(result["matrix"], FITS[case][1].cov_params(), rtol=1e-6)


def test_the_covariance_of_many_classes(client, dataset):
    result = get(client, train(client, dataset, "logistic", "grade", features=FEATURES), "covariance")
    assert result["classes"] == ["b"] * 5 + ["c"] * 5
    assert_allclose(result["matrix"], sm.MNLogit(FRAME.grade, X).fit(disp=False).cov_params(), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"features": ["age"], "degree": 3}, "age + I(age**2) + I(age**3)"),
        ({"features": ["town", "age"], "intercept": False}, "0 + town + age"),
    ],
)
def test_the_covariance_is_of_the_terms_as_reported(client, dataset, options, formula):
    result = get(client, train(client, dataset, "ols", **options), "covariance")
    assert_allclose(result["matrix"], sm.OLS.from_formula(f"y ~ {formula}", FRAME).fit().cov_params(), rtol=1e-6)


def test_a_penalised_fit_has_no_covariance_influence_or_interval(client, dataset):
    model = train(client, dataset, "lasso", features=FEATURES, alpha=0.1)
    refusal(client.get(f"/models/{model['id']}/covariance"), "no_covariance")
    assert get(client, model, "predictions", on="train").get("leverage") is None
    assert try_predict(client, model, FRAME[:1], interval=0.95).status_code == 422


@pytest.mark.parametrize("case", FITS)
def test_leverage_and_cooks_distance(client, models, case):
    expected = FITS[case][1]
    if case != "logistic":
        expected = sm.OLS(expected.model.wendog, expected.model.wexog).fit()
    influence, page = expected.get_influence(), get(client, models[case], "predictions", on="train", offset=20)
    assert_allclose(page["leverage"], influence.hat_matrix_diag[20:], rtol=1e-6)
    assert_allclose(page["cooks_distance"], influence.cooks_distance[0][20:], rtol=1e-6)


def test_a_counted_row_has_the_influence_of_one_of_its_repeats(client, dataset):
    model = train(client, dataset, "ols", features=FEATURES, weights="count", weights_are="frequency")
    page, first = get(client, model, "predictions", on="train"), FRAME["count"].cumsum() - 1
    expected = sm.OLS(written_out().y, terms_of(written_out())).fit().get_influence()
    assert_allclose(page["cooks_distance"], np.asarray(expected.cooks_distance[0])[first], rtol=1e-6)


@pytest.mark.parametrize("case", FITS)
def test_an_interval_for_the_mean_or_the_risk(client, models, case):
    options = {} if case == "logistic" else {"interval_of": "mean"}
    result = predict(client, models[case], FRAME[:5], interval=0.9, **options)
    expected = FITS[case][1].get_prediction(X[:5])
    if case == "clustered":
        expected.dist_args = (25 - 1,)
    assert_allclose(bounds(result), expected.conf_int(alpha=0.1), rtol=1e-6)


def test_a_new_row_has_its_own_precision_weight_or_else_the_mean(client, models):
    for rows, weights in ((FRAME[:4], FRAME.share[:4]), (FRAME[FEATURES][:4], FRAME.share.mean())):
        expected = FITS["weighted"][1].get_prediction(X[:4], weights=weights).conf_int(obs=True)
        assert_allclose(bounds(predict(client, models["weighted"], rows, interval=0.95)), expected, rtol=1e-7)


def test_the_calibration_line_is_a_logistic_fit_to_the_log_odds(client):
    scores = special.expit(0.1 * (FRAME.area - 90))
    expected = sm.Logit(SOLD, sm.add_constant(special.logit(scores))).fit(disp=False).params
    line = evaluate(client, actual=SOLD.astype(int).tolist(), scores=scores.tolist())["calibration"]
    assert [line["intercept"], line["slope"]] == pytest.approx(expected.tolist())


def test_predict_and_evaluate_use_the_models_threshold_unless_told_otherwise(client, cautious):
    risks = FITS["logistic"][1].fittedvalues
    for options, threshold in (({}, 0.2), ({"threshold": 0.6}, 0.6)):
        expected = np.where(risks >= threshold, "yes", "no").tolist()
        assert predict(client, cautious, FRAME, **options)["predictions"] == expected
        assert evaluate(client, cautious, on="train", **options)["confusion_matrix"]["tp"] == SOLD @ (
            risks >= threshold
        )
    between = np.flatnonzero((risks > 0.2) & (risks < 0.5))[:1]
    assert predict(client, cautious, FRAME.iloc[between])["predictions"] == ["yes"]
    assert get(client, cautious, "predictions", on="train")["predictions"].count("yes") == (risks >= 0.2).sum()
    assert cautious["metrics"]["train"]["accuracy"] == pytest.approx(np.mean((risks >= 0.2) == SOLD))


def test_a_chart_uses_the_models_threshold(client, cautious):
    assert "threshold of 0.2." in client.get(f"/models/{cautious['id']}/charts/confusion.svg").text


def test_exports_use_the_models_threshold(client, cautious):
    expected, route = np.where(FITS["logistic"][1].fittedvalues >= 0.2, "yes", "no"), f"/models/{cautious['id']}/export"
    with closing(sqlite3.connect(":memory:")) as database:
        FRAME.to_sql("houses", database)
        query = client.get(f"{route}/sql", params={"dialect": "sqlite", "table": "houses"}).text
        assert (pd.read_sql(query, database).prediction == expected).all()
    assert (joblib.load(io.BytesIO(client.get(f"{route}/sklearn").content)).predict(FRAME) == expected).all()
    assert get(client, cautious, "export/json")["threshold"] == 0.2


@pytest.mark.parametrize(
    ("algorithm", "options"), [("logistic", {"weights": "count"}), ("ridge", {}), ("gradient_boosting", {"trees": 9})]
)
def test_costs_choose_the_threshold_that_is_cheapest_out_of_fold(client, dataset, algorithm, options):
    model = train(client, dataset, algorithm, "sold", features=FEATURES, costs=COSTS, **options)
    rows = get(client, model, "predictions", on="cv")
    scores, sold = numbers_of(rows).reshape(len(rows["actual"]), -1)[:, -1], np.array(rows["actual"]) == "yes"

    def cost(threshold):
        return np.average(np.where(scores >= threshold, ~sold, 5 * sold), weights=rows.get("weights"))

    assert cost(model["threshold"]) == pytest.approx(min(map(cost, scores)))
    assert evaluate(client, model, costs=COSTS)["metrics"]["cost"] == pytest.approx(min(map(cost, scores)))
    assert evaluate(client, model, costs=COSTS, threshold=0.7)["metrics"]["cost"] == pytest.approx(cost(0.7))


@pytest.mark.parametrize("case", ["clustered", "logistic"])
def test_the_text_summary_shows_the_tests_that_were_asked_for(client, models, case):
    expected = FITS[case][1]
    text = client.get(f"/models/{models[case]['id']}", headers={"accept": "text/plain"}).text
    term, feature = (re.search(rf"^{name} +(.*)", text, re.MULTILINE)[1].split() for name in ("town=Cork", "town"))
    figures = [values["town=Cork"] for values in (expected.params, expected.bse, expected.tvalues, expected.pvalues)]
    assert list(map(float, term[:4])) == pytest.approx(figures, rel=5e-3)
    town = expected.wald_test(np.eye(5)[3:], scalar=True)
    assert list(map(float, feature[:3])) == pytest.approx([2, town.statistic, town.pvalue], rel=5e-3)
    assert "Aix" in text
    assert ("street" in text) == (case == "clustered")


def test_a_model_judged_on_rows_it_has_seen_is_named(client):
    early, late = (train(client, rows, "ols", features=FEATURES) for rows in (FRAME[:150], FRAME[150:]))

    def named(rows):
        result = evaluate(client, early, dataset=upload(client, rows), compare=late["id"])
        messages = " ".join(warning["message"] for warning in result["warnings"] if warning["code"] == "optimistic")
        return [model["id"] in messages for model in (early, late)]

    assert named(FRAME[150:].sample(frac=1, random_state=0)) == [False, True]
    assert named(FRAME) == [True, True]
    assert warned(evaluate(client, early, dataset=late["dataset"]), "optimistic") is None
