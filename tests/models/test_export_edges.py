"""On values that training never held, an export gives what /predict gives, or nothing where /predict refuses."""

import io
import math
import sqlite3
from contextlib import closing

import duckdb
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest

from tests.calls import answer, predict, train
from tests.models.exported import TABLE, export_sql
from tests.models.odd_values import USUAL, assert_sql_follows_predict, fit_marked, served


@pytest.fixture(scope="module")
def model(client):
    return fit_marked(client, alpha=1, degree=2)


@pytest.fixture(scope="module")
def dateless(client):
    return fit_marked(client, ["x", "full", "town", "code", "lift"], alpha=1)


@pytest.fixture(scope="module")
def pipeline(client, dateless):
    return joblib.load(io.BytesIO(client.get(f"/models/{dateless['id']}/export/sklearn").content))


def test_sql_follows_predict_on_sqlite(client, model):
    with closing(sqlite3.connect(":memory:")) as database:
        assert_sql_follows_predict(client, model, database, "sqlite")


def test_sql_follows_predict_on_duckdb_outside_utc(client, model):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        assert_sql_follows_predict(client, model, database, "duckdb")


@pytest.mark.parametrize("change", [{"x": -999}, {"x": math.nan}, {"town": "NA"}, {"town": "-999"}, {"lift": None}])
def test_a_pipeline_reads_a_marker_as_missing(client, dateless, pipeline, change):
    missing = served(client, dateless, USUAL | dict.fromkeys(change))
    assert pipeline.predict(pd.DataFrame([USUAL | change])) == pytest.approx([missing], rel=1e-9)


@pytest.mark.parametrize(
    "change",
    [{"full": math.nan}, {"full": -999}, {"x": math.inf}, {"x": "abc"}, {"town": "Paris"}, {"code": None}, {"lift": 2}],
)
def test_a_pipeline_raises_where_predict_refuses(client, dateless, pipeline, change):
    assert served(client, dateless, USUAL | change) is None
    with pytest.raises(ValueError, match=r"missing values|infinity|convert|unknown categories"):
        pipeline.predict(pd.DataFrame([USUAL | change]))


def test_the_json_document_names_the_markers_and_what_stands_in(client, dateless):
    document = answer(client.get(f"/models/{dateless['id']}/export/json"))
    assert document["missing"] == [-999]
    x, full = document["inputs"][:2]
    assert (full["nullable"], full["fill"]) == (False, None)
    [indicator] = [term for term in document["terms"] if term["factors"] == [{"input": "x", "missing": True}]]
    filled = served(client, dateless, USUAL | {"x": x["fill"]})
    assert served(client, dateless, USUAL | {"x": -999}) == pytest.approx(filled + indicator["coefficients"][0])


def test_lightgbms_text_has_the_names_and_sends_missing_numbers_as_predict_does(client):
    random = np.random.default_rng(0)
    area, age = random.normal(100, 20, (2, 200))
    frame = pd.DataFrame({"floor area": area, "âge": np.where(age > 120, np.nan, age), "y": area + age})
    model = train(client, frame, "gradient_boosting", trees=20, cv=None)
    booster = lightgbm.Booster(model_str=client.get(f"/models/{model['id']}/export/lightgbm").text)
    assert booster.feature_name() == ["floor_area", "âge"]
    rows = pd.DataFrame({"floor area": [np.nan, 90, np.nan], "âge": [90, np.nan, np.nan]})
    expected = predict(client, model, rows, on_unknown="average")["predictions"]
    assert booster.predict(rows) == pytest.approx(expected, rel=1e-9)


def test_multiclass_sql_works_in_proportion_to_the_classes(client):
    def steps(classes):
        x = np.random.default_rng(0).normal(size=(200, 3))
        frame = pd.DataFrame(x).add_prefix("x").assign(y=[f"class {row % classes}" for row in range(len(x))])
        model, hundreds = train(client, frame, "logistic", C=1, cv=None), []
        with closing(sqlite3.connect(":memory:")) as database:
            frame.to_sql(TABLE, database)
            database.set_progress_handler(lambda: hundreds.append(1), 100)
            found = [row[0] for row in database.execute(export_sql(client, model, "sqlite"))]
        assert found == predict(client, model, frame)["predictions"]
        return len(hundreds)

    assert steps(24) < 8 * steps(3)
