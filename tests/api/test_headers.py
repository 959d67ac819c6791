"""What ordinary clients put in their headers, and need in ours."""

import codecs
import gzip
import json
import socket

import pandas as pd
import pytest

from betahat.api.negotiation import ARROW, CSV, JSON, named, preferred
from tests.api.lines import line_csv, ols, train_line
from tests.calls import answer, refusal, train

GZIPPED = {"content-type": JSON, "content-encoding": "gzip"}


@pytest.fixture(scope="module")
def line(client):
    return train_line(client, 2)


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", JSON),
        ("*/*", JSON),
        ("text/html", JSON),
        ("text/*", CSV),
        ("*/*, text/csv", CSV),
        ("text/csv, application/json", CSV),
        ("text/csv;q=0", JSON),
        ("text/csv;q=0.1, */*", JSON),
        ("text/csv; charset=utf-8; Q=0.5, application/json;q=0.45", CSV),
        ("application/json;q=1, text/csv;q=1.0", JSON),
        ("application/json;q=0, application/*", ARROW),
        ("text/csv, */*; q=.2", CSV),
        ("text/csv;q=much", CSV),
    ],
)
def test_accept_is_ranked_by_quality_then_by_how_specific_it_is(accept, expected):
    assert preferred(accept, (JSON, CSV, ARROW)) == expected


def test_rows_follow_accept_over_several_lines(client):
    def answered_in(*lines):
        return client.get("/datasets/wine/rows", headers=[("accept", line) for line in lines]).headers["content-type"]

    assert answered_in("text/csv;q=0.1", JSON) == JSON
    assert answered_in("application/json;q=0.1", CSV, "text/html").startswith(CSV)


@pytest.mark.parametrize("lines", [["wait=5", "respond-async"], ["respond-async", "wait=5"]])
def test_every_prefer_line_counts(client, line, lines):
    response = client.post("/train", json=ols(line["dataset"]), headers=[("prefer", value) for value in lines])
    assert response.status_code == 202


@pytest.mark.parametrize("path", ["", "datasets", "datasets/wine/rows", "datasets/wine/summary", "models/absent"])
def test_no_cache_may_keep_an_answer(client, path):
    assert client.get(f"/{path}").headers.get_list("cache-control") == ["no-store"]


def test_json_may_be_gzipped_on_every_route_that_takes_rows_or_options(client, line):
    def post(path, request):
        return client.post(path, content=gzip.compress(json.dumps(request).encode()), headers=GZIPPED)

    assert answer(post("/train", ols(line["dataset"])), 201)["dataset"] == line["dataset"]
    assert answer(post("/evaluate", {"actual": [1, 2], "predictions": [1, 2]}))["rows"] == 2
    for rows in (1, 300_000):
        predicted = answer(post("/predict", {"model": line["id"], "rows": [{"x": 4}] * rows}))["predictions"]
        assert (len(predicted), predicted[-1]) == (rows, pytest.approx(8))


def test_a_limit_applies_to_the_inflated_body(client):
    assert "inflated" in refusal(
        client.post("/train", content=gzip.compress(b" " * (9 << 20)), headers=GZIPPED), "body_too_large", 413
    )


@pytest.mark.parametrize("path", ["/predict", "/evaluate"])
def test_a_body_that_cannot_be_inflated_is_explained(client, path):
    assert "cut off" in refusal(client.post(path, content=gzip.compress(b"{}")[:-4], headers=GZIPPED), "invalid_json")
    assert "'br'" in refusal(
        client.post(path, content=b"?", headers=GZIPPED | {"content-encoding": "br"}), "invalid_json"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_json_as_windows_saves_it_is_read(client, encoding):
    body = '{"actual": [1, 2], "predictions": [1, 2]}'.encode(encoding)
    assert answer(client.post("/evaluate", content=body, headers={"content-type": JSON}))["rows"] == 2


def test_a_files_declared_charset_is_used_unless_it_is_a_clients_default(client):
    model = train(client, {"город": [1, 2, 3, 4], "y": [2, 4, 6, 8]}, "ols", cv=None)
    query, table = {"model": model["id"]}, "город\n5\n"

    def post(content, charset):
        return client.post(
            "/predict", params=query, content=content, headers={"content-type": f"{CSV}; charset={charset}"}
        )

    responses = [
        post(table.encode("koi8-r"), "KOI8-R"),
        post(table.encode(), "ISO-8859-1"),
        post(table.encode(), "binary"),
        post(codecs.BOM_UTF8 + table.encode(), "koi8-r"),
        post(pd.DataFrame({"город": [5]}).to_parquet(), "koi8-r"),
        client.post("/predict", params=query, files={"file": ("a", table.encode("koi8-r"), f"{CSV}; charset=koi8-r")}),
    ]
    assert [answer(response)["predictions"] for response in responses] == [pytest.approx([10])] * len(responses)


def test_a_file_name_holds_nothing_but_a_name():
    assert named('a"\r\n/é.sql') == {"Content-Disposition": 'attachment; filename="a_____.sql"'}


def exchange(server, request):
    with socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60) as connection:
        connection.sendall(request)
        return b"".join(iter(lambda: connection.recv(65536), b""))


def test_requests_that_follow_an_upgrade_offer_are_answered_too(server):
    table = line_csv(2).encode()
    offer = b"POST /datasets HTTP/1.1\r\nupgrade: h2c\r\ncontent-length: %d\r\nconnection: upgrade" % len(table)
    answers = exchange(server, offer + b"\r\n\r\n" + table + offer + b", close\r\n\r\n" + table)
    assert answers.count(b"HTTP/1.1 201") == answers.count(b'"rows":12') == 2


@pytest.mark.parametrize("sent", [b"hello\r\n\r\n", b"CONNECT localhost:1 HTTP/1.1\r\n\r\n"])
def test_what_is_not_a_request_gets_a_problem_document(server, sent):
    head, _, body = exchange(server, sent).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400") and b"application/problem+json" in head
    assert json.loads(body)["code"] == "invalid_http"
