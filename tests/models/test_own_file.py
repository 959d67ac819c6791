"""Any default model scores every row of its own file, the same in every format and in each export that it has."""

import io
import sqlite3
from contextlib import closing

import duckdb
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tests.calls import answer, as_rows, numbers_of, predict, train, upload
from tests.models.exported import TABLE, export_sql
from tests.server import Server

LEAST_SQUARES = ["ols", "ridge", "lasso", "elasticnet", "lars", "bayesian_ridge", "stepwise", "best_subset"]
# An algorithm, and the number of its target's classes: 0 for numbers.
FITS = [(algorithm, 0) for algorithm in [*LEAST_SQUARES, "gradient_boosting"]]
FITS += [(algorithm, classes) for algorithm in ("logistic", "gradient_boosting") for classes in (2, 3)]
FITS += [("ridge", 2), ("stepwise", 2)]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A server that stores even a small table in several blocks."""
    with Server(tmp_path_factory.mktemp("blocks"), block_rows=32, samples=False) as server:
        yield server.client


def random_table(seed, classes):
    random = np.random.default_rng(seed)
    rows = random.integers(80, 140)
    long_labels = [f'{word}, d\'après "{"très " * 60}long"' for word in ("red", "green", "blue")]
    frame = pd.DataFrame(
        {
            "size": random.normal(50, 10, rows).round(3),
            "count": random.poisson(4, rows).astype(float),
            "label": random.choice(long_labels, rows),
            "town": random.choice(["Aix", "Bern", "Cork"], rows).astype(object),
            "flag": (random.random(rows) < 0.5).astype(object),
        }
    )
    signal = 0.1 * (frame["size"] - 50) + (frame.label == long_labels[0]) + (frame.town == "Bern")
    y = (signal + random.normal(size=rows)).round(4)
    frame["y"] = pd.qcut(y, classes, labels=["low", "mid", "top"][:classes]).astype(object) if classes else y
    for name in random.choice(["size", "count", "label", "town", "flag"], 3, replace=False):
        frame.loc[random.random(rows) < random.choice([0.02, 0.1, 0.4]), name] = None
    # Levels of one row each: in an ordinary row, in an incomplete one, and in one with no target.
    ordinary, incomplete, untargeted = random.choice(rows, 3, replace=False)
    frame.loc[[ordinary, incomplete, untargeted], "town"] = ["Oslo", "Pisa", "Riga"]
    frame.loc[incomplete, "size"] = frame.loc[untargeted, "y"] = None
    return frame


def in_each_format(client, model, frame, dataset):
    table, arrow = pa.Table.from_pandas(frame), io.BytesIO()
    with pa.ipc.new_stream(arrow, table.schema) as writer:
        writer.write_table(table, max_chunksize=25)
    files = {
        "csv": frame.to_csv(index=False),
        "parquet": frame.to_parquet(row_group_size=25),
        "arrow": arrow.getvalue(),
    }
    for name, content in files.items():
        yield name, answer(client.post("/predict", params={"model": model["id"]}, content=content))
    yield "arrays", predict(client, model, [list(row.values()) for row in as_rows(frame)], columns=list(frame))
    yield "dataset", answer(client.post("/predict", json={"model": model["id"], "dataset": dataset}))


def figures_of(selected):
    """What SQL selected, without the labels of a classifier."""
    return selected if selected.shape[1] == 1 else selected.drop(columns="prediction")


def from_document(document, frame):
    fills = {column["name"]: column["fill"] for column in document["inputs"]}

    def value(factor):
        column = frame[factor["input"]]
        if "power" in factor:
            return np.where(column.isna(), fills[column.name], column).astype(float) ** factor["power"]
        return column.isna() if "missing" in factor else column == factor["level"]

    outputs = np.tile(document["intercepts"], (len(frame), 1))
    for term in document["terms"]:
        outputs += np.outer(np.prod([value(factor) for factor in term["factors"]], axis=0), term["coefficients"])
    if document["link"] == "softmax":
        return special.softmax(outputs, axis=1)
    return special.expit(outputs) if document["link"] == "logit" else outputs


def from_pipeline(pipeline, frame):
    if hasattr(pipeline, "predict_proba"):
        return pipeline.predict_proba(frame)
    if hasattr(pipeline, "decision_function"):
        return (pipeline.decision_function(frame) + 1) / 2
    return pipeline.predict(frame)


def by_each_linear_export(client, model, frame):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql(TABLE, database)
        yield "sqlite", figures_of(pd.read_sql(export_sql(client, model, "sqlite"), database))
    with duckdb.connect() as database:
        database.register(TABLE, frame)
        yield "duckdb", figures_of(database.sql(export_sql(client, model, "duckdb")).df())
    exports = f"/models/{model['id']}/export"
    yield "json", from_document(answer(client.get(f"{exports}/json")), frame)
    yield "sklearn", from_pipeline(joblib.load(io.BytesIO(client.get(f"{exports}/sklearn").content)), frame)


def by_lightgbm(client, model, frame):
    booster = lightgbm.Booster(model_str=client.get(f"/models/{model['id']}/export/lightgbm").text)
    types = {column["name"]: "category" if "levels" in column else float for column in model["inputs"]}
    return booster.predict(frame[list(types)].astype(types))


@pytest.mark.parametrize(("seed", "fit"), list(enumerate(FITS)), ids=str)
def test_a_default_model_scores_its_own_file_alike_by_every_route(client, seed, fit):
    algorithm, classes = fit
    frame = random_table(seed, classes)
    dataset = upload(client, frame)
    model = train(client, dataset, algorithm)
    served = predict(client, model, frame)
    figures = numbers_of(served).reshape(len(frame), -1)
    assert np.isfinite(figures).all()
    for name, other in in_each_format(client, model, frame, dataset):
        assert other["predictions"] == served["predictions"], name
        assert (numbers_of(other) == numbers_of(served)).all(), name

    if algorithm == "gradient_boosting":
        # LightGBM's text cannot average a level that only rows with no target had.
        compared = (frame.town != "Riga").to_numpy()
        exported = [("lightgbm", by_lightgbm(client, model, frame))]
    else:
        compared = np.ones(len(frame), bool)
        exported = by_each_linear_export(client, model, frame)
    for name, result in exported:
        found = np.reshape(np.asarray(result, float), (len(frame), -1))
        assert_allclose(found[compared], figures[compared, -found.shape[1] :], rtol=1e-9, atol=1e-12, err_msg=name)
