"""Drift in a dataset, and in the rows that a model is sent."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from betahat.serving.cache import ModelCache
from betahat.serving.stored_counts import stored_tally
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.backup import back_up, restore
from betahat.workflows.drift import recent_drift
from tests.calls import FEATURES, answer, as_rows, houses, predict, refusal, train, upload, warned
from tests.server import Server


def drift(client, model, table=None, **query):
    if table is not None:
        query["dataset"] = upload(client, table)
    return answer(client.get(f"/models/{model['id']}/drift", params=query))


def by_input(result, field="psi"):
    return {shift["name"]: shift[field] for shift in result["inputs"]}


def psi(before, now):
    before, now = np.divide(before, np.sum(before)), np.divide(now, np.sum(now))
    return np.sum((now - before) * np.log(now / before))


def test_psi_is_that_of_the_training_deciles_and_levels(client):
    x, kinds = np.arange(1000.0), np.tile(["a", "a", "b", "c"], 250)
    model = train(client, {"x": x, "kind": kinds, "y": 2 * x}, "ols")
    new = pd.DataFrame({"x": np.r_[x, x[700:].repeat(4)], "kind": np.repeat(["a", "b", "c"], [1000, 700, 500])})
    result = drift(client, model, new)
    of_x = psi([100] * 10, [100] * 7 + [500] * 3)
    assert by_input(result) == pytest.approx({"x": of_x, "kind": psi([2, 1, 1], [10, 7, 5])})
    assert result["prediction"] == {"psi": pytest.approx(of_x), "drifted": True}
    assert (result["rows"], warned(result, "drift")) == (2200, ["x"])


def test_missing_values_unseen_levels_and_later_dates_are_drift(client):
    frame = houses(400).assign(day=pd.date_range("2020-01-01", periods=400))
    model = train(client, frame, "ols", features=[*FEATURES, "day"])
    assert set(by_input(drift(client, model, frame)).values()) == {0}
    frame.loc[:99, "age"], frame.loc[:199, "town"] = np.nan, "Derry"
    result = drift(client, model, frame.assign(day=frame.day + pd.Timedelta(days=400)))
    assert (by_input(result, "missing")["age"], by_input(result, "unseen")["town"]) == (0.25, 0.5)
    assert set(warned(result, "drift")) == {"age", "town", "day"}


def test_weights_that_count_rows_are_those_rows(client):
    counted = pd.DataFrame({"kind": list("aabb"), "y": [1, 2, 3, 5], "n": [500, 400, 60, 40]})
    model = train(client, counted, "ols", weights="n", weights_are="frequency")
    assert by_input(drift(client, model, {"kind": ["a"] * 180 + ["b"] * 20})) == {"kind": pytest.approx(0)}
    result = drift(client, model, counted.assign(n=100))
    assert (result["rows"], by_input(result)) == (400, {"kind": pytest.approx(psi([9, 1], [1, 1]))})


def test_rows_like_the_training_rows_raise_no_alarm(client):
    def rows(count, seed):
        random = np.random.default_rng(seed)
        return houses(count, seed, gaps=True).assign(street=[f"s{code}" for code in random.integers(0, 400, count)])

    # About half of the new rows are in a street that training did not see.
    model = train(client, rows(300, 0), "ridge", features=[*FEATURES, "street"], alpha=1)
    for seed, count in enumerate([5, 30, 100, 150, 3000], 1):
        assert drift(client, model, rows(count, seed))["warnings"] == []
    assert warned(drift(client, model, rows(300, 9).assign(street="s7")), "drift") == ["street"]


def test_missing_values_are_no_drift_at_the_rate_of_the_rows_that_training_dropped(client):
    model = train(client, houses(600, gaps=True), "ols", features=FEATURES)
    new = houses(600, seed=1, gaps=True)
    assert model["rows"]["dropped"] > 100 and drift(client, model, new)["warnings"] == []
    new.loc[:299, "age"] = np.nan
    assert warned(drift(client, model, new), "drift") == ["age"]


def test_every_prediction_route_is_counted_as_a_dataset_is(client):
    model = train(client, houses(300), "logistic", "sold", features=FEATURES, name="watched")
    assert (drift(client, model)["rows"], drift(client, model)["prediction"]["psi"]) == (0, None)
    refusal(client.get("/models/watched/charts/drift.svg"), "chart_not_applicable")
    new = houses(200, seed=1)[FEATURES].eval("area = area + 30")
    for row in range(10):
        predict(client, model, new[row : row + 1])
    predict(client, model, new[10:50], explain=True)
    answer(client.post("/predict?model=watched", content=new[50:100].to_csv(index=False)))
    answer(client.post("/models/watched/invocations", json={"dataframe_records": as_rows(new[100:150])}))
    types = {"town": "BYTES", "garden": "BOOL"}
    tensors = [
        {"name": name, "shape": [50], "datatype": types.get(name, "FP64"), "data": new[name][150:].tolist()}
        for name in FEATURES
    ]
    answer(client.post("/v2/models/watched/infer", json={"inputs": tensors}))

    live, stored = drift(client, model, days=2), drift(client, model, new)
    assert (live["rows"], warned(live, "drift")) == (200, ["area"])
    assert (live["inputs"], live["prediction"]) == (stored["inputs"], stored["prediction"])
    scraped = {
        (sample.name, sample.labels.get("input")): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.labels.get("model") == model["id"]
    }
    assert (scraped["betahat_input_psi", "area"], scraped["betahat_drifted", None]) == (by_input(live)["area"], 2)
    assert "area" in client.get("/models/watched/charts/drift.svg").text


def test_heavy_traffic_is_sampled_without_favouring_what_came_first(client):
    model = train(client, {"kind": list("ab") * 50, "y": range(100)}, "ols")
    for kind, rows in [("a", 10_000), ("b", 90_000)]:
        answer(client.post("/predict", params={"model": model["id"]}, content="kind\n" + f"{kind}\n" * rows))
    result = drift(client, model)
    assert (result["rows"], by_input(result)) == (100_000, {"kind": pytest.approx(psi([1, 1], [1, 9]), rel=0.01)})


def test_a_flood_of_single_rows_is_sampled_fairly(client, server):
    model = train(client, {"kind": list("ab") * 50, "y": range(100)}, "ols")
    settings = Settings(home=server.home, database_url=server.settings["database_url"])
    models = ModelCache(Store(settings), settings)
    scorer = models.get(model["id"])
    for kind, requests in [("a", 10_000), ("b", 90_000)]:
        records = scorer.records.read(json.dumps([{"kind": kind}]))
        for _ in range(requests):
            models.traffic.add_records(scorer, records)
    models.traffic.save()
    counted = stored_tally(models.store, model["id"], days=2)
    models.store.database.disconnect()
    # Each count has a standard error of 5%.
    assert (counted.rows, list(counted.counts[:2])) == (100_000, pytest.approx([10_000, 90_000], rel=0.3))
    assert counted.effective_rows < 1000


def test_a_formula_is_watched_by_its_raw_inputs(client):
    frame = houses(200)
    request = {"dataset": upload(client, frame), "algorithm": "ols", "formula": "log(y) ~ log(area) + town"}
    model = answer(client.post("/train", json=request), 201)
    for rows in (frame[:1], frame[1:]):
        predict(client, model, rows[["area", "town"]])
    live = drift(client, model)
    assert (by_input(live), live["prediction"]["psi"]) == ({"area": 0, "town": 0}, 0)
    outside = drift(client, model, frame.assign(area=-frame.area))
    assert (warned(outside, "drift"), warned(outside, "not_predicted")) == (["area"], [])


def test_bad_requests_say_why(client):
    path = f"/models/{train(client, houses(), 'ols', features=FEATURES)['id']}/drift"
    assert "not both" in refusal(client.get(f"{path}?days=1&dataset=wine"), "invalid_request")
    assert "90 days" in refusal(client.get(f"{path}?days=91"), "invalid_request")
    assert "'area'" in refusal(client.get(f"{path}?dataset=wine"), "missing_input")


def test_a_model_from_the_first_release_and_the_life_of_its_counts(tmp_path):
    home = shutil.copytree(Path(__file__).parents[1] / "homes" / "0.1.0", tmp_path / "home")
    with Server(home, samples=False) as server:
        client = server.client
        model, other = (answer(client.get(f"/models/{name}")) for name in ("ridge", "lasso"))
        own = drift(client, model, dataset=model["dataset"])
        assert own["warnings"] == [] and max(by_input(own).values()) < 0.1
        # As the first release deleted it, with nothing recorded first.
        beneath = Store(Settings(home=home))
        beneath.datasets.delete(model["dataset"])
        beneath.database.disconnect()
        refusal(client.get("/models/lasso/drift"), "no_training_distributions", 409)
        row = {"area": 98765.4321, "age": 1, "noise": 0, "town": "Secretville", "garden": True}
        for served in (model, other):
            predict(client, served, [row], on_unknown="average")
        server.stop()
        assert server.events("rows_not_counted") == []

    original, restored = (Store(Settings(home=path)) for path in (home, tmp_path / "restored"))
    back_up(original, tmp_path / "backup.tar")
    assert not any(value in (tmp_path / "backup.tar").read_bytes() for value in (b"Secretville", b"98765.4"))
    restore(restored, tmp_path / "backup.tar")
    [counted] = recent_drift(restored).values()
    assert (counted.rows, [shift.name for shift in counted.inputs if shift.unseen]) == (1, ["town"])
    for store in (original, restored):
        store.database.disconnect()


def test_training_distributions_outlive_the_dataset(client):
    model = train(client, houses(400), "ols", features=["area", "age"])
    assert client.delete(f"/datasets/{model['dataset']}").status_code == 204
    moved = drift(client, model, dataset=upload(client, houses(400, seed=1).assign(area=500)))
    assert by_input(moved)["area"] > 1 > 0.2 > by_input(moved)["age"]


@pytest.mark.parametrize(
    "options",
    [
        {"features": ["x", "z"]},
        {"features": ["x", "z"], "weights": "n", "weights_are": "frequency"},
        {"features": ["x", "kind"], "holdout": {"time": "day", "fraction": 0.5}},
        {"features": ["x"], "target": "z"},
    ],
)
def test_a_models_own_dataset_has_not_drifted(client, options):
    random = np.random.default_rng(0)
    x, z = np.sort(random.normal(size=600)), random.normal(size=600)
    frame = pd.DataFrame({"x": x, "z": np.where(x > 0.3, np.nan, z), "y": x + z + random.normal(size=600)})
    frame = frame.assign(
        day=pd.date_range("2020-01-01", periods=600), kind=np.repeat(list("abcd"), 150), n=np.where(x > 0, 5, 1)
    )
    model = train(client, frame, "ols", **{"target": "y"} | options)
    result = drift(client, model, dataset=model["dataset"])
    assert [*by_input(result).values(), result["prediction"]["psi"]] == pytest.approx([0] * (len(model["inputs"]) + 1))
    assert result["warnings"] == []


def test_rows_that_where_leaves_out_are_no_part_of_the_reference(client):
    frame = pd.DataFrame({"x": np.arange(600.0), "y": np.arange(600) % 7})
    model = train(client, frame, "ols", where="x < 300", holdout=0.3)
    assert by_input(drift(client, model, frame[:300])) == {"x": 0}
    assert warned(drift(client, model, frame), "drift") == ["x"]


def test_a_request_can_stay_out_of_the_count(client):
    frame = houses()
    model = train(client, frame, "ols", features=FEATURES)
    predict(client, model, frame[:3])
    assert len(predict(client, model, frame[:1], drift=False)["predictions"]) == 1
    answer(client.post("/predict", params={"model": model["id"], "drift": False}, content=frame.to_csv(index=False)))
    assert drift(client, model)["rows"] == 3
