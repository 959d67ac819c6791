import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.lines import ols, slope_of, train_line, upload_line
from tests.server import Server, eventually, fresh_database


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    with (
        fresh_database() as url,
        Server(tmp_path_factory.mktemp("home"), database_url=url, workers=2, samples=False, log_level="info") as server,
    ):
        yield server


@pytest.fixture(scope="module")
def each_worker(workers):
    """A connection to each of the two workers, told apart by the prefix of their request ids."""
    clients = {}

    def meet_both():
        client = httpx.Client(base_url=workers.url, trust_env=False, limits=httpx.Limits(keepalive_expiry=60))
        worker = client.get("/health/live").headers["x-request-id"].split("-")[0]
        if clients.setdefault(worker, client) is not client:
            client.close()
        return len(clients) == 2

    eventually(meet_both, "both workers to answer")
    yield list(clients.values())
    for client in clients.values():
        client.close()


@contextmanager
def predicting(clients, model):
    """Predict without pause on every client for the length of the block; yields the slopes seen."""
    seen, done = set(), threading.Event()

    def load(client):
        while not done.is_set():
            seen.add(slope_of(client, model))

    with ThreadPoolExecutor(len(clients)) as pool:
        loads = [pool.submit(load, client) for client in clients]
        try:
            yield seen
        finally:
            done.set()
        for finished in loads:
            finished.result()


def test_versions_are_promoted_rolled_back_and_deleted(client):
    first, second = (train_line(client, slope, name="release") for slope in (1, 2))
    assert (first["version"], second["version"], slope_of(client, "release")) == (1, 2, 2)
    moved = client.put("/models/release/aliases/live", json={"version": 1})
    assert moved.json() == {
        "name": "release",
        "alias": "live",
        "version": 1,
        "model": first["id"],
        "previous": None,
        "warnings": [],
    }
    assert [slope_of(client, ref) for ref in ("release", "release@live", "release:2")] == [1, 1, 2]
    assert client.get("/models/release").json() == first | {"aliases": ["live"]}
    listed = client.get("/models?name=release").json()["items"]
    assert [(model["version"], model["aliases"]) for model in listed] == [(2, []), (1, ["live"])]
    assert client.delete("/models/release:1").json()["code"] == "model_has_alias"
    assert client.put("/models/release/aliases/live", json={"version": 3}).status_code == 404
    assert client.delete("/models/release/aliases/live").status_code == 204
    ambiguous = client.delete("/models/release")
    assert (ambiguous.status_code, ambiguous.json()["code"]) == (409, "ambiguous_name")
    assert [client.delete("/models/release:2").status_code for _ in range(2)] == [204, 404]
    assert slope_of(client, "release") == 1
    assert train_line(client, 3, name="release")["version"] == 3


def test_twenty_trainings_at_once_get_twenty_versions(workers):
    request = ols(upload_line(workers.client, 1), name="crowded")
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: workers.client.post("/train", json=request), range(20)))
    assert sorted(answer.raise_for_status().json()["version"] for answer in answers) == list(range(1, 21))


def test_once_a_name_has_moved_no_worker_answers_with_the_old_model(workers, each_worker):
    def slopes():
        return {slope_of(client, "moving") for client in each_worker}

    admin = workers.client
    train_line(admin, 1, name="moving")
    with predicting(each_worker, "moving") as seen:
        for slope in (2, 3):
            train_line(admin, slope, name="moving")
            assert slopes() == {slope}
        for version in [1, 2] * 8:
            admin.put("/models/moving/aliases/live", json={"version": version}).raise_for_status()
            assert slopes() == {version}
        admin.delete("/models/moving/aliases/live").raise_for_status()
        assert slopes() == {3}
        admin.delete("/models/moving:3").raise_for_status()
        assert slopes() == {2}
    assert seen == {1, 2, 3}


def test_a_deleted_model_is_gone_from_every_worker(workers, each_worker):
    request = {"model": train_line(workers.client, 1)["id"], "rows": [{"x": 1}]}
    assert [client.post("/predict", json=request).status_code for client in each_worker] == [200, 200]
    workers.client.delete(f"/models/{request['model']}").raise_for_status()
    assert [client.post("/predict", json=request).status_code for client in each_worker] == [404, 404]


def test_metrics_add_up_over_workers(workers, each_worker):
    def scrape(client):
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
            for family in families
            for sample in family.samples
        }

    model_id = train_line(workers.client, 1, name='counted "é"')["id"]
    for client, rows in zip(each_worker, (3, 4), strict=True):
        client.post("/predict", json={"model": model_id, "rows": [{"x": 1}] * rows}).raise_for_status()
        client.get("/jobs/none")
    wanted = {
        ("betahat_predictions_total", model_id, 'counted "é"', "1"): 7,
        ("betahat_requests_total", "GET", "/jobs/{id}", "404"): 2,
        ("betahat_request_duration_seconds_count", "GET", "/jobs/{id}"): 2,
    }
    eventually(lambda: all(wanted.items() <= scrape(client).items() for client in each_worker), "the counts")
