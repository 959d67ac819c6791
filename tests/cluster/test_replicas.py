from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.lines import (
    finished,
    freeze_training,
    ols,
    slope_of,
    slow_request,
    submit,
    train_line,
    upload_line,
)
from tests.server import run_betahat


@pytest.fixture
def database_url(postgres):
    return postgres.url


def together(start_server, *settings):
    with ThreadPoolExecutor(len(settings)) as pool:
        return list(pool.map(lambda own: start_server(**own), settings))


def test_replicas_start_together_and_serve_each_others_models_at_once(start_server):
    one, other, worker = together(start_server, {"role": "api"}, {"role": "api"}, {"role": "worker"})
    assert len(one.client.get("/datasets").json()["items"]) == 5
    for slope in (1, 2):
        train_line(one.client, slope, name="shared")
        assert slope_of(other.client, "shared") == slope
    other.client.put("/models/shared/aliases/live", json={"version": 1}).raise_for_status()
    assert (slope_of(one.client, "shared"), slope_of(other.client, "shared")) == (1, 1)
    assert one.descendants() == []
    assert worker.client.get("/models").status_code == worker.client.post("/predict").status_code == 404


def test_each_job_runs_once_among_several_replicas(start_server):
    replicas = together(start_server, {"samples": False}, {"samples": False})
    request = ols(upload_line(replicas[0].client, 1), name="crowded")
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda replica: replica.client.post("/train", json=request), replicas * 10))
    assert sorted(answer.raise_for_status().json()["version"] for answer in answers) == list(range(1, 21))
    assert [job["attempts"] for job in replicas[0].client.get("/jobs").json()["items"]] == [1] * 20


def test_another_replica_takes_over_the_job_of_one_that_is_killed(start_server):
    doomed = start_server(samples=False, job_lease_seconds=2)
    job_id = submit(doomed.client, slow_request(doomed.client, name="rescued")).json()["id"]
    freeze_training(doomed)
    survivor = start_server(samples=False)
    doomed.kill()
    job = finished(survivor.client, job_id)
    assert (job["state"], job["attempts"]) == ("succeeded", 2)
    assert [model["id"] for model in survivor.client.get("/models").json()["items"]] == [job["model"]]


def test_a_backup_moves_a_home_from_sqlite_to_postgresql(start_server, postgres, tmp_path):
    small = start_server(home=tmp_path / "small", database_url=None)
    model = train_line(small.client, 3, name="moved")
    assert run_betahat("backup", tmp_path / "backup.tar", home=small.home).returncode == 0
    assert (
        run_betahat("restore", tmp_path / "backup.tar", home=tmp_path / "home", database_url=postgres.url).returncode
        == 0
    )
    large = start_server().client
    assert (large.get("/models/moved").json(), slope_of(large, "moved")) == (model, 3)
    assert train_line(large, 1, name="moved")["version"] == 2
