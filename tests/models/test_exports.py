"""Each export is really run, and agrees with /predict."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tests.calls import answer, as_rows, predict, refusal, train, upload
from tests.models.exported import (
    CASES,
    FEATURES,
    FRAME,
    TABLE,
    assert_sql_agrees_on_sqlite_and_duckdb,
    export_sql,
    fit,
    same,
)

# Run where betahat cannot be imported.
PIPELINE_RUNNER = """
import json, sys
sys.modules["betahat"] = None
import joblib, pandas
frame, results = pandas.DataFrame(json.load(sys.stdin)), []
for file in sys.argv[1:]:
    pipeline = joblib.load(file)
    results.append([{"predictions": pipeline.predict(rows).tolist()} for rows in (frame, frame[:1])])
    if hasattr(pipeline, "predict_proba"):
        results[-1][0]["probabilities"] = pipeline.predict_proba(frame).tolist()
json.dump(results, sys.stdout)
"""


@pytest.fixture(scope="module")
def models(client):
    dataset = upload(client, FRAME)
    return {case: fit(client, dataset, case) for case in CASES}


def test_pipelines_predict_without_betahat(client, models, tmp_path):
    cases = [case for case in CASES if case not in ("interactions", "dates")]
    for case in cases:
        (tmp_path / case).write_bytes(client.get(f"/models/{models[case]['id']}/export/sklearn").content)
    command = [sys.executable, "-W", "error", "-c", PIPELINE_RUNNER, *cases]
    run = subprocess.run(
        command, input=json.dumps(as_rows(FRAME)), capture_output=True, text=True, cwd=tmp_path, check=False
    )
    assert run.returncode == 0, run.stderr
    for case, (found, alone) in zip(cases, json.loads(run.stdout), strict=True):
        expected = predict(client, models[case], FRAME)
        assert found["predictions"] == same(expected["predictions"]), case
        assert alone["predictions"] == same(expected["predictions"][:1]), case
        if "probabilities" in expected:
            assert_allclose(found["probabilities"], expected["probabilities"], rtol=1e-9)


@pytest.mark.parametrize("case", ["interactions", "dates"])
def test_what_no_pipeline_can_express_points_to_the_other_exports(client, models, case):
    assert "/export/sql" in refusal(client.get(f"/models/{models[case]['id']}/export/sklearn"), "not_exportable")


@pytest.mark.parametrize("case", CASES)
def test_sql_runs_on_sqlite_and_duckdb(client, models, case):
    assert_sql_agrees_on_sqlite_and_duckdb(client, models[case])


def test_sql_has_room_for_thousands_of_terms_and_gives_null_for_the_unknown(client):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 1501))).add_prefix("x").assign(g=list("aabbcc"))
    model = train(client, frame, "ridge", "x0", alpha=1, cv=None)
    with closing(sqlite3.connect(":memory:")) as database:
        frame.assign(g=list("aabbcz")).to_sql(TABLE, database)
        found = [row[0] for row in database.execute(export_sql(client, model, "sqlite"))]
    assert found[:5] == pytest.approx(predict(client, model, frame[:5])["predictions"], rel=1e-9)
    assert found[5] is None


@pytest.mark.parametrize("case", CASES)
def test_the_json_document_is_enough_to_score_from(client, models, case):
    document = answer(client.get(f"/models/{models[case]['id']}/export/json"))
    inputs = {column["name"]: column for column in document["inputs"]}

    def value(factor):
        column, described = FRAME[factor["input"]], inputs[factor["input"]]
        if described["kind"] == "datetime":
            column = (pd.to_datetime(column) - pd.Timestamp(0)).dt.days
        if "power" in factor:
            return column.fillna(described["fill"] or 0).astype(float) ** factor["power"]
        return column.isna() if "missing" in factor else column == factor["level"]

    outputs = np.tile(document["intercepts"], (len(FRAME), 1))
    for term in document["terms"]:
        outputs += np.outer(np.prod([value(factor) for factor in term["factors"]], axis=0), term["coefficients"])
    expected = predict(client, models[case], FRAME)
    if document["link"] == "identity":
        assert_allclose(outputs[:, 0], expected.get("scores", expected["predictions"]), rtol=1e-9)
    else:
        outputs = np.c_[np.zeros(len(FRAME)), outputs] if document["link"] == "logit" else outputs
        assert_allclose(special.softmax(outputs, axis=1), expected["probabilities"], rtol=1e-9)


def test_boosted_models_export_lightgbms_text(client, models):
    model = train(client, models["ols"]["dataset"], "gradient_boosting", features=FEATURES, trees=20)
    booster = lightgbm.Booster(model_str=client.get(f"/models/{model['id']}/export/lightgbm").text)
    frame = FRAME[FEATURES].astype({c["name"]: "category" for c in model["inputs"] if "levels" in c})
    assert_allclose(booster.predict(frame), predict(client, model, FRAME)["predictions"], rtol=1e-9)
    refusal(client.get(f"/models/{model['id']}/export/sql"), "not_exportable")
