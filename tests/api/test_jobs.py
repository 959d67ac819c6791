from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.api.lines import finished, freeze_training, ols, slope_of, slow_request, submit, upload_line
from tests.calls import train, upload
from tests.server import eventually, has_ended


def test_an_async_training_answers_with_a_job_that_ends_in_a_model(client):
    answer = submit(client, ols(upload_line(client, 3)))
    job_id = answer.json()["id"]
    assert (answer.status_code, answer.headers["location"]) == (202, f"/jobs/{job_id}")
    job = finished(client, job_id)
    assert (job["state"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert slope_of(client, job["model"]) == 3
    assert client.get("/jobs?state=succeeded&limit=1").json()["items"] == [job]
    assert client.post(f"/jobs/{job_id}/cancel").json()["code"] == "job_finished"


def test_a_bad_request_is_refused_before_it_is_queued(client):
    newest = client.get("/jobs?limit=1").json()
    assert submit(client, ols("wine", target="no such column")).status_code == 422
    assert client.get("/jobs?limit=1").json() == newest


def test_a_failed_job_holds_what_a_waiting_caller_is_told(client):
    separable = client.post("/datasets", content="x,y\n1,0\n2,0\n3,0\n4,1\n5,1\n6,1\n").json()["id"]
    request = ols(separable, algorithm="logistic", penalty="none", name="never-trained")
    waited = client.post("/train", json=request)
    job = finished(client, submit(client, request).json()["id"])
    assert (waited.status_code, job["state"], job["error"]) == (422, "failed", waited.json())
    assert client.get("/models/never-trained").status_code == 404


def test_a_retried_training_makes_one_model(client):
    request = ols(upload_line(client, 2), name="retried")

    def train(request):
        return client.post("/train", json=request, headers={"idempotency-key": "training-1"}).json()

    with ThreadPoolExecutor(4) as pool:
        assert {model["version"] for model in pool.map(train, [request] * 4)} == {1}
    client.delete(f"/datasets/{request['dataset']}")
    assert train(request)["version"] == 1
    assert train(request | {"seed": 1})["code"] == "idempotency_key_reused"


def test_cancelling_ends_the_process_and_tells_the_waiting_caller(server, client):
    request = slow_request(client, name="cancelled")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.post, "/train", json=request)
        process = freeze_training(server)
        (job,) = client.get("/jobs?state=running").json()["items"]
        assert client.post(f"/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
        assert (waiting.result().status_code, waiting.result().json()["code"]) == (409, "job_cancelled")
    eventually(lambda: has_ended(process), "the training to end")
    assert client.get("/models/cancelled").status_code == 404


def test_jobs_wait_in_a_bounded_queue_through_a_disconnect_and_a_restart(start_server):
    server = start_server(role="api", max_queued_jobs=1, shutdown_seconds=0, samples=False)
    request = ols(upload_line(server.client, 5), name="patient")
    with pytest.raises(httpx.ReadTimeout):
        server.client.post("/train", json=request, timeout=0.2)
    (job,) = eventually(lambda: server.client.get("/jobs").json()["items"])
    refused = submit(server.client, request)
    assert (refused.status_code, refused.json()["code"], "retry-after" in refused.headers) == (
        429,
        "queue_full",
        True,
    )
    assert 'betahat_jobs{state="queued"} 1.0' in server.client.get("/metrics").text
    assert server.stop() == 0
    server.settings["role"] = "all"
    server.start()
    assert finished(server.client, job["id"])["state"] == "succeeded"
    assert slope_of(server.client, "patient") == 5


def test_the_process_that_stands_ready_keeps_no_dataset_mapped(server, client):
    dataset = upload(client, {"x": [1, 2, 4, 3, 6, 5], "y": [1, 3, 4, 4, 7, 5]})
    train(client, dataset, "ols", cv=None)

    def mapped():
        return [area.path for process in server.descendants() for area in process.memory_maps()]

    eventually(lambda: not any(dataset in path for path in mapped()), "the dataset to be let go")
