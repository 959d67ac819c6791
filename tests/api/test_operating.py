import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.api.lines import freeze_training, slope_of, slow_request, train_line
from tests.server import eventually, fresh_database, has_ended, run_betahat


def test_a_backup_of_a_running_server_serves_the_same_models(server, client, start_server, tmp_path):
    model = train_line(client, 7, name="backed-up")
    source = {"home": server.home, "database_url": server.settings["database_url"]}
    assert run_betahat("backup", tmp_path / "backup.tar", **source).returncode == 0
    with fresh_database() as url:
        target = {"home": tmp_path / "restored", "database_url": url}
        assert run_betahat("restore", tmp_path / "backup.tar", **target).returncode == 0
        restored = start_server(role="api", **target).client
        assert restored.get("/models/backed-up").json() == model
        assert slope_of(restored, "backed-up") == 7


def test_a_stop_lets_a_waiting_training_finish_and_leaves_no_process(start_server):
    server = start_server(samples=False)
    request = slow_request(server.client, trees=100)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(server.client.post, "/train", json=request)
        training, tree = freeze_training(server), server.descendants()
        os.killpg(server.process.pid, signal.SIGTERM)
        training.resume()
        assert waiting.result().status_code == 201
    assert server.process.wait(60) == 0
    eventually(lambda: all(map(has_ended, tree)), "every process to end")
    assert list(server.home.glob("work/*")) == []


def test_the_forked_supervisor_does_not_hold_the_port_and_is_replaced_if_it_dies(start_server):
    server = start_server(samples=False)
    train_line(server.client, 1)
    # It is the one child that has a child of its own, which stands ready for the next job.
    children = psutil.Process(server.process.pid).children()
    [supervisor] = eventually(lambda: [child for child in children if child.children()], "a spare process")
    assert psutil.CONN_LISTEN not in {connection.status for connection in supervisor.net_connections()}
    supervisor.kill()
    assert slope_of(server.client, train_line(server.client, 2)["id"]) == 2
    assert server.stop() == 0


def test_a_damaged_artifact_is_a_503_for_that_model_alone(server, client):
    damaged, sound = train_line(client, 1)["id"], train_line(client, 2)["id"]
    (server.home / "models" / f"{damaged}.joblib").write_bytes(b"damaged")
    answer = client.post("/predict", json={"model": damaged, "rows": [{"x": 1}]})
    assert (answer.status_code, answer.json()["code"]) == (503, "artifact_damaged")
    assert slope_of(client, sound) == 2
    assert client.delete(f"/models/{damaged}").status_code == 204


def test_readiness_follows_the_storage_and_liveness_does_not(start_server):
    server = start_server(role="api", samples=False)
    (server.home / "work").rmdir()
    assert server.client.get("/health/ready").json()["code"] == "storage_unavailable"
    assert server.client.get("/health/live").status_code == 200
    (server.home / "work").mkdir()
    assert server.client.get("/health/ready").status_code == 200


def test_a_port_in_use_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = run_betahat("serve", "--port", taken.getsockname()[1], home=tmp_path)
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "Try another --port" in run.stderr
