import csv
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.lines import ols, train_line, upload_line
from tests.calls import refusal
from tests.server import eventually

CSV = b"x,y\n1,a\n2,b\n3,a\n"


def form(*parts, end=b"--edge--\r\n"):
    body = b"".join(b'--edge\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n' % part for part in parts)
    return {"content": body + end, "headers": {"content-type": "multipart/form-data; boundary=edge"}}


def test_the_samples_are_there_from_the_start(client):
    rows = {"sonar": 208, "abalone": 4177, "wine": 1599, "penguins": 344, "flights": 399}
    assert {name: client.get(f"/datasets/{name}").json()["rows"] for name in rows} == rows


@pytest.mark.parametrize(
    "body",
    [
        {"files": {"file": ("../../any name.csv", CSV)}},
        {"content": CSV},
        {"content": CSV, "headers": {"content-type": "text/csv"}},
        {"content": CSV, "headers": {"content-type": "application/x-www-form-urlencoded"}},
    ],
)
def test_a_table_uploads_as_a_form_or_a_raw_body_of_any_type(client, body):
    answer = client.post("/datasets", **body)
    dataset = answer.json()
    assert (answer.status_code, dataset["rows"], dataset["name"], dataset["warnings"]) == (201, 3, None, [])
    assert [(column["name"], column["kind"]) for column in dataset["columns"]] == [
        ("x", "numeric"),
        ("y", "categorical"),
    ]
    assert client.get(answer.headers["location"]).json() == dataset


def test_a_large_form_arrives_whole_however_it_is_cut(client):
    random_ = random.Random(1)
    request = form((b"file", b"n,m\r\n" + b"".join(b"%d,1\r\n" % n for n in range(1_000_001))))

    def pieces(body):
        position = 0
        while position < len(body):
            yield body[position : (position := position + random_.choice([1, 7, 300_000]))]

    dataset = client.post("/datasets", content=pieces(request["content"]), headers=request["headers"]).json()
    assert (dataset["rows"], dataset["columns"][0]["mean"]) == (1_000_001, pytest.approx(500_000, rel=1e-12))


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (form((b"data", CSV)), "a part named 'data'"),
        (form((b"file", CSV), (b"name", b"mine")), "options in the query"),
        (form((b"file", CSV), (b"file", CSV)), "more than one file"),
        (form((b"file", CSV), end=b""), "ends before"),
        (form(), "no part named 'file'"),
        ({"content": CSV, "headers": {"content-type": "multipart/form-data"}}, "no part named 'file'"),
        ({"content": b""}, "empty"),
    ],
)
def test_a_bad_upload_is_explained_and_stores_nothing(client, request_, words):
    answer = client.post("/datasets?name=never-stored", **request_)
    assert answer.status_code == 422
    assert words in answer.json()["detail"].lower()
    assert client.get("/datasets?name=never-stored").json() == {"items": [], "next": None}


def test_an_upload_that_is_cut_off_leaves_nothing(server, client):
    def uploads():
        return list(server.home.glob("work/*/upload"))

    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(b"POST /datasets?name=cut HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n" + CSV)
        eventually(uploads, "the upload to begin")
    eventually(lambda: not uploads(), "the partial file to go")
    assert client.get("/datasets/cut").status_code == 404


@pytest.mark.parametrize("name", ["a/b", "a:1", "a@b", "..", "", "x" * 101, "a\0", "ds_0123456789abcdef"])
def test_a_name_that_could_be_taken_for_something_else_is_refused(client, name):
    answer = client.post("/datasets", params={"name": name}, content=CSV)
    assert (answer.status_code, answer.json()["errors"][0]["pointer"]) == (422, "/name")


def test_datasets_are_listed_in_pages_and_deleted_one_at_a_time(client):
    name = "Größe 100% <b>"
    ids = [client.post("/datasets", params={"name": name}, content=CSV).json()["id"] for _ in range(3)]
    first = client.get("/datasets", params={"name": name, "limit": 2}).json()
    second = client.get("/datasets", params={"name": name, "limit": 2, "cursor": first["next"]}).json()
    assert ([item["id"] for item in first["items"] + second["items"]], second["next"]) == (ids[::-1], None)
    path = "/datasets/" + name.replace("%", "%25")
    assert ids[2] in refusal(client.delete(path), "ambiguous_name", 409)
    assert client.delete(f"/datasets/{ids[2]}").status_code == 204
    assert client.get(path).json()["id"] == ids[1]
    assert client.delete(f"/datasets/{ids[1]}").status_code == 204
    assert [client.delete(path).status_code for _ in range(2)] == [204, 404]


def test_a_declared_charset_is_used_unless_an_encoding_is_given(client):
    content = "x,word\n1,мир\n2,дом\n".encode("koi8-r")
    declared = "text/csv; charset=koi8-r"

    def first_word(**request):
        return client.get(client.post("/datasets", **request).headers["location"] + "/rows").json()[0]["word"]

    assert first_word(content=content, headers={"content-type": declared}) == "мир"
    assert first_word(files={"file": ("words.csv", content, declared)}) == "мир"
    overridden = first_word(content=content, headers={"content-type": declared}, params={"encoding": "cp1251"})
    assert overridden == "мир".encode("koi8-r").decode("cp1251")


def test_a_retried_upload_is_stored_once(client):
    def upload(content):
        return client.post("/datasets?name=retried", content=content, headers={"idempotency-key": "upload-1"})

    assert upload(CSV).json() == upload(CSV).json()
    assert upload(CSV + b"4,b\n").json()["code"] == "idempotency_key_reused"
    assert len(client.get("/datasets?name=retried").json()["items"]) == 1


def test_rows_come_as_records_or_csv_from_any_offset(client):
    table = "n,tag\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(25_000))
    path = client.post("/datasets", content=table).headers["location"] + "/rows"
    assert len(client.get(path).json()) == 100
    assert client.get(f"{path}?offset=3&limit=99999").json() == [{"n": n, "tag": "ab"[n % 2]} for n in range(3, 25_000)]
    assert client.get(f"{path}?offset=25000").json() == []
    answer = client.get(f"{path}?offset=1&limit=2", headers={"accept": "text/csv"})
    assert list(csv.reader(answer.text.splitlines())) == [["n", "tag"], ["1", "b"], ["2", "a"]]


def test_a_dataset_is_summarised_and_correlated(client):
    path = client.post("/datasets", content="a,b,c\n1,8,0\n2,6,1\n3,4,1\n4,2,0\n5,0,7\n").headers["location"]
    first = client.get(f"{path}/summary").json()["columns"][0]
    assert (first["q1"], first["median"], first["q3"]) == (2, 3, 4)
    found = client.get(f"{path}/correlations?columns=a&columns=b").json()
    assert (found["columns"], found["matrix"][0]) == (["a", "b"], pytest.approx([1, -1]))


def test_a_dataset_deleted_while_in_use_is_either_used_or_not_found(client):
    model = train_line(client, 2)["id"]
    uses = [
        lambda dataset: client.post("/predict", json={"model": model, "dataset": dataset}),
        lambda dataset: client.post("/evaluate", json={"model": model, "dataset": dataset}),
        lambda dataset: client.post("/train", json=ols(dataset)),
        lambda dataset: client.get(f"/datasets/{dataset}/rows"),
        lambda dataset: client.get(f"/datasets/{dataset}/summary"),
        lambda dataset: client.get(f"/datasets/{dataset}/correlations"),
        lambda dataset: client.get(f"/datasets/{dataset}/charts/histogram.svg?columns=x"),
    ]

    def use_until_refused(use, dataset):
        while (response := use(dataset)).is_success:
            pass
        return response.json()["code"]

    chance = random.Random(0)
    with ThreadPoolExecutor(len(uses)) as pool:
        for _ in range(10):
            dataset = upload_line(client, 2)
            codes = pool.map(use_until_refused, uses, [dataset] * len(uses))
            time.sleep(chance.uniform(0, 0.05))
            client.delete(f"/datasets/{dataset}").raise_for_status()
            # A training that was still queued is told that its dataset was deleted.
            assert set(codes) <= {"dataset_not_found", "dataset_deleted"}


def test_a_damaged_dataset_is_named_and_can_be_deleted(server, client):
    dataset = client.post("/datasets", content=CSV).json()["id"]
    (server.home / "datasets" / f"{dataset}.arrow").write_bytes(b"damaged")
    assert client.get(f"/datasets/{dataset}/rows").json()["code"] == "dataset_damaged"
    assert client.delete(f"/datasets/{dataset}").status_code == 204
