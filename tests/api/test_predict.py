import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from tests.calls import (
    FEATURES,
    answer,
    by_term,
    houses,
    predict,
    refusal,
    train,
    try_predict,
    upload,
    warned,
)

ARROW = "application/vnd.apache.arrow.stream"
FRAME = houses()
ROW = {"area": 100.0, "age": 20.0, "noise": 0.0, "town": "Bern", "garden": True}


@pytest.fixture(scope="module")
def price(client):
    return train(client, FRAME, "ols", features=FEATURES)


@pytest.fixture(scope="module")
def sold(client, price):
    return train(client, price["dataset"], "logistic", "sold", features=FEATURES)


@pytest.fixture(scope="module")
def plane(client):
    a, b = np.random.default_rng(0).normal(size=(2, 20))
    return train(client, {"a": a, "b": b, "y": a + 10 * b}, "ols")


def post_file(client, model, content, accept="application/json", **query):
    return client.post("/predict", params={"model": model["id"], **query}, content=content, headers={"accept": accept})


def test_a_prediction_is_the_sum_of_the_coefficients(client, price):
    terms = by_term(price)
    expected = (
        terms["(intercept)"] + 100 * terms["area"] + 20 * terms["age"] + terms["town=Bern"] + terms["garden=true"]
    )
    assert predict(client, price, [ROW | {"extra": [1]}]) == {
        "name": None,
        "version": None,
        "model": price["id"],
        "predictions": [pytest.approx(expected)],
        "warnings": [],
    }


def test_few_rows_and_many_get_the_same_answer(client, sold):
    assert predict(client, sold, [ROW]) == predict(client, sold, [ROW], threshold=0.5)


def test_values_are_read_with_the_models_kinds(client, price):
    assert predict(client, price, [ROW | {"area": "100", "garden": "true"}]) == predict(client, price, [ROW])
    for wrong in ({"garden": "maybe"}, {"area": "big"}, {"area": [1]}, {"area": True}):
        detail = refusal(try_predict(client, price, [ROW, ROW | wrong]), "invalid_value")
        assert f"'{next(iter(wrong))}'" in detail
        assert "row 1" in detail


def test_codes_keep_their_zeros_and_numbers_as_levels_lose_theirs(client):
    dataset = upload(client, b"zip,floor,y\n007,1,1\n7,2,5\n007,2,3\n7,1,3\n")
    model = train(client, dataset, "ols", categorical=["floor"], cv=None)
    rows = [{"zip": "007", "floor": 1.0}, {"zip": 7, "floor": "2"}]
    assert predict(client, model, rows)["predictions"] == pytest.approx([1, 5])
    refusal(try_predict(client, model, [{"zip": "7", "floor": 3}]), "unknown_level")


def test_the_threshold_is_inclusive_and_probabilities_can_be_left_out(client, sold):
    probability = predict(client, sold, [ROW])["probabilities"][0][1]
    at, above = (
        predict(client, sold, [ROW], threshold=t, probabilities=False) for t in (probability, probability + 1e-9)
    )
    assert [at["predictions"], above["predictions"]] == [[sold["classes"][1]], [sold["classes"][0]]]
    assert "probabilities" not in at


def test_unknown_rows_are_refused_averaged_or_skipped(client, price):
    rows = [ROW, ROW | {"town": "Oslo"}, ROW | {"age": None}]
    refusal(try_predict(client, price, rows[::2]), "missing_values")
    skipped = predict(client, price, rows, on_unknown="skip", interval=0.9, keep=["town"])
    assert skipped["predictions"][1:] == skipped["lower"][1:] == [None, None]
    assert skipped["kept"] == {"town": ["Bern", "Oslo", "Bern"]}
    assert {warning["code"]: warning["rows"] for warning in skipped["warnings"]} == {
        "unknown_level": [1],
        "missing_values": [2],
    }
    at_mean = predict(client, price, [ROW | {"age": FRAME.age.mean()}])["predictions"]
    assert predict(client, price, rows[2:], on_unknown="average")["predictions"] == pytest.approx(at_mean)


def test_a_far_out_value_is_scored_with_a_warning(client, price):
    edge = FRAME.age.max() + np.ptp(FRAME.age)
    assert predict(client, price, [ROW | {"age": edge - 0.01}])["warnings"] == []
    assert warned(predict(client, price, [ROW | {"age": edge + 0.01}]), "out_of_range") == ["age"]


def test_a_csv_answer_has_the_kept_columns_first_and_runs_no_formula(client, sold):
    frame = FRAME[:3].assign(note=["=1+1", "plain", "007"], age=[1000, 1, 1])
    response = post_file(client, sold, frame.to_csv(index=False), "text/csv", keep="note")
    table = pd.read_csv(io.StringIO(response.text), dtype={"note": str})
    assert list(table) == ["note", "prediction", "probability_no", "probability_yes"]
    assert list(table.note) == ["'=1+1", "plain", "007"]
    assert_allclose(table.iloc[:, 2:], predict(client, sold, frame)["probabilities"])
    assert [response.headers[f"betahat-{name}"] for name in ("model", "warnings")] == [
        sold["id"],
        "out_of_range",
    ]


def test_large_answers_stream_whole_in_every_format(client, plane):
    a, b = np.random.default_rng(1).uniform(-1, 1, (2, 140_000)).astype(np.float32)
    table, sink, expected = pa.table({"b": b, "a": a}), io.BytesIO(), a + 10 * b.astype(float)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    as_json = post_file(client, plane, sink.getvalue())
    assert "content-length" not in as_json.headers
    assert_allclose(answer(as_json)["predictions"], expected, atol=1e-12)
    as_arrow = pa.ipc.open_stream(post_file(client, plane, sink.getvalue(), ARROW).content).read_all()
    assert as_arrow["prediction"].to_pylist() == as_json.json()["predictions"]
    assert predict(client, plane, np.c_[a, b].tolist(), columns=["a", "b"]) == as_json.json()


def test_single_precision_inputs_are_multiplied_in_double(client):
    model = train(client, FRAME, "ols", features=["area", "age"], degree=3)
    singles = FRAME[["area", "age"]].astype(np.float32)
    assert answer(post_file(client, model, singles.to_parquet())) == predict(client, model, singles.astype(float))


def test_a_multipart_file_is_read_too(client, plane):
    response = client.post("/predict", params={"model": plane["id"]}, files={"file": b"b;a\n0,5;1,5\n"})
    assert answer(response)["predictions"] == pytest.approx([6.5])


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"columns": ["a", "b"], "rows": [[1, [2]]]}, "invalid_value"),
        ({"columns": ["a", "b"], "rows": [[1, 2, 3], [4]]}, "invalid_rows"),
        ({"columns": ["a", "a", "b"], "rows": [[1, 2, 3]]}, "invalid_rows"),
        ({"columns": ["a"], "rows": [[1]]}, "missing_input"),
        ({"rows": [[1, 2]]}, "invalid_rows"),
        ({"rows": []}, "invalid_request"),
        ({"rows": [{"a": 1, "b": 2}], "treshold": 0.5}, "invalid_request"),
        ({"rows": [{"a": 1, "b": 2}], "threshold": 0.5}, "invalid_option"),
        ({"rows": [{"a": 1, "b": 2}], "dataset": "sonar"}, "invalid_request"),
        ({"rows": [{"a": 1, "b": 1e308}]}, "invalid_value"),
        ({"rows": [{"a": 1, "b": 2}], "keep": ["id"]}, "missing_input"),
        ({}, "invalid_request"),
    ],
)
def test_a_malformed_request_is_refused(client, plane, body, code):
    refusal(client.post("/predict", json={"model": plane["id"], **body}), code)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"a,b\n1,2\n", b"\xff", b'{"rows":' + b"[" * 100_000, b'{"model": "\\ud800"}']
)
def test_a_body_that_is_no_request_is_refused(client, body):
    assert answer(client.post("/predict", content=body), 422)["detail"]


def test_bodies_past_their_limits_are_refused(start_server):
    client = start_server(max_json_bytes=100, max_predict_bytes=100, samples=False).client
    body = json.dumps({"model": "any", "rows": [{"a": 1}] * 50}).encode()
    for content in (body, iter([body])):
        refusal(client.post("/predict", content=content), "body_too_large", 413)
    refusal(client.post("/predict?model=any", content=iter([body])), "body_too_large", 413)


def test_a_key_that_only_predicts_cannot_read_a_dataset_through_it(start_server):
    client = start_server(api_keys="key-for-everything", predict_keys="key-for-predicting").client
    client.headers["authorization"] = "Bearer key-for-everything"
    model = train(client, "wine", "ols", "quality", features=["pH"])
    client.headers["authorization"] = "Bearer key-for-predicting"
    assert len(predict(client, model, [{"pH": 3.2}])["predictions"]) == 1
    refusal(client.post("/predict", json={"model": model["id"], "dataset": "wine"}), "key_out_of_scope", 403)
