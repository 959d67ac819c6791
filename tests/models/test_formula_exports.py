"""The exports of models with formulas and families are really run, and agree with /predict."""

import io
import operator
import sqlite3
from contextlib import closing

import duckdb
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tests.calls import answer, by_term, numbers_of, predict, refusal, train, try_predict, upload
from tests.models.exported import FRAME, TABLE, assert_agrees, assert_sql_agrees_on_sqlite_and_duckdb, export_sql
from tests.models.formulas import FORMULAS, fit


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, FRAME)


@pytest.fixture(scope="module")
def models(client, dataset):
    return {case: fit(client, dataset, case) for case in FORMULAS}


@pytest.mark.parametrize("case", FORMULAS)
def test_sql_runs_on_sqlite_and_duckdb(client, models, case):
    assert_sql_agrees_on_sqlite_and_duckdb(client, models[case])


def test_sql_gives_null_outside_a_functions_domain(client, models):
    with duckdb.connect() as database:
        database.register(TABLE, FRAME[:2].assign(area=[-1, 1]))
        selected = database.sql(export_sql(client, models["functions"], "duckdb")).df()
    assert selected.prediction.isna().tolist() == [True, False]


@pytest.mark.parametrize(("case", "column"), [("probit", "probability"), ("poisson", "prediction")])
def test_sql_keeps_its_digits_far_out_and_gives_null_at_an_overflow(client, models, case, column):
    model, far = models[case], "area" if case == "probit" else "age"
    slope = abs(by_term(model)[far])
    rows = FRAME.iloc[[0] * 6].assign(**{far: np.array([-25, -6, 0, 650, -650, 800]) / slope})
    with duckdb.connect() as database:
        database.register(TABLE, rows)
        selected = database.sql(export_sql(client, model, "duckdb")).df()[column]
    answers = [try_predict(client, model, rows[place : place + 1]) for place in range(len(rows))]
    expected = [numbers_of(own.json()).flat[-1] if own.is_success else np.nan for own in answers]
    assert_allclose(selected, expected, rtol=1e-9, atol=1e-250)


def test_a_table_may_have_the_name_of_a_step(client, models):
    query = client.get(f"/models/{models['poisson']['id']}/export/sql", params={"dialect": "sqlite", "table": "Step_1"})
    with closing(sqlite3.connect(":memory:")) as database:
        FRAME.to_sql("Step_1", database)
        assert_agrees(client, models["poisson"], pd.read_sql(query.text, database))


def _date(days):
    return pd.to_datetime(days, unit="D").dt


# Series of pandas' nullable types, whose logic is R's.
FUNCTIONS = {
    **dict(zip("+-*/^", (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow), strict=True)),
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge, "neg": operator.neg, "!": lambda x: x == 0},
    **{"&": lambda x, y: (x != 0) & (y != 0), "|": lambda x, y: (x != 0) | (y != 0)},
    **{name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")},
    **{"pmin": np.minimum, "pmax": np.maximum, "weekday": lambda days: _date(days).day_of_week + 1},
    **{"year": lambda days: _date(days).year, "month": lambda days: _date(days).month},
}
INVERSE_LINKS = {"identity": lambda x: x, "logit": special.expit, "softmax": lambda x: special.softmax(x, axis=1)}
INVERSE_LINKS |= {"probit": special.ndtr, "log": np.exp, "log1p": np.exp, "cloglog": lambda x: 1 - np.exp(-np.exp(x))}


def computed(node, columns):
    if node["node"] in ("column", "number"):
        return columns[node["name"]] if "name" in node else pd.Series(node["value"], FRAME.index, "Float64")
    if node["node"] == "apply":
        return FUNCTIONS[node["function"]](*(computed(part, columns) for part in node["arguments"])).astype("Float64")
    argument = computed(node["argument"], columns)
    x = argument.to_numpy(float, na_value=0)
    if node["node"] == "among":
        values = np.isin(x, node["values"])
    elif node["node"] == "bin":
        values = np.digitize(x, node["inner_breaks"], right=True)
    else:
        runs = np.searchsorted(node["breaks"], x, "right")
        values = [np.polyval(node["coefficients"][r], at - node["origins"][r]) for r, at in zip(runs, x, strict=True)]
    return pd.Series(values, dtype="Float64").mask(argument.isna())


def as_number(variable):
    column = FRAME[variable["name"]]
    if variable["kind"] == "datetime":
        column = (pd.to_datetime(column) - pd.Timestamp(0)).dt.days
    if variable["kind"] == "categorical":
        column = column.map({level: position for position, level in enumerate(variable["levels"])})
    return column.astype(float).astype("Float64")


def factor_of(factor, variable, values):
    if "missing" in factor:
        return values.isna().to_numpy()
    if "level" in factor:
        wanted = variable["levels"].index(factor["level"]) if variable["kind"] == "categorical" else factor["level"]
        return (values == wanted).to_numpy(bool, na_value=False)
    filled = values.to_numpy(float, na_value=variable["fill"] or 0)
    return (filled - factor.get("centre", 0)) ** (factor.get("power") or factor["centred_power"])


@pytest.mark.parametrize("case", FORMULAS)
def test_the_json_document_is_enough_to_score_from(client, models, case):
    document = answer(client.get(f"/models/{models[case]['id']}/export/json"))
    columns = {variable["name"]: as_number(variable) for variable in document["inputs"]}
    variables = {variable["name"]: (variable, columns[variable["name"]]) for variable in document["inputs"]}
    variables |= {
        i: (derived, computed(derived["expression"], columns)) for i, derived in enumerate(document["derived"])
    }
    linear = np.tile(document["intercepts"], (len(FRAME), 1))
    for term in document["terms"]:
        factors = [factor_of(f, *variables[f.get("input", f.get("derived"))]) for f in term["factors"]]
        linear += np.outer(np.prod(factors, axis=0), term["coefficients"])
    if "offset" in document:
        linear[:, 0] += factor_of({"power": 1}, *variables[document["offset"]])
    means = INVERSE_LINKS[document["link"]](linear) * document.get("smearing", 1) - (document["link"] == "log1p")
    expected = numbers_of(predict(client, models[case], FRAME)).reshape(len(FRAME), -1)
    assert_allclose(means, expected[:, -means.shape[1] :], rtol=1e-9)


@pytest.mark.parametrize(("algorithm", "formula"), [("glm", "y ~ area + garden"), ("ols", "log(y) ~ area + garden")])
def test_a_pipeline_undoes_a_logarithm(client, dataset, algorithm, formula):
    model = train(
        client, dataset, algorithm, None, formula=formula, **{"family": "gamma"} if algorithm == "glm" else {}
    )
    pipeline = joblib.load(io.BytesIO(client.get(f"/models/{model['id']}/export/sklearn").content))
    assert_allclose(pipeline.predict(FRAME), predict(client, model, FRAME)["predictions"], rtol=1e-9)


def test_a_pipeline_says_what_it_cannot_compute(client, models):
    response = client.get(f"/models/{models['functions']['id']}/export/sklearn")
    assert "log(area)" in refusal(response, "not_exportable")


def test_lightgbms_text_gives_the_mean_for_a_unit_of_exposure(client, dataset):
    options = {"family": "poisson", "exposure": "area", "features": ["noise", "share"], "trees": 10}
    model = train(client, dataset, "gradient_boosting", "count", **options)
    booster = lightgbm.Booster(model_str=client.get(f"/models/{model['id']}/export/lightgbm").text)
    expected = predict(client, model, FRAME)["predictions"]
    assert_allclose(booster.predict(FRAME[["noise", "share"]].to_numpy()) * FRAME.area, expected, rtol=1e-9)
