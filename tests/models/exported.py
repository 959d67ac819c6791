"""Models with awkward names, gaps and every kind of term, for the tests of exports."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.calls import houses, predict, train

TABLE = 'my "houses"; --'
TOWN = 'town\'s "name"'
FEATURES = ["area", "age", TOWN, "garden", "lift"]

_frame = houses(gaps=True)
FRAME = _frame.assign(
    town=_frame.town.replace({"Bern": "d'If\\", "Cork": "城市"}),
    lift=np.array([True, False, None, False])[np.arange(120) % 4],
    count=np.arange(120) % 7,
    share=np.arange(120) % 5 / 4,
    day=pd.date_range("2024-01-01", periods=120).strftime("%Y-%m-%d"),
).rename(columns={"town": TOWN})

CASES = {
    "ols": ("ols", {"categorical": ["fold"], "features": [*FEATURES, "fold"]}),
    "polynomial": ("lasso", {"degree": 3, "alpha": 0.01}),
    "empty": ("lasso", {"alpha": 100}),
    "scores": ("ridge", {"target": "sold", "alpha": 1}),
    "logistic": ("logistic", {"target": "sold", "positive_class": "no", "C": 1}),
    "constant odds": ("logistic", {"target": "sold", "penalty": "l1", "C": 1e-6}),
    "softmax": ("logistic", {"target": "grade", "C": 1}),
    "interactions": ("ridge", {"alpha": 1, "interactions": [[TOWN, "age"], [TOWN, "garden"]]}),
    "dates": ("ols", {"features": ["day", "area"]}),
}


def fit(client, dataset, case):
    algorithm, options = CASES[case]
    return train(client, dataset, algorithm, **{"features": FEATURES, "missing": "impute", "cv": None} | options)


def export_sql(client, model, dialect):
    response = client.get(f"/models/{model['id']}/export/sql", params={"dialect": dialect, "table": TABLE})
    assert response.headers["content-type"].startswith("text/plain")
    return response.text


def same(predictions):
    return predictions if isinstance(predictions[0], str) else pytest.approx(predictions, rel=1e-9)


def assert_agrees(client, model, selected):
    expected = predict(client, model, FRAME)
    assert selected.pop("prediction").tolist() == same(expected["predictions"])
    if model["classes"]:
        figures = np.reshape(expected.get("probabilities") or expected["scores"], (len(FRAME), -1))
        assert_allclose(selected, figures[:, -selected.shape[1] :], rtol=1e-9)


def assert_sql_agrees_on_sqlite_and_duckdb(client, model):
    with closing(sqlite3.connect(":memory:")) as database:
        FRAME.to_sql(TABLE, database)
        assert_agrees(client, model, pd.read_sql(export_sql(client, model, "sqlite"), database))
    with duckdb.connect() as database:
        database.register(TABLE, FRAME)
        assert_agrees(client, model, database.sql(export_sql(client, model, "duckdb")).df())
