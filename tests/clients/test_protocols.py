"""MLflow's scoring protocol and the Open Inference Protocol give what /predict does, to their own clients."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.calls import FEATURES, answer, houses, predict, train, upload

NUMBERS = ["area", "age", "noise"]
ROWS = houses(12, seed=1, gaps=True)[FEATURES]
# It runs apart, since importing MLflow sets up logging and warnings for its whole process.
MLFLOW_PROGRAM = """
import json, sys
from importlib.metadata import version
import pandas as pd
from mlflow.pyfunc.scoring_server.client import ScoringServerClient

rows, numbers = pd.read_csv(sys.stdin), sys.argv[2:]
mixed, numeric = (ScoringServerClient("127.0.0.1", f"{sys.argv[1]}/models/{name}") for name in ("p-sold", "p-numbers"))
mixed.ping()
assert mixed.get_version() == version("betahat")
answers = [
    mixed.invoke(rows, params={"threshold": 0.2}),
    mixed.invoke({name: rows[name].to_numpy() for name in rows}, params={"threshold": 0.2}),
    mixed.invoke(rows.to_dict("records"), params={"threshold": 0.2}),
    numeric.invoke(rows[numbers].to_numpy()),
]
print(json.dumps([answer.get_predictions("ndarray").tolist() for answer in answers]))
"""


@pytest.fixture(scope="module")
def models(client):
    dataset = upload(client, houses(gaps=True))
    fits = {
        "p-sold": ("logistic", "sold", FEATURES),
        "p-grade": ("logistic", "grade", FEATURES),
        "p-garden": ("ols", "garden", NUMBERS),
        "p-numbers": ("ols", "y", NUMBERS),
    }
    return {
        name: train(client, dataset, algorithm, target, features=features, name=name, missing="impute", cv=None)
        for name, (algorithm, target, features) in fits.items()
    }


@pytest.fixture
def inference(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as opened:
        yield opened


def tensor(name, values, binary=True):
    described = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return described.set_data_from_numpy(values, binary_data=binary)


def column(cells):
    return (cells.fillna("").to_numpy(object) if cells.name == "town" else cells.to_numpy()).reshape(-1, 1)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("rows", [ROWS.dropna()[:1], ROWS], ids=["one row", "with gaps"])
@pytest.mark.parametrize("name", ["p-sold", "p-grade", "p-garden", "p-numbers"])
def test_tritons_client_gets_what_predict_gives(client, models, inference, name, rows, binary):
    metadata = inference.get_model_metadata(name)
    inputs = [tensor(wanted["name"], column(rows[wanted["name"]]), binary) for wanted in metadata["inputs"]]
    outputs = None if binary else [triton.InferRequestedOutput(each["name"], False) for each in metadata["outputs"]]
    result = inference.infer(name, inputs, outputs=outputs, request_id="r-1")
    expected, header = predict(client, models[name], rows), result.get_response()
    assert (header["model_name"], header["model_version"], header["id"]) == (name, "1", "r-1")
    for promised, given in zip(metadata["outputs"], header["outputs"], strict=True):
        assert (given["datatype"], given["shape"]) == (promised["datatype"], [len(rows), promised["shape"][1]])
        assert ("data" not in given) == binary
        values = result.as_numpy(given["name"]).ravel()
        wanted = expected["predictions" if given["name"] == "prediction" else given["name"]]
        assert_array_equal(values.astype(str) if values.dtype == object else values, np.ravel(wanted))


@pytest.mark.parametrize(("rows", "dtype", "binary"), [(1, "f8", False), (300, "f4", True), (140_000, "i4", True)])
def test_one_matrix_holds_the_inputs_in_order(client, models, inference, rows, dtype, binary):
    matrix = np.random.default_rng(0).normal([100, 25, 0], 1, (rows, 3)).astype(dtype)
    result = inference.infer("p-numbers", [tensor("x", matrix, binary)], "1", request_compression_algorithm="gzip")
    expected = predict(client, models["p-numbers"], matrix.tolist(), columns=NUMBERS)
    assert_array_equal(result.as_numpy("prediction")[:, 0], expected["predictions"])


def test_tritons_client_probes_and_reads_errors(models, inference):
    assert inference.is_server_live() and inference.is_server_ready()
    assert inference.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [inference.is_model_ready("p-sold", version) for version in ("", "1", "2")] == [True, True, False]
    with pytest.raises(InferenceServerException, match=r"\[400\] 'x' has 2 value"):
        inference.infer("p-numbers", [tensor("x", np.ones((1, 2)))])
    with pytest.raises(InferenceServerException, match=r"\[404\] There is nothing at"):
        inference.get_model_config("p-sold")


def test_parameters_are_options_of_predict_and_warnings_come_back(client, models):
    matrix = {"name": "x", "shape": [1, 3], "datatype": "FP64", "data": [[1e6, 20, 0]]}
    body = {"inputs": [matrix], "parameters": {"interval": 0.9, "priority": 1}, "outputs": [{"name": "upper"}]}
    result = answer(client.post("/v2/models/p-numbers/infer", json=body))
    expected = predict(client, models["p-numbers"], matrix["data"], columns=NUMBERS, interval=0.9)
    assert (result["outputs"][0]["data"], result["parameters"]["warnings"]) == (expected["upper"], "out_of_range")


@pytest.mark.parametrize(
    ("fields", "binary", "code"),
    [
        ({"data": [1, 2]}, b"", "invalid_tensor"),
        ({"data": [[1, 2], [3]]}, b"", "invalid_tensor"),
        ({"data": [1, "a2", 3]}, b"", "invalid_value"),
        ({"data": [1, {}, 3]}, b"", "invalid_value"),
        ({"data": [1, 2, 3], "datatype": "FP128"}, b"", "invalid_tensor"),
        ({"data": [1, 2, 3], "shape": [3], "name": "area"}, b"", "missing_input"),
        ({"data": [], "shape": [0, 3]}, b"", "invalid_request"),
        ({}, b"", "invalid_tensor"),
        ({"parameters": {"binary_data_size": 24}}, bytes(23), "invalid_tensor"),
        ({"parameters": {"binary_data_size": 24}}, bytes(25), "invalid_tensor"),
        ({"parameters": {"binary_data_size": 23}}, bytes(23), "invalid_tensor"),
        ({"parameters": {"binary_data_size": 24}}, np.array([1, np.inf, 1]).tobytes(), "invalid_value"),
        ({"parameters": {"binary_data_size": 5}, "datatype": "BYTES"}, b"\x09\0\0\0a", "invalid_tensor"),
    ],
)
def test_a_bad_tensor_is_a_400_in_the_protocols_form(client, models, fields, binary, code):
    text = json.dumps({"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP64"} | fields]}).encode()
    headers = {"inference-header-content-length": str(len(text))}
    error = answer(client.post("/v2/models/p-numbers/infer", content=text + binary, headers=headers), 400)
    assert (error.keys(), error["code"]) == ({"error", "code"}, code)


def test_mlflows_client_gets_what_predict_gives(server, client, models):
    command = [sys.executable, "-c", MLFLOW_PROGRAM, server.url.rpartition(":")[2], *NUMBERS]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "NO_PROXY": "*"}
    run = subprocess.run(command, input=ROWS.to_csv(index=False), env=quiet, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    labels = predict(client, models["p-sold"], ROWS, threshold=0.2)["predictions"]
    assert labels != predict(client, models["p-sold"], ROWS)["predictions"]
    assert json.loads(run.stdout) == [labels, labels, labels, predict(client, models["p-numbers"], ROWS)["predictions"]]


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", json.dumps({"dataframe_records": ROWS.assign(note='"NaN').to_dict("records")})),
        ("application/json", json.dumps({"instances": ROWS.to_dict("records")})),
        ("application/json", json.dumps({"instances": ROWS.to_numpy().tolist()})),
        ("application/json", json.dumps({"dataframe_split": {"data": ROWS.to_numpy().tolist()}})),
        ("text/csv", ROWS.to_csv()),
    ],
    ids=["records", "instances", "matrix", "split without columns", "csv"],
)
def test_each_of_mlflows_forms_gives_the_same_answer(client, models, content_type, body):
    response = client.post("/models/p-grade:1/invocations", content=body, headers={"content-type": content_type})
    assert answer(response) == predict(client, models["p-grade"], ROWS)


@pytest.mark.parametrize("form", ["split", "columns", "matrix"])
@pytest.mark.parametrize(
    ("column", "last", "code"),
    [("area", 90, None), ("area", "90", None), ("area", True, "invalid_value"), ("town", "nowhere", "unknown_level")],
)
def test_a_long_invocation_is_read_like_records_to_its_last_cell(client, models, form, column, last, code):
    rows = ROWS.iloc[np.arange(18_000) % len(ROWS)].astype(object)
    rows.iloc[-1, rows.columns.get_loc(column)] = last
    body = {
        "split": {"dataframe_split": rows.iloc[:, ::-1].to_dict("split")},
        "columns": {"inputs": rows.to_dict("list")},
        "matrix": {"inputs": rows.to_numpy().tolist()},
    }[form]
    response = client.post("/models/p-sold/invocations", content=json.dumps(body))
    if code:
        error = answer(response, 400)
        assert error["code"] == code
        assert "17999" in error["message"].replace(",", "")
    else:
        expected = predict(client, models["p-sold"], rows[-13:].replace("90", 90))["probabilities"]
        assert answer(response)["probabilities"][-13:] == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"rows": []}, "exactly one of"),
        ([1], "not a valid JSON object"),
        ({"inputs": []}, "is empty"),
        ({"inputs": [[1, 2, 3], [1]]}, "Row 1"),
        ({"inputs": {"area": [1, 2], "age": [1], "noise": [1, 2]}}, "'age' has the shape [1]"),
        ({"inputs": {"size": [1, 2, 3]}}, "The model needs 'area'"),
        ({"dataframe_split": [1]}, "`columns` and `data`"),
        ({"dataframe_split": {"columns": NUMBERS, "data": []}}, "at least one row"),
        ({"dataframe_split": {"columns": NUMBERS, "data": 1}}, "at least one row"),
        ({"dataframe_split": {"columns": NUMBERS, "data": [[1, 2, 3], [1]]}}, "Row 1"),
        ({"dataframe_split": {"columns": NUMBERS, "data": [[10**400, 2, 3]]}}, "'area'"),
        ({"inputs": [[1, 2, 3]], "params": {"treshold": 1}}, "Did you mean 'threshold'?"),
    ],
)
def test_a_bad_invocation_is_a_400_in_mlflows_form(client, models, body, cause):
    error = answer(client.post("/models/p-numbers/invocations", json=body), 400)
    assert error["error_code"] == "BAD_REQUEST"
    assert cause in error["message"]


@pytest.mark.parametrize("probe", ["ping", "health", "version"])
def test_mlflows_probes_tell_whether_the_model_is_there(client, models, probe):
    assert client.get(f"/models/p-numbers/{probe}").status_code == 200
    assert "error_code" in answer(client.get(f"/models/p-absent/{probe}"), 404)
