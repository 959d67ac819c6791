"""Files as they are published, from upload to prediction."""

import io
import json

import pandas as pd
import pytest

from tests.calls import answer, evaluate, predict, refusal, train, upload
from tests.shared import shared


def predict_file(client, model, content):
    return client.post("/predict", params={"model": model["id"]}, content=content)


def test_published_tables_upload_with_no_options(client, subtests):
    tables = json.loads(shared("tables/real/expected.json").read_text())
    assert tables
    for name, expected in tables.items():
        with subtests.test(name):
            dataset = answer(client.post("/datasets", content=shared(f"tables/real/{name}").read_bytes()), 201)
            names = [column["name"] for column in dataset["columns"]]
            assert (dataset["rows"], len(names)) == (expected["rows"], expected["columns"])
            assert expected["target"] in names


def test_a_stored_dataset_meets_no_limit_on_files(start_server):
    client = start_server(samples=False, block_rows=7, max_predict_bytes=100).client
    plans = ["Annual contract with automatic renewal", "Monthly contract paid by bank transfer"]
    dataset = upload(client, {"plan": plans * 50, "y": [1, 3] * 50})
    model = train(client, dataset, "ols")
    scored = answer(client.post("/predict", json={"model": model["id"], "dataset": dataset}))
    assert scored["predictions"] == pytest.approx([1, 3] * 50)
    assert evaluate(client, model, dataset=dataset)["metrics"]["rmse"] == pytest.approx(0, abs=1e-9)


def test_names_and_levels_may_be_spelt_another_way(client):
    model = train(client, {"âge": [1, 2, 3, 4], "town": ["Lyon", "Nîmes"] * 2, "y": [1, 12, 3, 14]}, "ols")
    name, level = "A\u0302GE", "NI\u0302MES"
    answers = [
        predict(client, model, [{name: 5, "Town": level}, {"âge": 6, "town": "lyon"}]),
        predict(client, model, [[level, 5], ["lyon", 6]], columns=["TOWN", name]),
        answer(predict_file(client, model, f"Town,{name}\n{level},5\nlyon,6\n")),
    ]
    assert [scored["predictions"] for scored in answers] == [pytest.approx([15, 6])] * 3


def test_percentages_never_change_scale_between_text_and_a_workbook(client):
    text = b"share,y\n10%,1\n20%,2\n40%,4\n"
    pd.DataFrame({"share": [0.1, 0.2, 0.4], "y": [1, 2, 4]}).to_excel(sink := io.BytesIO(), index=False)
    for training, other in ((text, sink.getvalue()), (sink.getvalue(), text)):
        model = train(client, upload(client, training), "ols")
        assert answer(predict_file(client, model, training))["predictions"] == pytest.approx([1, 2, 4])
        assert "'share'" in refusal(predict_file(client, model, other), "ambiguous_percent")
        stored = client.post("/predict", json={"model": model["id"], "dataset": upload(client, other)})
        assert "'share'" in refusal(stored, "ambiguous_percent")
