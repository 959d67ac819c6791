"""The forms that a JSON body may take, and what an invalid one costs and is told."""

import json

import msgspec
import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from betahat import json_text
from betahat.fail_fast import MOST_FAULTS, fail_fast
from betahat.serving import matrix
from betahat.serving.predict import PredictRequest
from betahat.training.requests import TrainRequest
from betahat.workflows.evaluate import EvaluateRequest
from tests.api.lines import train_line
from tests.calls import answer, predict, refusal, train, try_train

MANY = 900
RIDGE = {"dataset": "wine", "target": "quality", "algorithm": "ridge"}
UNKNOWN = {f"field{number}": 0 for number in range(MANY)}
JSON_VALUES = st.recursive(
    st.none() | st.integers(0, 99) | st.sampled_from(["a", "},{", "],[", ",", '\\",', '"']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["k", "},{"]), inner),
)


@pytest.fixture(scope="module")
def line(client):
    return train_line(client, 2)


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (EvaluateRequest, {"actual": [[0]] * MANY, "scores": [[0.4, 0.6]] * MANY}),
        (EvaluateRequest, {"model": "m", "rows": [1] * MANY, "columns": [1] * MANY}),
        (EvaluateRequest, UNKNOWN),
        (PredictRequest, {"model": "m", "keep": [1] * MANY, **UNKNOWN}),
        (TrainRequest, RIDGE | {"features": [1] * MANY, "alpha": ["a"] * MANY, "interactions": [[1, 1]] * MANY}),
        (TrainRequest, RIDGE | {"holdout": UNKNOWN}),
    ],
)
def test_the_number_of_errors_does_not_grow_with_the_body(schema, body):
    with pytest.raises(ValidationError) as raised:
        fail_fast(schema)(body)
    assert raised.value.error_count() <= MOST_FAULTS + 5


def test_a_large_body_of_nested_lists_is_refused_in_two_sentences(client):
    body = {"actual": [[0]] * 200_000, "scores": [[0.4, 0.6]] * 200_000}
    assert answer(client.post("/evaluate", json=body), 422)["errors"] == [
        {"pointer": "/actual/0", "detail": "'actual.0' should be true or false, or a number, or text."},
        {"pointer": "/scores/0", "detail": "'scores.0' should be a number."},
    ]


def test_refused_bodies_are_not_kept_in_memory(server, client):
    body = json.dumps({"actual": ["x" * 1000] * 20_000, "scores": ["wrong"]})

    def memory_after(requests):
        for _ in range(requests):
            refusal(
                client.post("/evaluate", content=body, headers={"content-type": "application/json"}), "invalid_request"
            )
        return psutil.Process(server.process.pid).memory_info().rss

    before = memory_after(4)
    assert memory_after(12) - before < 6 * len(body)


def test_a_route_that_declares_no_limit_takes_only_a_small_body(client):
    refusal(client.put("/models/any/aliases/live", json={"version": [0] * 50_000}), "body_too_large", 413)


@pytest.mark.parametrize(
    ("folds", "detail"),
    [
        (1, "'cv.folds' should be greater than or equal to 2."),
        ("many", "'cv.folds' should be a whole number, or 'loo'."),
    ],
)
def test_a_union_has_one_complaint(client, folds, detail):
    assert refusal(try_train(client, "wine", "ols", "quality", cv={"folds": folds}), "invalid_request") == detail


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("linear", "ols"), ("LinearRegression", "ols"), ("logit", "logistic"), ("xgboost", "gradient_boosting")],
)
def test_an_algorithms_other_names_point_to_ours(client, typed, meant):
    assert refusal(try_train(client, "wine", typed, "quality"), "invalid_request").endswith(f"Did you mean '{meant}'?")


@given(st.lists(JSON_VALUES, max_size=12), st.sampled_from([None, 1]))
def test_an_array_in_pieces_is_the_same_array(items, indent):
    raw = msgspec.Raw(json.dumps(items, indent=indent).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "PIECE_BYTES", 4)
        assert [item for piece in json_text.array_pieces(raw, msgspec.json.decode) for item in piece] == items


def test_a_long_array_is_decoded_in_short_pieces():
    raw = msgspec.Raw(json.dumps([{"a": [1, 2], "b": "x, y"}] * 100_000).encode())
    assert max(json_text.array_pieces(raw, len)) < 1.01 * json_text.PIECE_BYTES < len(raw) / 4


@pytest.mark.parametrize("read", {matrix.read_matrix, matrix.with_msgspec})
def test_only_equally_long_arrays_of_numbers_are_a_matrix(read):
    fields, numbers = read(b'{"columns": ["a", "b"], "rows": [[1, 0.1], [-3e2, 4]]}')
    assert (fields, numbers.tolist()) == ({"columns": ["a", "b"]}, [[1, 0.1], [-300, 4]])
    for rows in (b"[[1], [2, 3]]", b"[[1, [2]]]", b"[[true]]", b"[[null]]", b'[["1"]]', b"[[]]", b"[]", b"[1]"):
        assert read(b'{"rows": %b}' % rows) is None


@pytest.mark.parametrize("last", [5, "5"], ids=["typed", "text"])
def test_a_large_request_keeps_its_rows_in_order(client, line, last):
    x = np.arange(300_000) % 11
    expected = [*(2 * x), 10]
    as_objects = predict(client, line, [{"x": value} for value in [*x.tolist(), last]])
    as_arrays = predict(client, line, [[value] for value in [*x.tolist(), last]], columns=["x"])
    np.testing.assert_allclose(as_objects["predictions"], expected, atol=1e-9)
    assert as_arrays == as_objects


def test_a_pandas_frame_may_come_in_its_split_form(client, line):
    frame = pd.DataFrame({"x": [1, 2], "y": [2, 4]}).to_dict("split")
    for rows in (frame, {"rows": frame}):
        request = {"model": line["id"], **rows}
        assert answer(client.post("/predict", json=request))["predictions"] == pytest.approx([2, 4])
        assert answer(client.post("/evaluate", json=request))["rows"] == 2


def test_options_in_the_query_go_with_a_json_body(client):
    model = train(client, {"x": [1, 2, 3, 4, 5, 6], "y": list("aababb")}, "logistic", cv=None)["id"]

    def post(body, **query):
        return client.post("/predict", params=query, json=body)

    request = {"model": model, "rows": [{"x": 3, "id": 7}]}
    assert answer(post(request, threshold=0.1, keep="id")) == answer(post(request | {"threshold": 0.1, "keep": ["id"]}))
    assert answer(post(request | {"threshold": 0.9}, threshold=0.1))["threshold"] == 0.1
    plain = answer(post(request))
    assert answer(post(request | {"model": "other"}, model=model)) == plain
    assert answer(post({"rows": request["rows"]}, model=model)) == plain
    assert answer(post(request["rows"], model=model)) == plain
    assert "Did you mean 'threshold'?" in refusal(post(request, treshold=0.1), "invalid_request")
    assert "`model` in the query" in refusal(client.post("/predict?threshold=0.1", content="x\n1\n"), "invalid_json")


def test_a_number_that_json_lacks_is_the_only_fault_that_mentions_null(client, line):
    body = '{"model": "m", "rows": [{"x": %s}]}'
    for number in ("NaN", "Infinity", "-Infinity"):
        assert "send null" in refusal(client.post("/predict", content=body % number), "invalid_json")
    assert "send null" not in refusal(client.post("/predict", content=body % "'a'"), "invalid_json")
