"""A server without an OpenMP runtime, and one that starts its processes as it does on macOS."""

import os
import sys

import psutil
import pytest

from tests.calls import FEATURES, answer, houses, refusal, train, try_train, upload
from tests.server import eventually, has_ended

HOUSES = houses(60)


def put_first(monkeypatch, variable, folder):
    monkeypatch.setenv(variable, str(folder), prepend=os.pathsep)


@pytest.mark.skipif(sys.platform != "linux", reason="it hides the OpenMP runtime from Linux's loader")
def test_without_openmp_boosting_says_so_and_the_rest_works(start_server, tmp_path, monkeypatch):
    earlier = start_server(samples=False)
    upload(earlier.client, HOUSES, name="houses")
    train(earlier.client, "houses", "gradient_boosting", features=FEATURES, trees=3, name="trees")
    bundle = earlier.client.get("/models/trees/export/bundle").content
    earlier.stop()

    # The loader finds this before the system's library, and cannot load it.
    (tmp_path / "libgomp.so.1").touch()
    put_first(monkeypatch, "LD_LIBRARY_PATH", tmp_path)
    client = start_server(samples=False).client
    for response in [
        try_train(client, "houses", "gradient_boosting", features=FEATURES),
        try_train(client, "houses", "auto", features=FEATURES, among=["gradient_boosting"]),
        client.post("/predict", json={"model": "trees", "dataset": "houses"}),
        client.post("/evaluate", json={"model": "trees", "dataset": "houses"}),
        client.post("/models", params={"name": "imported"}, content=bundle),
    ]:
        assert "libgomp1" in refusal(response, "boosting_unavailable", 503)
    assert answer(client.get("/models/trees"))["algorithm"] == "gradient_boosting"

    best = train(client, "houses", "auto", features=FEATURES, among=["ols", "gradient_boosting"], name="best")
    assert [entry["algorithm"] for entry in best["leaderboard"]] == ["ols"]
    (skipped,) = (warning["message"] for warning in best["warnings"] if warning["code"] == "skipped")
    assert "`gradient_boosting`" in skipped
    assert "OpenMP" in skipped
    assert len(answer(client.post("/predict", json={"model": "best", "dataset": "houses"}))["predictions"]) == 60
    for path in ("export/sklearn", "export/onnx", "charts/predicted.svg"):
        assert client.get(f"/models/best/{path}").status_code == 200, path


def test_a_server_that_never_forks_trains_and_cancels(start_server, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, betahat.processes\nbetahat.processes.START_METHOD = 'spawn'\ndel os.fork\n"
    )
    put_first(monkeypatch, "PYTHONPATH", tmp_path)
    # The default home on macOS has a space in its path.
    server = start_server(home=tmp_path / "Application Support", samples=False)
    line = upload(server.client, {"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]})
    model = train(server.client, line, "ols", cv=None)
    assert [row["estimate"] for row in model["coefficients"]] == pytest.approx([1, 2])

    request = {"dataset": upload(server.client, HOUSES), "target": "y", "algorithm": "lasso", "bootstrap": 1000}
    job = answer(server.client.post("/train", json=request, headers={"Prefer": "respond-async"}), 202)
    eventually(lambda: answer(server.client.get(f"/jobs/{job['id']}"))["stage"], "the training to start")
    [supervisor] = [child for child in psutil.Process(server.process.pid).children() if child.children()]
    [training] = supervisor.children()
    assert answer(server.client.post(f"/jobs/{job['id']}/cancel"))["state"] == "cancelled"
    eventually(lambda: has_ended(training), "the cancelled training's process to end")
    assert server.stop() == 0
