"""Formulas, families, weights and errors against R, with each request as it is written."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.calls import upload
from tests.reference.sources import HERE, SAMPLES
from tests.shared import shared

ON_SAMPLES = json.loads((HERE / "models.json").read_text())
ON_OTHER_TABLES = [
    *("log target", "robust errors", "no intercept", "baseline and filter", "a slope for each level", "dot and powers"),
    *("bins", "clustered errors", "clustered Poisson", "Poisson with an offset", "precision weights", "proportions"),
    *("quasi-Poisson", "negative binomial", "Poisson elastic net", "gamma", "limits", "penalty factors", "Tweedie"),
    *("splines", "robust logistic", "probit", "Firth", "frequency weights"),
]


def trained(client, name):
    if name in ON_SAMPLES:
        case, folder = ON_SAMPLES[name], SAMPLES
    else:
        folder = shared("reference/models")
        case = json.loads((folder / "answers.json").read_text())[name]
    path = folder / case["data"]
    dataset = upload(client, path.read_bytes())
    response = client.post("/train", json=case["request"] | {"dataset": dataset})
    assert response.status_code == 201, response.text
    return case, response.json(), pd.read_csv(path)


def assert_same(found, expected, tolerance):
    for field, value in expected.items():
        if field == "p_value":
            assert_allclose(np.log(found[field] + 1e-300), np.log(value + 1e-300), rtol=1e-5, atol=1e-6)
        else:
            assert_allclose(found[field], value, rtol=tolerance, atol=1e-12, err_msg=field)


@pytest.mark.parametrize("name", [*ON_SAMPLES, *ON_OTHER_TABLES])
def test_the_model_is_rs(client, name):
    case, model, frame = trained(client, name)
    tolerance = case.get("tolerance", 1e-6)
    coefficients = {row["term"]: row for row in model["coefficients"]}
    assert list(coefficients) == list(case["coefficients"])
    for term, expected in case["coefficients"].items():
        assert_same(coefficients[term], expected, tolerance)
    assert_same(model["statistics"], case.get("statistics", {}), tolerance)
    for feature, expected in case.get("tests", {}).items():
        assert_same(next(test for test in model["tests"] if test["feature"] == feature), expected, tolerance)
    if "train_auc_interval" in case:
        assert_allclose(model["metrics"]["train"]["auc_interval"], case["train_auc_interval"], rtol=tolerance)
    if "cv_mse" in case:
        assert_allclose(model["metrics"]["cv"]["mse"], case["cv_mse"], rtol=tolerance)
    if expected := dict(case.get("predict", {})):
        rows = json.loads(frame.iloc[expected.pop("rows")].to_json(orient="records", double_precision=15))
        interval = {"interval": 0.95} if "lower" in expected else {}
        answer = client.post("/predict", json={"model": model["id"], "rows": rows, **interval}).json()
        if model["classes"]:
            answer["predictions"] = [probabilities[1] for probabilities in answer["probabilities"]]
        assert_same(answer, expected, tolerance)


def test_stepwise_keeps_the_hierarchy_as_step_does(client):
    case, model, _ = trained(client, "stepwise keeps hierarchy")
    chosen = [step["feature"].replace("*", ":") for step in model["steps"] if step["action"] == "add"]
    assert sorted(chosen) == sorted(case["chosen"])
    assert_same(model["statistics"], case["statistics"], 1e-6)
