"""An interval is given only where it holds: a row whose input is missing or unknown has none."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.calls import answer, as_rows, predict, train


def study(rows, seed):
    random = np.random.default_rng(seed)
    x, z, kind = random.normal(size=rows), random.uniform(1, 4, rows), random.choice(list("abc"), rows)
    y = x + 5 * z + 4 * (kind == "a") + random.normal(size=rows)
    return pd.DataFrame({"x": x, "z": z, "kind": kind, "y": y, "high": y + random.logistic(0, 4, rows) > 14})


def with_gaps(frame):
    return frame.assign(z=frame.z.mask(frame.index % 50 == 0), kind=frame.kind.mask(frame.index % 50 == 1))


def unbounded(result):
    return [warning["rows"] for warning in result["warnings"] if warning["code"] == "no_interval"]


def test_the_intervals_that_are_given_cover_95_percent(client):
    model = train(client, with_gaps(study(2000, 0)), "ols", features=["x", "z", "kind"])
    new = study(3000, 1)
    result = predict(client, model, new.assign(z=new.z.mask(new.index % 3 == 0)), interval=0.95)
    lower, upper = np.array([result["lower"], result["upper"]], float)
    given = ~np.isnan(lower)
    assert given.sum() == 2000
    assert ((lower <= new.y) & (new.y <= upper))[given].mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(
    ("algorithm", "options", "asked"),
    [
        ("ols", {"features": ["x", "z", "kind"]}, {"interval_of": "mean"}),
        ("ols", {"target": None, "formula": "log(y) ~ x + log(z):kind"}, {}),
        ("bayesian_ridge", {"features": ["x", "z", "kind"], "missing": "impute"}, {}),
        ("logistic", {"target": "high", "features": ["x", "z", "kind"]}, {}),
        ("glm", {"family": "gamma", "features": ["x", "kind"], "exposure": "z"}, {}),
    ],
)
def test_a_row_with_an_unknown_input_has_null_bounds(client, algorithm, options, asked):
    model = train(client, with_gaps(study(300, 0)), algorithm, **options)
    row = {"x": 0.5, "z": 2, "kind": "a"}
    rows = [row, row | {"z": None}, row | {"kind": None}, row | {"kind": "new"}]
    result = predict(client, model, rows, interval=0.95, on_unknown="average", **asked)
    assert None not in result["predictions"]
    assert result["lower"][0] < result["upper"][0]
    assert result["lower"][1:] == result["upper"][1:] == [None] * 3
    assert unbounded(result) == [[1, 2, 3]]
    effects = answer(client.get(f"/models/{model['id']}/effects"))["effects"]
    assert all(None not in effect["lower"] for effect in effects)


def test_a_table_has_empty_cells_for_null_bounds(client):
    frame = with_gaps(study(100, 0))
    model = train(client, frame, "ols", features=["x", "z"])
    request = {"model": model["id"], "rows": as_rows(frame[:2]), "interval": 0.95}
    text = client.post("/predict", json=request, headers={"accept": "text/csv"}).text
    assert (pd.read_csv(io.StringIO(text), na_filter=False).lower == "").tolist() == [True, False]
    assert unbounded(predict(client, model, frame[:2], interval=0.95, on_unknown="skip")) == []


@pytest.mark.parametrize(
    ("options", "without"),
    [
        ({"errors": "hc3"}, [2]),
        ({"errors": "hc1", "target": None, "formula": "y ~ x + cut(z, c(0, 2, 4, 9))"}, [2]),
        ({"errors": {"cluster": "town"}, "holdout": {"every": 7}}, [1, 2]),
        ({"errors": {"cluster": "kind"}}, [0, 1, 2]),
        ({}, None),
    ],
)
def test_robust_errors_give_no_interval_for_the_mean_at_a_level_of_one_row_or_cluster(client, options, without):
    frame = study(300, 0)
    frame["town"] = np.where(frame.kind == "b", 0, frame.index % 30)
    frame.loc[1, ["kind", "z"]] = "lone", 8
    model = train(client, frame, "ols", **({} if "formula" in options else {"features": ["x", "kind"]}), **options)
    rows = [{"x": 0, "kind": "a", "z": 1.5}, {"x": 0, "kind": "b", "z": 3}, {"x": 0, "kind": "lone", "z": 8}]

    assert unbounded(predict(client, model, rows, interval=0.95, interval_of="mean")) == ([without] if without else [])
    assert not unbounded(predict(client, model, rows, interval=0.95))
    assert client.get(f"/models/{model['id']}/charts/effects.svg").is_success
    bundle = client.get(f"/models/{model['id']}/export/bundle").content
    imported = answer(client.post("/models?name=confined", content=bundle), 201)
    assert bool(unbounded(predict(client, imported, rows, interval=0.95, interval_of="mean"))) == bool(without)
