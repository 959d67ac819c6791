"""An upload of several batches is read while it arrives, without a place in the heavy pool."""

import socket
from contextlib import contextmanager

import pytest

from tests.calls import answer, refusal
from tests.server import Server, eventually

ROWS = 400_000
TABLE = b"x,y\n" + b"1.25000000000000000000000000,3.50000000000000000000000000000\n" * ROWS


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    settings = {"max_running_calls": 1, "max_queued_calls": 0, "threads": 1}
    with Server(tmp_path_factory.mktemp("home"), samples=False, **settings) as server:
        yield server


@contextmanager
def stalled_upload(server, name):
    """A connection that has sent all but the last byte, and whose first rows the server has staged."""
    with socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60) as connection:
        connection.sendall(b"POST /datasets?name=%b HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % (name, len(TABLE)))
        connection.sendall(TABLE[:-1])
        eventually(lambda: list(server.home.glob("work/*/table.arrow")), "the first rows to be staged")
        yield connection


def test_a_stalled_sender_holds_up_nobody_and_may_go_on(narrow):
    with stalled_upload(narrow, b"slow") as connection:
        assert answer(narrow.client.post("/datasets", content=TABLE), 201)["rows"] == ROWS
        connection.sendall(TABLE[-1:])
        assert connection.recv(100).startswith(b"HTTP/1.1 201")
    assert [column["mean"] for column in answer(narrow.client.get("/datasets/slow"))["columns"]] == [1.25, 3.5]


def test_a_sender_who_leaves_stores_nothing(narrow):
    with stalled_upload(narrow, b"gone"):
        pass
    eventually(lambda: not list(narrow.home.glob("work/*/*.arrow")), "the staged rows to go")
    assert narrow.client.get("/datasets/gone").status_code == 404


def test_a_form_is_read_in_its_charset_and_must_be_complete(narrow):
    file = ("table.csv", "я".encode("koi8-r") + TABLE, "text/csv; charset=koi8-r")
    request = narrow.client.build_request("POST", "/datasets", files={"file": file})
    body, headers = request.read(), {"content-type": request.headers["content-type"]}
    assert answer(narrow.client.post("/datasets", content=body, headers=headers), 201)["columns"][0]["name"] == "яx"
    refusal(narrow.client.post("/datasets", content=body[:-50], headers=headers), "bad_form")
