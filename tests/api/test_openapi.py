"""The OpenAPI document is true: its examples work, a generated client works, and no input breaks its schemas."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.calls import answer
from tests.server import Server

TOOLS = Path(sys.executable).parent
CLIENT_PROGRAM = """
import io, sys
from betahat_client import Client
from betahat_client.api.datasets import upload_dataset
from betahat_client.api.evaluation import evaluate_model
from betahat_client.api.prediction import predict
from betahat_client.api.training import train_model
from betahat_client.models import EvaluateRequest, Ols, PredictRequest, TrainLike, UploadDatasetFilesBody
from betahat_client.types import File

with Client(sys.argv[1], raise_on_unexpected_status=True, httpx_args={"trust_env": False}) as client:
    table = b"x,y\\n" + b"".join(b"%d,%d\\n" % (x, 2 * x + 1) for x in range(10))
    dataset = upload_dataset.sync(client=client, body=UploadDatasetFilesBody(file=File(io.BytesIO(table), "line.csv")))
    model = train_model.sync(client=client, body=Ols(dataset=dataset.id, target="y", algorithm="ols"))
    model = train_model.sync(client=client, body=TrainLike(like=model.id, seed=1))
    evaluation = evaluate_model.sync(client=client, body=EvaluateRequest(model=model.id))
    answer = predict.sync(client=client, body=PredictRequest(model=model.id, columns=["x"], rows=[[12]]))
print(dataset.rows, round(evaluation.metrics.r2, 9), round(answer.predictions[0], 9))
"""


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("fresh")) as server:
        server.document = answer(server.client.get("/openapi.json"))
        yield server


def operations(document):
    return [
        (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]


def test_every_route_is_described(fresh):
    for method, path, operation in operations(fresh.document):
        assert operation["summary"] and operation["description"], (method, path)


def test_every_example_works_from_top_to_bottom(fresh):
    tried = 0
    for method, path, operation in operations(fresh.document):
        required = [parameter for parameter in operation.get("parameters", []) if parameter.get("required")]
        if not all("examples" in parameter for parameter in required):
            continue
        url = path.format(**{p["name"]: next(iter(p["examples"].values()))["value"] for p in required})
        media_type, content = next(iter(operation.get("requestBody", {"content": {"": {}}})["content"].items()))
        for example in content.get("examples", {"": {"value": None}}).values():
            value = example["value"]
            body = json.dumps(value) if isinstance(value, dict) else value
            response = fresh.client.request(method, url, content=body, headers={"content-type": media_type})
            assert response.is_success, (method, url, response.text)
            tried += 1
    assert tried > 35


def test_a_generated_client_uploads_trains_evaluates_and_predicts(fresh, tmp_path):
    (tmp_path / "openapi.json").write_text(json.dumps(fresh.document))
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    generate = ["generate", "--path", "openapi.json", "--config", "config.json", "--meta", "none"]
    subprocess.run([TOOLS / "openapi-python-client", *generate], cwd=tmp_path, capture_output=True, check=True)
    run = subprocess.run(
        [sys.executable, "-c", CLIENT_PROGRAM, fresh.url], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert run.stdout == "10 1.0 25.0\n", run.stderr


def test_schemathesis_finds_no_fault_and_no_answer_outside_its_schema(fresh, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    examples = os.environ.get("BETAHAT_TEST_EXAMPLES", "5")
    phases = os.environ.get("BETAHAT_TEST_PHASES", "examples,fuzzing")
    options = ["--checks", checks, "--max-examples", examples, "--phases", phases, "--seed", "1"]
    command = [TOOLS / "schemathesis", "run", f"{fresh.url}/openapi.json", *options]
    run = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"}, check=False
    )
    assert run.returncode == 0, run.stdout[-6000:]
