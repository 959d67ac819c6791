"""Behind a proxy, and under an orchestrator."""

import httpx
import pytest
from pydantic import ValidationError

from betahat.api.middleware.headers import Prefix
from betahat.settings import Settings
from tests.api.lines import line_csv, ols, slope_of, submit, train_line
from tests.calls import refusal
from tests.proxy import nginx
from tests.server import Server, eventually

KEY = "a-proxied-key"


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("home"), root_path="/ml/", samples=False, api_keys=KEY) as server:
        yield server


@pytest.fixture(params=["/", ""], ids=["prefix removed", "prefix passed on"])
def proxied(request, prefixed):
    with (
        nginx(prefixed.url + request.param) as url,
        httpx.Client(base_url=f"{url}/ml", headers={"authorization": f"Bearer {KEY}"}, trust_env=False) as client,
    ):
        yield client


def test_every_address_that_the_server_gives_keeps_the_prefix(proxied):
    uploaded = proxied.post("/datasets", content=line_csv(3))
    trained = proxied.post("/train", json=ols(uploaded.json()["id"]), timeout=60)
    for created in (uploaded, trained, submit(proxied, ols(uploaded.json()["id"]))):
        assert proxied.get(created.url.join(created.headers["location"])).json()["id"] == created.json()["id"]
    assert slope_of(proxied, trained.json()["id"]) == 3
    assert proxied.get("/openapi.json").json()["servers"] == [{"url": "/ml"}]
    assert "/ml/predict" in proxied.get(f"/models/{trained.json()['id']}/report", timeout=60).text


def test_a_redirect_keeps_the_prefix_and_names_no_scheme(proxied):
    assert proxied.get("/datasets/?limit=1").headers["location"] == "/ml/datasets?limit=1"


def test_the_guard_and_the_cookie_follow_the_prefix(proxied):
    del proxied.headers["authorization"]
    assert [proxied.get(path).status_code for path in ("/health/ready", "/docs", "/models")] == [200, 200, 401]
    assert "Path=/ml;" in proxied.post("/sign-in", data={"key": KEY}).headers["set-cookie"]
    assert proxied.get("/models").status_code == 200


def test_a_prefix_is_removed_only_where_it_cannot_be_a_route():
    assert not Prefix("/models", ["/", "/models/{ref}"]).may_be_sent
    assert Prefix("/mod", ["/models"]).remove("/models") == "/models"


def test_a_prefix_must_be_a_path():
    with pytest.raises(ValidationError, match="such as /ml"):
        Settings(root_path="https://site.example/ml")


def test_the_port_variable_that_kubernetes_sets_is_ignored(monkeypatch):
    monkeypatch.setenv("BETAHAT_PORT", "tcp://127.0.0.1:80")
    assert Settings().port == 8000
    monkeypatch.setenv("BETAHAT_PORT", "9000")
    assert Settings().port == 9000


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stopping_server_is_not_ready_but_still_answers(start_server, workers):
    server = start_server(samples=False, drain_seconds=600, workers=workers)
    model = train_line(server.client, 4)["id"]
    server.process.terminate()
    eventually(lambda: len(server.events("stopping")) == workers, "the stop to be logged")
    assert server.events("stopping")[0]["signal"] == "SIGTERM"
    refusal(server.client.get("/health/ready"), "shutting_down", 503)
    assert server.client.get("/health/live").status_code == 200
    assert slope_of(server.client, model) == 4
