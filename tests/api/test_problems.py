import pytest

TRAIN = {"dataset": "wine", "target": "quality", "algorithm": "ridge"}
JSON = {"content-type": "application/json"}


def problem(answer, status):
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json")
    body = answer.json()
    assert set(body) == {"type", "title", "status", "detail", "code", "errors"}
    assert body["status"] == status
    assert answer.headers["x-request-id"]
    return body


@pytest.mark.parametrize(
    ("change", "pointer", "words"),
    [
        ({"algorithm": "rigde"}, "/algorithm", "Did you mean 'ridge'?"),
        ({"target": ...}, "/target", "'target' is required"),
        ({"alhpa": 1}, "/alhpa", "Did you mean 'alpha'?"),
        ({"direction": "both"}, "/direction", "no field 'direction'"),
        ({"a/b~": 1}, "/a~1b~0", "no field"),
        ({"holdout": {"fractoin": 0.2}}, "/holdout/fractoin", "Did you mean 'fraction'?"),
        ({"missing": "imput"}, "/missing", "Did you mean 'impute'?"),
        ({"alpha": [1, "much"]}, "/alpha/1", "number"),
        ({"name": "a:b"}, "/name", "name"),
    ],
)
def test_a_bad_field_is_pointed_at_with_a_remedy(client, change, pointer, words):
    request = {name: value for name, value in (TRAIN | change).items() if value is not ...}
    faults = problem(client.post("/train", json=request), 422)["errors"]
    assert any(fault["pointer"] == pointer and words in fault["detail"] for fault in faults), faults


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe\xfd",
        b"[" * 100_000,
        b'{"seed": ' + b"9" * 5000 + b"}",
        b'{"dataset": "wine", "target": "quality", "algorithm": "ridge", "alpha": NaN}',
        b'{"dataset": "wine", "target": "\\ud800", "algorithm": "ridge"}',
        b'{"algorithm": "\\ud800", "\\ud800": 1}',
        b'{"algorithm": {"a": []}}',
    ],
    ids=lambda body: repr(body[-24:]),
)
def test_a_malformed_body_is_a_422_in_strict_json(client, body):
    answer = client.post("/train", content=body, headers=JSON)
    problem(answer, 422)
    assert "NaN" not in answer.text


def test_json_sent_as_a_form_is_told_its_content_type(client):
    assert "Content-Type: application/json" in problem(client.post("/train", data={"a": 1}), 422)["detail"]


@pytest.mark.parametrize("declared", [True, False])
def test_a_huge_training_request_is_refused(client, declared):
    body = b" " * (9 << 20)
    answer = client.post("/train", content=body if declared else iter([body]), headers=JSON)
    assert problem(answer, 413)["code"] == "body_too_large"


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "/datasets?limt=3", 422, "Did you mean 'limit'?"),
        ("POST", "/datasets?delimeter=tab", 422, "Did you mean 'delimiter'?"),
        ("GET", "/models?limit=1001", 422, "1000"),
        ("GET", "/jobs?cursor=start", 422, "'cursor'"),
        ("GET", "/datasets/sonr", 404, "Did you mean 'sonar'?"),
        ("GET", "/jobs/%00", 404, "no job"),
        ("GET", "/nowhere", 404, "/docs"),
        ("GET", "/predict", 405, "GET"),
    ],
)
def test_a_bad_address_is_explained(client, method, path, status, words):
    assert words in problem(client.request(method, path), status)["detail"]


def test_a_wrong_method_is_told_all_the_right_ones(client):
    assert {"GET", "POST"} <= set(client.put("/datasets").headers["allow"].split(", "))


def test_every_route_is_described_with_its_errors_as_problems(client):
    document = client.get("/openapi.json").json()
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    for operation in operations:
        assert operation["summary"] and operation["description"]
        errors = [answer for status, answer in operation["responses"].items() if status > "400"]
        form = "application/json" if operation["tags"] == ["Other protocols"] else "application/problem+json"
        assert {kind for answer in errors for kind in answer["content"]} == {form}


def test_swagger_ui_loads_nothing_from_elsewhere(client):
    page = client.get("/docs").text
    assert "//" not in page
    for file in ("swagger-ui-bundle.js", "swagger-ui.css"):
        assert f"./docs/static/{file}" in page
        assert client.get(f"/docs/static/{file}").status_code == 200
