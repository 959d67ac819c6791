"""Public tables, as they are published, go from upload to report with no options."""

import json

import pytest

from tests.calls import answer, evaluate, train
from tests.shared import SHARED, shared

EXPECTED = "tables/real/expected.json"
# Without the folder there is still one case, so that its absence is reported.
TABLES = list(json.loads((SHARED / EXPECTED).read_text())) if SHARED.is_dir() else [None]


@pytest.mark.parametrize("name", TABLES)
def test_a_real_table_is_trained_on_scored_and_reported_with_no_options(client, name):
    expected = json.loads(shared(EXPECTED).read_text())[name]
    content = shared(f"tables/real/{name}").read_bytes()
    dataset = answer(client.post("/datasets", content=content), 201)
    assert (dataset["rows"], len(dataset["columns"])) == (expected["rows"], expected["columns"])

    model = train(client, dataset["id"], expected["algorithm"], expected["target"])
    of_file = answer(client.post("/predict", params={"model": model["id"]}, content=content))
    of_dataset = answer(client.post("/predict", json={"model": model["id"], "dataset": dataset["id"]}))
    assert None not in of_file["predictions"]
    assert len(of_dataset["predictions"]) == expected["rows"]
    assert of_file["predictions"] == of_dataset["predictions"]
    assert of_file.get("probabilities") == of_dataset.get("probabilities")

    [target] = [column for column in dataset["columns"] if column["name"] == expected["target"]]
    assert evaluate(client, model, dataset=dataset["id"])["rows"] == expected["rows"] - target["missing"]
    report = client.get(f"/models/{model['id']}/report")
    assert report.status_code == 200
    assert "<svg" in report.text
