"""What read keys and predict keys may do, keys in files, and whose key a history names."""

import subprocess

import pytest
from pydantic import ValidationError

from betahat.settings import Settings
from tests.api.lines import train_line
from tests.calls import answer
from tests.server import COMMAND, Server, fresh_database

FULL, OTHER_FULL, READ, PREDICT = "full-key-1", "full-key-2", "read-key-1", "predict-key-1"
TENSOR = {"inputs": [{"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}]}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "full").write_text(f"{FULL}\r\n\n")
    (folder / "read").write_text(READ)
    keys = {"api_keys": OTHER_FULL, "api_keys_file": folder / "full", "read_keys_file": folder / "read"}
    with (
        fresh_database() as url,
        Server(folder / "home", database_url=url, samples=False, predict_keys=PREDICT, **keys) as server,
    ):
        server.client.headers.update(bearer(FULL))
        train_line(server.client, 2, name="line")
        yield server.client


def test_no_route_that_changes_anything_takes_a_read_key_and_few_take_a_predict_key(keyed):
    paths = answer(keyed.get("/openapi.json"))["paths"]
    routes = {(method.upper(), path) for path, operations in paths.items() for method in operations}

    def open_to(key):
        return {route for route in routes if keyed.request(*route, headers=bearer(key)).status_code != 403}

    protocols = {
        route
        for route in routes
        if route[1].startswith("/v2") or route[1].endswith(("invocations", "ping", "/version"))
    }
    probes = {("GET", "/health/live"), ("GET", "/health/ready")}
    predicting = {("POST", "/predict"), ("GET", "/models/{ref}/inputs"), *protocols, *probes}
    assert open_to(PREDICT) == predicting
    assert open_to(READ) == {*predicting, ("POST", "/evaluate"), *(route for route in routes if route[0] == "GET")}


def test_a_predict_key_predicts_by_every_protocol_and_sees_only_inputs(keyed):
    headers = bearer(PREDICT)
    inputs = answer(keyed.get("/models/line/inputs", headers=headers))
    assert (inputs.keys(), inputs["inputs"][0]["name"]) == ({"model", "name", "version", "inputs"}, "x")
    invoked = answer(keyed.post("/models/line/invocations", json={"inputs": [1]}, headers=headers))
    inferred = answer(keyed.post("/v2/models/line/infer", json=TENSOR, headers=headers))
    assert invoked["predictions"] == inferred["outputs"][0]["data"] == pytest.approx([2])
    assert 'name="line",version="1"} 2.0' in keyed.get("/metrics", headers=bearer(READ)).text

    wrong = bearer("not-a-key")
    assert answer(keyed.post("/models/line/invocations", headers=wrong), 401)["error_code"] == "UNAUTHENTICATED"
    assert "not one of" in answer(keyed.post("/v2/models/line/infer", headers=wrong), 401)["error"]


def test_history_names_each_key_by_its_fingerprint(keyed):
    answer(keyed.put("/models/line/aliases/live", json={"version": 1}, headers=bearer(OTHER_FULL)))
    history = keyed.get("/models/line/history", headers=bearer(READ))
    keys = f"{OTHER_FULL}\n{FULL}\n"
    printed = subprocess.run([COMMAND, "fingerprint"], input=keys, capture_output=True, text=True, check=True).stdout
    assert [event["key"] for event in answer(history)["items"]] == printed.split()
    assert len(set(printed.split())) == 2
    assert "full-key" not in history.text


@pytest.mark.parametrize(("content", "cause"), [(None, "cannot be read"), ("\n", "holds no key")])
def test_a_key_file_without_keys_stops_the_start(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "keys").write_text(content)
    with pytest.raises(ValidationError, match=f"BETAHAT_API_KEYS_FILE names .* {cause}"):
        Settings(api_keys_file=tmp_path / "keys")
