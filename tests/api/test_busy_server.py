"""A server that is full of heavy work still answers small calls, and the work stops when it should."""

import json
import select
import socket
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from tests.calls import answer, predict, refusal, train, upload
from tests.server import Server, eventually

ROW = {"a": 0.5, "b": 0.5, "c": 0.5}


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    """A server with room for one heavy call, and a model that would take many minutes to explain a dataset."""
    settings = {"max_running_calls": 1, "max_queued_calls": 0, "shutdown_seconds": 0}
    with Server(tmp_path_factory.mktemp("home"), samples=False, **settings) as server:
        noise = pd.DataFrame(np.random.default_rng(0).random((5000, 4)).round(3), columns=[*ROW, "y"])
        dataset = upload(server.client, noise, name="noise")
        server.linear = train(server.client, dataset, "ols", name="linear")
        server.boosted = train(server.client, dataset, "gradient_boosting", trees=300, cv=None)
        upload(server.client, pd.concat([noise] * 200).to_parquet(), name="long")
        yield server


def is_busy(server):
    return server.client.get("/models/linear/export/json").status_code == 429


@contextmanager
def explaining(server):
    """A connection whose request is the server's one heavy call."""
    body = json.dumps({"model": server.boosted["id"], "dataset": "long", "explain": True}).encode()
    request = b"POST /predict HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    with socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60) as connection:

        def has_started():
            if select.select([connection], [], [], 0)[0]:
                # It was refused, because our own question held the one place just then.
                assert connection.recv(65536).endswith(b"}")
                connection.sendall(request)
            return is_busy(server)

        connection.sendall(request)
        eventually(has_started, "the call to start")
        yield connection


def test_heavy_calls_are_refused_and_small_ones_answered_until_the_caller_leaves(narrow):
    client = narrow.client
    with explaining(narrow):
        paths = [f"/datasets/noise/{end}" for end in ("summary", "correlations", "report", "charts/box.svg")]
        paths += [f"/models/linear/{end}" for end in ("predictions", "report", "export/sql", "charts/residuals.png")]
        heavy = [
            *map(client.get, paths),
            client.post("/evaluate", json={"model": "linear"}),
            client.post("/predict", json={"model": "linear", "dataset": "noise"}),
            client.post("/predict", json={"model": narrow.boosted["id"], "rows": [ROW] * 1000}),
            client.post("/predict?model=linear", content=pd.DataFrame([ROW] * 200_000).to_parquet()),
            client.post("/train", json={"features": ["name"] * 500_000}),
        ]
        for response in heavy:
            refusal(response, "server_busy", 429)
            assert response.headers["retry-after"]
        for model in (narrow.linear, narrow.boosted):
            as_file = answer(client.post("/predict", params={"model": model["id"]}, content="a,b,c\n.5,.5,.5\n"))
            assert predict(client, model, [ROW]) == predict(client, model, [ROW | {"a": "0.5"}]) == as_file
        assert client.get("/health/ready").status_code == 200
    eventually(lambda: not is_busy(narrow), "the work to stop")
    assert "caller_left" in [event["code"] for event in narrow.events("request")]


def test_a_stop_ends_heavy_work(narrow):
    with explaining(narrow) as connection:
        assert narrow.stop() == 0
        assert connection.recv(100).startswith(b"HTTP/1.1 503")
    narrow.start()
