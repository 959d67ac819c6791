"""ONNX Runtime, with its default settings, gives what /predict gives, and NaN where /predict refuses."""

import json
import math

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from betahat.formula import expressions
from betahat.models.exports import onnx_expressions
from betahat.models.exports.onnx_graph import Graph
from betahat.models.exports.onnx_links import INVERSE_LINKS
from tests.calls import answer, houses, numbers_of, predict, refusal, train, upload
from tests.models import formulas
from tests.models.exported import CASES, FRAME, fit
from tests.models.odd_values import NUMBERS, USUAL, fit_marked, served
from tests.shared import shared

_random = np.random.default_rng(0)
TABLE = houses(300, gaps=True).assign(
    count=_random.poisson(2, 300) * _random.integers(1, 4, 300),
    share=_random.integers(0, 11, 300) / 10,
    years=_random.uniform(0.5, 2, 300),
    size=10.0 ** _random.integers(0, 5, 300),
    day=(pd.Timestamp("1968-01-01") + pd.to_timedelta(_random.integers(0, 40_000, 300), "h")).astype(str),
)
FAMILIES = {
    "poisson": {"target": "count", "exposure": "years"},
    "quasipoisson": {"target": "count"},
    "negative_binomial": {"target": "count"},
    "gamma": {"target": "y"},
    "tweedie": {"target": "count"},
    "binomial": {"target": "share"},
    "binomial probit": {"target": "sold", "link": "probit"},
    "binomial cloglog": {"target": "sold", "link": "cloglog", "exposure": "years"},
}
FORMULAS = [
    "y ~ log(area) + log1p(age) + log2(years) + log10(size) + exp(noise) + sqrt(age) + abs(noise)",
    "y ~ I(area / years - noise * age + 1) + I(-years^noise) + pmin(age, 20) + pmax(age, area / 4) + I(area^3)",
    "y ~ I(age < 9) + I(age <= 20) + I(noise > 0) + I(log10(size) >= 3) + I(fold == 1) + I(count != 2)",
    "y ~ I(age > 20 & garden) + I(age > 30 | noise > 0) + I(!garden) + I(town %in% c('Aix', 'Cork')):area",
    "y ~ year(day) + factor(month(day)) + weekday(day) + I(day > '1970-01-01')",
    "y ~ poly(area, 4) + ns(age, 4) * garden + cut(noise, c(-Inf, -1, 0, Inf)) + relevel(town, 'Cork')",
    "y ~ factor(fold) * town + offset(noise) + I(fold %in% c(0, 2)):years - 1",
    "log(y) ~ area + town",
    "log1p(count) ~ area + age",
]


def session_of(client, model):
    response = client.get(f"/models/{model['id']}/export/onnx")
    assert response.status_code == 200, response.text
    onnx.checker.check_model(response.content, full_check=True)
    return onnxruntime.InferenceSession(response.content)


def tensor(column, kind, tensor_type):
    if tensor_type == "tensor(string)":
        return column.astype(object).fillna("").to_numpy(object)[:, None]
    if kind == "datetime":
        column = (pd.to_datetime(column) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return column.to_numpy(float, na_value=np.nan)[:, None]


def run(session, model, frame):
    feed = {
        given.name: tensor(frame[column["name"]], column["kind"], given.type)
        for given, column in zip(session.get_inputs(), model["inputs"], strict=True)
    }
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def assert_agrees(client, model, frame):
    frame = frame if model["inputs"] else frame[:1]
    found, expected = run(session_of(client, model), model, frame), predict(client, model, frame)
    figures = found.get("probabilities", found.get("scores", found["prediction"]))
    assert_allclose(figures, numbers_of(expected).reshape(len(frame), -1), rtol=1e-9, atol=1e-15, strict=True)
    if model["classes"]:
        assert found["prediction"].tolist() == [[label] for label in expected["predictions"]]


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, TABLE)


def fit_formula(client, dataset, formula):
    request = {"dataset": dataset, "algorithm": "ols", "formula": formula, "missing": "impute", "cv": None}
    return answer(client.post("/train", json=request), 201)


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_term(client, case):
    assert_agrees(client, fit(client, upload(client, FRAME), case), FRAME)


@pytest.mark.parametrize("case", FAMILIES)
def test_every_family(client, dataset, case):
    options = {"family": case.split()[0], "features": ["area", "age", "town"], "missing": "impute", "cv": None}
    assert_agrees(client, train(client, dataset, "glm", **options, **FAMILIES[case]), TABLE)


@pytest.mark.parametrize("formula", FORMULAS)
def test_every_function(client, dataset, formula):
    assert_agrees(client, fit_formula(client, dataset, formula), TABLE)


@pytest.fixture(scope="module")
def awkward(client):
    return upload(client, FRAME)


@pytest.mark.parametrize("case", [case for case in formulas.FORMULAS if case.startswith("random")])
def test_random_formulas_and_families(client, awkward, case):
    assert_agrees(client, formulas.fit(client, awkward, case), FRAME)


def test_no_function_of_a_formula_is_left_out():
    assert {*onnx_expressions.FUNCTIONS, "&", "|"} == set(expressions.FUNCTIONS)


def computed(function, x):
    graph = Graph(["x"])
    graph.output("y", function(graph.input("x", False, "")))
    return onnxruntime.InferenceSession(graph.serialized({})).run(None, {"x": x[:, None]})[0][:, 0]


@pytest.mark.parametrize(
    ("link", "exact"),
    [("probit", special.ndtr), ("logit", special.expit), ("cloglog", lambda x: -np.expm1(-np.exp(x)))],
)
def test_a_link_keeps_its_digits_far_into_the_tails(link, exact):
    x = np.r_[np.linspace(-37, 37, 20_001), -1e200, 700]
    assert_allclose(computed(INVERSE_LINKS[link], x), exact(x), rtol=1e-11, atol=1e-300)


def test_the_calendar_is_right_on_every_day_of_five_centuries():
    dates = pd.date_range("1699-01-01", "2201-01-01")
    days = (dates - pd.Timestamp(0)).days.to_numpy() + 0.75
    for part, expected in {"year": dates.year, "month": dates.month, "weekday": dates.day_of_week + 1}.items():
        assert np.array_equal(computed(onnx_expressions.FUNCTIONS[part], days), expected)


@pytest.mark.parametrize("factor", [1 + 2e-8, 1 - 2e-8])
def test_a_constant_that_is_one_in_single_precision_still_counts(factor):
    x = np.array([1.0, 3.0])
    assert_allclose(computed(lambda x: (x.exp() * factor).log(), x), x + math.log(factor), rtol=1e-13)
    assert_allclose(computed(lambda x: (x.exp() / factor).log(), x), x - math.log(factor), rtol=1e-13)


def assert_follows_predict(client, model, rows):
    expected = np.array([served(client, model, row) for row in rows], float)
    assert 0 < np.isnan(expected).sum() < len(rows)
    assert_allclose(run(session_of(client, model), model, pd.DataFrame(rows))["prediction"][:, 0], expected, rtol=1e-9)


def test_odd_values_are_imputed_or_refused_as_by_predict(client):
    odd = {"x": NUMBERS, "full": NUMBERS, "town": ["Paris", "NA", "", "-999", None], "code": ["CO", "cO", "na", None]}
    odd |= {"lift": [0, 2, None], "at": [None]}
    rows = [USUAL | {name: value} for name, values in odd.items() for value in values]
    assert_follows_predict(client, fit_marked(client, alpha=1, degree=2), rows)


def test_a_row_outside_a_domain_is_refused_even_where_a_gap_is_imputed(client, dataset):
    formula = "y ~ log(age + 1) + pmin(exp(noise), 2) + cut(area, c(0, 100, 200)) + factor(fold) + I(1 / years)"
    odd = {"age": [-1, -2, None], "noise": [710, -800], "area": [0, 100, 200, 201], "fold": [3, -0.0], "years": [0]}
    usual = {"age": 5, "noise": 0, "area": 90, "fold": 1, "years": 1}
    rows = [usual | {name: value} for name, values in odd.items() for value in values]
    assert_follows_predict(client, fit_formula(client, dataset, formula), rows)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [3, 7]])
def test_classes_follow_the_stored_threshold_and_a_refused_row_has_none(client, labels):
    frame = TABLE.assign(y=np.array(labels)[(TABLE.sold == "yes").astype(int)])
    model = train(client, frame, "logistic", features=["area"], C=1, threshold=0.3, cv=None)
    assert predict(client, model, frame)["threshold"] == 0.3
    assert_agrees(client, model, frame)
    session = session_of(client, model)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model["classes"]
    [[label]], probabilities = session.run(None, {"area": np.array([[np.nan]])})
    assert label == "" if isinstance(labels[0], str) else np.isnan(label)
    assert np.isnan(probabilities).all()


def test_thousands_of_inputs_with_any_names(client):
    frame = pd.DataFrame(_random.normal(size=(6, 1500))).add_prefix("_")
    frame = frame.rename(columns={"_7": "prediction", "_8": "prediction_", "_9": "y"})
    model = train(client, frame, "ridge", alpha=1, cv=None)
    assert [given.name for given in session_of(client, model).get_inputs()][7:9] == ["prediction__", "prediction_"]
    assert_agrees(client, model, frame)


def test_trees_are_pointed_to_another_export(client, dataset):
    model = train(client, dataset, "gradient_boosting", features=["area"], trees=2, cv=None)
    assert "/export/lightgbm" in refusal(client.get(f"/models/{model['id']}/export/onnx"), "not_exportable")


@pytest.mark.parametrize(
    ("name", "algorithm", "target", "options"),
    [("telco.csv", "logistic", "Churn", {"C": 1}), ("ames_train.csv", "ridge", "SalePrice", {"alpha": 1})],
)
def test_real_tables(client, name, algorithm, target, options):
    path = shared(f"tables/real/{name}")
    model = train(client, upload(client, path.read_bytes()), algorithm, target, cv=None, **options)
    frame = pd.read_csv(path, dtype=str, keep_default_na=False, nrows=1000)
    for column in model["inputs"]:
        if column["kind"] != "categorical":
            frame[column["name"]] = pd.to_numeric(frame[column["name"]].replace({"Yes": "1", "No": "0"}), "coerce")
    assert_agrees(client, model, frame)
