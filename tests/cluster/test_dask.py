import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from tests.calls import FEATURES, answer, by_term, houses, refusal, train, try_train, upload
from tests.cluster.dask_cluster import running_dask, tasks_run, tasks_waiting
from tests.in_process import column
from tests.server import Server, eventually

FRAME = houses(24_000, gaps=True)
BLOCK_ROWS = 2000
FITS = {
    "lasso": {},
    "stepwise": {"select": {"by": "cv", "metric": "mae"}},
    "logistic": {"target": "sold", "holdout": {"fraction": 0.2}},
    "ols": {"degree": 5, "features": ["area"], "cv": {"folds": "loo"}, "bootstrap": 2},
    "glm": {
        "target": None,
        "features": None,
        "formula": "I(y > 10) ~ ns(age, 3) * town + I(town == 'Aix'):noise",
        "where": "noise > -2",
        "family": "poisson",
        "exposure": "area",
        "errors": "hc3",
    },
}
LONG = {"target": "sold", "features": FEATURES, "penalty": "l1", "C": list(np.geomspace(1e-3, 1, 8))}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_dask(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture(scope="module")
def remote(cluster, tmp_path_factory):
    settings = {"dask_scheduler": cluster.address, "dask_min_rows": 10_000, "block_rows": BLOCK_ROWS}
    with Server(tmp_path_factory.mktemp("remote"), **settings) as server:
        server.dataset = upload(server.client, FRAME)
        yield server


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A server that differs from `remote` only in having no cluster."""
    with Server(tmp_path_factory.mktemp("local"), block_rows=BLOCK_ROWS, samples=False) as server:
        yield server.client


def assert_same(found, expected):
    assert by_term(found) == pytest.approx(by_term(expected), rel=1e-9, abs=1e-12)
    metric = "log_loss" if found["classes"] else "mse"
    assert found["metrics"]["cv"][metric] == pytest.approx(expected["metrics"]["cv"][metric], rel=1e-9)


@pytest.mark.parametrize("algorithm", FITS)
def test_a_fit_on_the_cluster_equals_the_local_one(client, cluster, remote, algorithm):
    options, before = {"features": FEATURES} | FITS[algorithm], tasks_run(cluster)
    assert_same(train(remote.client, remote.dataset, algorithm, **options), train(client, FRAME, algorithm, **options))
    assert tasks_run(cluster) > before


def test_an_absorbed_category_on_the_cluster_equals_the_local_one(client, remote):
    frame = FRAME.assign(street=np.random.default_rng(0).integers(0, 3000, len(FRAME)))
    options = {"features": ["area", "noise", "street"], "categorical": ["street"]}
    for errors in ("hc3", {"cluster": "street"}):
        found, expected = (train(to, frame, "ols", errors=errors, **options) for to in (remote.client, client))
        assert_same(found, expected)
        assert_allclose(column(found, "std_error"), column(expected, "std_error"), rtol=1e-7)


def test_a_small_dataset_stays_local(cluster, remote):
    before = tasks_run(cluster)
    train(remote.client, "wine", "lasso", "quality")
    assert tasks_run(cluster) == before


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("logistic", LONG), ("lasso", {"bootstrap": 8}), ("stepwise", {"bootstrap": 8})],
)
def test_a_worker_killed_in_mid_fit_changes_nothing(client, cluster, remote, algorithm, options):
    options = {"features": FEATURES} | options
    cluster.client.wait_for_workers(2, timeout=60)
    victim, before = min(cluster.client.run(os.getpid).values()), tasks_run(cluster)
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(train, remote.client, remote.dataset, algorithm, **options)
        eventually(lambda: tasks_run(cluster) > before + 20, "the fit to be under way")
        os.kill(victim, signal.SIGKILL)
        assert not fitting.done()
        assert_same(fitting.result(), train(client, FRAME, algorithm, **options))


def test_a_job_on_the_cluster_shows_progress_and_can_be_cancelled(cluster, remote):
    request = {
        "dataset": remote.dataset,
        "algorithm": "ols",
        "target": "y",
        "features": FEATURES,
        "bootstrap": 5000,
    }
    job = answer(remote.client.post("/train", json=request, headers={"prefer": "respond-async"}), 202)
    path = f"/jobs/{job['id']}"
    eventually(lambda: answer(remote.client.get(path))["stage"] == "bootstrap", "progress")
    assert remote.client.post(f"{path}/cancel").json()["state"] == "cancelled"
    eventually(lambda: tasks_waiting(cluster) == 0, "the cluster to drop the job's tasks")


def test_an_unreachable_scheduler_fails_the_job_clearly(start_server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = start_server(dask_scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}", dask_min_rows=0)
        detail = refusal(try_train(server.client, "wine", "ols", "quality"), "cluster_unavailable", 503)
    assert "BETAHAT_DASK_SCHEDULER" in detail


def test_a_dataset_four_times_the_workers_memory(start_server, tmp_path):
    limit, columns, block = 320_000_000, 100, 65_536
    blocks = -(-4 * 2 * limit // (8 * columns * block))
    random = np.random.default_rng(0)
    base, truth = random.normal(size=(columns, block)), random.normal(size=columns)
    gram, moment = np.zeros((columns + 1, columns + 1)), np.zeros(columns + 1)

    def stream():
        nonlocal gram, moment
        for index in range(blocks):
            x = np.roll(base, index, axis=0)
            y, terms = truth @ x + random.normal(size=block), np.vstack([np.ones(block), x])
            gram, moment = gram + terms @ terms.T, moment + terms @ y
            batch = pa.record_batch([*x, y], names=[*(f"x{n}" for n in range(columns)), "y"])
            yield (b"" if index else batch.schema.serialize().to_pybytes()) + batch.serialize().to_pybytes()

    with running_dask(tmp_path, memory_limit=str(limit)) as cluster:
        server = start_server(dask_scheduler=cluster.address, samples=False)
        dataset = answer(server.client.post("/datasets", content=stream()), 201)["id"]
        workers = cluster.client.run(os.getpid)
        model = train(server.client, dataset, "ols")
        assert tasks_run(cluster) > blocks
        assert cluster.client.run(os.getpid) == workers
    server.client.delete(f"/datasets/{dataset}")
    assert_allclose(list(by_term(model).values()), np.linalg.solve(gram, moment), rtol=1e-9, atol=1e-12)


def test_losing_every_worker_fails_the_job_clearly(start_server, tmp_path):
    with running_dask(tmp_path) as cluster, ThreadPoolExecutor(1) as pool:
        server = start_server(dask_scheduler=cluster.address, dask_min_rows=0)
        fitting = pool.submit(try_train, server.client, "wine", "ols", "quality", bootstrap=5000)
        eventually(lambda: tasks_run(cluster) > 20, "the fit to be under way")
        for worker in cluster.workers:
            worker.terminate()
        assert "lost all its workers" in refusal(fitting.result(), "cluster_unavailable", 503)
