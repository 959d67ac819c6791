"""PostgreSQL stops or freezes under a running server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.lines import finished, freeze_training, ols, slope_of, slow_request, submit, train_line
from tests.calls import answer, refusal
from tests.server import eventually


@pytest.fixture
def database_url(postgres):
    return postgres.url


def predictions(client, ref):
    """The slope and the warnings' codes, from each kind of request: typed JSON, other JSON and a file."""
    responses = [
        client.post("/predict", json={"model": ref, "rows": [{"x": 1}]}),
        client.post("/predict", json={"model": ref, "rows": [{"x": "1"}]}),
        client.post("/predict", params={"model": ref}, content="x\n1\n"),
    ]
    return {
        (round(result["predictions"][0], 6), *(warning["code"] for warning in result["warnings"]))
        for result in map(answer, responses)
    }


def is_ready(client):
    return answer(client.get("/health/ready"))["status"] == "ok"


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_loaded_models_answer_by_every_reference_and_the_server_stays_ready(start_server, postgres, outage):
    client = start_server(samples=False).client
    live, newest, unloaded = (train_line(client, slope, name="churn") for slope in (1, 2, 3))
    client.put("/models/churn/aliases/live", json={"version": 1}).raise_for_status()
    assert (slope_of(client, live["id"]), slope_of(client, "churn:2")) == (1, 2)

    with getattr(postgres, outage)(), ThreadPoolExecutor(50) as pool:
        # More than the server has threads, so that they would stop everything if each waited for the database.
        listings = [pool.submit(client.get, "/models") for _ in range(50)]
        assert predictions(client, "churn") == predictions(client, "churn@live") == {(1, "last_known_version")}
        assert predictions(client, "churn:1") == predictions(client, live["id"]) == {(1,)}
        assert predictions(client, newest["id"]) == {(2,)}
        assert answer(client.get("/health/ready")) == {"status": "degraded", "faults": ["database_unavailable"]}
        assert client.get("/metrics").status_code == 200
        not_loaded = client.post("/predict", json={"model": unloaded["id"], "rows": [{"x": 1}]})
        for response in [not_loaded, *(listing.result() for listing in listings)]:
            refusal(response, "database_unavailable", 503)

    eventually(lambda: is_ready(client), "the server to find the database again")
    assert predictions(client, "churn") == {(1,)}
    client.put("/models/churn/aliases/live", json={"version": 3}).raise_for_status()
    assert predictions(client, "churn") == {(3,)}


def test_a_model_known_to_be_deleted_does_not_come_back_in_an_outage(start_server, postgres):
    client = start_server(samples=False).client
    model = train_line(client, 1, name="gone")
    assert slope_of(client, "gone") == 1
    client.delete("/models/gone").raise_for_status()
    refusal(client.post("/predict", json={"model": model["id"], "rows": [{"x": 1}]}), "model_not_found", 404)
    with postgres.stopped():
        for ref in (model["id"], "gone", "gone:1"):
            refusal(client.post("/predict", json={"model": ref, "rows": [{"x": 1}]}), "database_unavailable", 503)


def test_a_training_that_ends_in_an_outage_runs_again_afterwards(start_server, postgres):
    server = start_server(samples=False, job_lease_seconds=2)
    client = server.client
    request = slow_request(client)
    job_id = submit(client, request).json()["id"]
    training = freeze_training(server)

    with postgres.stopped():
        refusal(client.post("/train", json=ols(request["dataset"])), "database_unavailable", 503)
        eventually(lambda: server.events("jobs_held_up"), "the supervisor to notice")
        training.resume()
        eventually(lambda: not training.is_running(), "the training to end with nowhere to report")

    assert finished(client, job_id)["state"] == "succeeded"
    assert slope_of(client, train_line(client, 6)["id"]) == 6
    assert postgres.url.split(":")[2].split("@")[0] not in server.output()
