import stat

import pytest

from betahat.server import with_a_key_if_needed
from tests.server import Server, fresh_database, run_betahat

CSV = b"x,y\n1,2\n3,5\n"
ADMIN, SECOND, PREDICT = "admin-key-1", "admin-key-2", "predict-key-1"
APP = "https://app.example"


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    keys = {"api_keys": f"{ADMIN}, {SECOND}", "predict_keys": PREDICT}
    limits = {"max_upload_bytes": 100}
    home = tmp_path_factory.mktemp("home")
    with (
        fresh_database() as url,
        Server(home, database_url=url, samples=False, cors_origins=APP, log_level="info", **keys, **limits) as server,
    ):
        yield server


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000", "app.localhost"])
def test_without_keys_loopback_names_are_served(client, host):
    assert client.get("/datasets", headers={"host": host}).status_code == 200


@pytest.mark.parametrize("host", ["site.example", "localhost.site.example", "127.0.0.1.site.example", "notlocalhost"])
def test_without_keys_any_other_name_is_refused(client, host):
    answer = client.get("/datasets", headers={"host": host})
    assert (answer.status_code, answer.json()["code"]) == (403, "host_not_allowed")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"sec-fetch-site": "cross-site", "origin": "https://site.example"}, 403),
        ({"sec-fetch-site": "same-site", "origin": "http://localhost:3000"}, 403),
        ({"origin": "https://site.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-origin"}, 201),
        ({"origin": "http://localhost:8000", "host": "localhost:8000"}, 201),
    ],
)
def test_only_our_own_pages_may_change_anything(client, headers, status):
    assert client.post("/datasets", content=CSV, headers=headers).status_code == status
    reading = client.get("/datasets", headers=headers)
    assert reading.status_code == 200
    assert "access-control-allow-origin" not in reading.headers


def test_with_keys_only_the_probes_and_the_description_are_open(keyed):
    document = keyed.client.get("/openapi.json").json()
    assert document["components"]["securitySchemes"] == {"key": {"type": "http", "scheme": "bearer"}}
    answers = {
        (path, keyed.client.request(method, path).status_code, bool(operation["security"]))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    probes = {(f"{prefix}/health/{probe}", 200, False) for prefix in ("", "/v2") for probe in ("live", "ready")}
    assert {answer for answer in answers if answer[1:] != (401, True)} == probes
    assert keyed.client.get("/docs").status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (bearer(ADMIN), 200),
        (bearer(SECOND) | {"host": "models.example"}, 200),
        ({"authorization": f"bearer  {ADMIN}"}, 200),
        (bearer(PREDICT), 403),
        (bearer(ADMIN[:-1]), 401),
        ({"authorization": "Bearer"}, 401),
        ({"authorization": ADMIN}, 401),
    ],
)
def test_a_key_opens_what_its_scope_allows(keyed, headers, status):
    answer = keyed.client.get("/datasets", headers=headers)
    assert answer.status_code == status
    assert ("www-authenticate" in answer.headers) == (status == 401)


def test_a_configured_origin_may_call_from_a_browser(keyed):
    asking = {
        "origin": APP,
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization",
    }
    assert keyed.client.options("/datasets", headers=asking).headers["access-control-allow-origin"] == APP
    browser = bearer(ADMIN) | {"sec-fetch-site": "cross-site"}
    assert keyed.client.post("/datasets", content=CSV, headers=browser | {"origin": APP}).status_code == 201
    assert keyed.client.post("/datasets", content=CSV, headers=browser | {"origin": APP + ".org"}).status_code == 403


@pytest.mark.parametrize("declared", [True, False])
def test_an_upload_past_the_limit_is_refused(keyed, declared):
    body = CSV + b"1,2\n" * 30
    answer = keyed.client.post("/datasets", content=body if declared else iter([body]), headers=bearer(ADMIN))
    assert answer.status_code == 413
    assert "BETAHAT_MAX_UPLOAD_BYTES" in answer.json()["detail"]


def test_the_log_has_each_request_by_its_id_and_neither_keys_nor_values(keyed):
    headers = bearer(ADMIN) | {"x-request-id": "trace-7"}
    answer = keyed.client.post("/datasets?missing=private-1", content=b"x,y\n1,2\nprivate-2,3,4\n", headers=headers)
    keyed.client.get("/datasets", headers=bearer("mistyped-key"))
    assert answer.headers["x-request-id"] == "trace-7"
    (line,) = (event for event in keyed.events("request") if event["request_id"] == "trace-7")
    assert (line["path"], line["status"], line["code"]) == ("/datasets", 422, answer.json()["code"])
    assert not any(secret in keyed.output() for secret in (ADMIN, "mistyped-key", "private-"))


def test_a_server_that_needs_a_key_makes_one_and_prints_it_once(start_server):
    server = start_server(predict_keys=PREDICT, samples=False)
    file = server.home / "api-key"
    key = file.read_text().strip()
    assert (stat.S_IMODE(file.stat().st_mode), server.output().count(key)) == (0o600, 1)
    assert server.stop() == 0
    server.start()
    assert key not in server.output()
    assert server.client.get("/datasets").status_code == 401
    assert server.client.get("/datasets", headers=bearer(key)).status_code == 200


@pytest.mark.parametrize(
    ("address", "keys"), [("127.0.0.1", 0), ("::1", 0), ("0.0.0.0", 1), ("::", 1), ("192.0.2.1", 1)]
)
def test_any_address_but_loopback_needs_a_key(store, settings, address, keys):
    assert len(with_a_key_if_needed(settings, store.home, address).api_keys) == keys


def test_a_weak_key_stops_the_start_without_being_shown(tmp_path):
    run = run_betahat("serve", home=tmp_path, port=0, api_keys="tiny1")
    assert run.returncode == 1
    assert "BETAHAT_API_KEYS" in run.stderr
    assert "tiny1" not in run.stderr
