import httpx
import pytest

from betahat.api.middleware import sessions
from tests.calls import refusal
from tests.server import Server, fresh_database

KEY, READ_KEY, PREDICT_KEY = "admin-key-1", "read-key-1", "predict-key-1"
ALLY = "https://ally.example"
BROWSER = {"accept": "text/html"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = {"api_keys": KEY, "read_keys": READ_KEY, "predict_keys": PREDICT_KEY, "cors_origins": ALLY}
    settings |= {"samples": False, "role": "api"}
    with (
        fresh_database() as url,
        Server(tmp_path_factory.mktemp("home"), database_url=url, **settings) as server,
    ):
        yield server


@pytest.fixture
def browser(keyed):
    with httpx.Client(base_url=keyed.url, headers=BROWSER, trust_env=False) as client:
        yield client


def test_a_stranger_gets_the_form_in_place_of_a_page(browser):
    for path in ("/", "/workbench/models", "/models/m/report", "/datasets/d/report"):
        answer = browser.get(path)
        assert answer.status_code == 401 and 'type="password"' in answer.text
    refusal(browser.get("/models"), "key_required", 401)
    refusal(browser.get("/", headers={"accept": "*/*"}), "key_required", 401)


def test_no_route_answers_a_stranger_who_types_its_address(browser):
    paths = browser.get("/openapi.json").json()["paths"]
    browser.headers["sec-fetch-mode"] = "navigate"
    answers = {path: browser.get(path) for path in [*paths, "/misspelt"] if "/health/" not in path}
    assert [path for path, got in answers.items() if got.status_code != 401 or "Sign in" not in got.text] == []


@pytest.mark.parametrize("key", ["", "wrong-key", PREDICT_KEY, "钥匙"])
def test_only_a_key_that_reads_signs_in(browser, key):
    assert browser.post("/sign-in", data={"key": key}).status_code == 401
    assert not browser.cookies


def test_the_cookie_hides_the_key_and_writes_only_from_our_own_pages(browser):
    cookie = browser.post("/sign-in", data={"key": KEY}).headers["set-cookie"]
    assert KEY not in cookie and "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert [browser.get(path).status_code for path in ("/", "/models")] == [200, 200]
    for ours in ({"sec-fetch-site": "same-origin"}, {"origin": str(browser.base_url).rstrip("/")}):
        assert browser.post("/datasets", content=b"x\n1\n", headers=ours).status_code == 201
    for theirs in ({}, {"origin": ALLY}, {"origin": "null"}, {"sec-fetch-site": "same-site"}):
        for method, path in (("POST", "/datasets"), ("POST", "/predict"), ("DELETE", "/models/m")):
            refusal(browser.request(method, path, headers=theirs), "cross_site_request", 403)
    browser.post("/sign-out")
    assert browser.get("/").status_code == 401


def test_a_browser_signed_in_with_a_read_key_changes_nothing(browser):
    browser.post("/sign-in", data={"key": READ_KEY})
    browser.headers["sec-fetch-site"] = "same-origin"
    for method, path in (
        ("POST", "/datasets"),
        ("POST", "/train"),
        ("DELETE", "/models/m"),
        ("POST", "/jobs/j/cancel"),
    ):
        refusal(browser.request(method, path), "key_out_of_scope", 403)
    refusal(browser.post("/predict", json={"model": "m", "rows": [{"x": 1}]}), "model_not_found", 404)


def test_a_predict_key_opens_no_page(browser):
    browser.headers["authorization"] = f"Bearer {PREDICT_KEY}"
    for method, path in (("GET", "/"), ("GET", "/workbench/models/m/predict"), ("POST", "/workbench/snippets")):
        refusal(browser.request(method, path), "key_out_of_scope", 403)


def test_behind_https_the_cookie_is_secure(browser):
    answer = browser.post("/sign-in", data={"key": KEY}, headers={"x-forwarded-proto": "https"})
    assert "Secure" in answer.headers["set-cookie"]


@pytest.mark.parametrize("following", ["//site.example", "https://site.example", "/\\site.example", "\r\nx: y"])
def test_signing_in_never_leads_to_another_site(browser, following):
    answer = browser.post("/sign-in", data={"key": KEY, "next": following})
    assert answer.next_request.url.netloc == browser.base_url.netloc


def test_another_site_cannot_sign_a_browser_in(browser):
    answer = browser.post("/sign-in", data={"key": KEY}, headers={"sec-fetch-site": "cross-site"})
    refusal(answer, "cross_site_request", 403)


def test_a_session_ends_with_its_time_or_its_key_and_cannot_be_extended(monkeypatch):
    def accepted(session, keys):
        return sessions.session_key(f"other=1; {sessions.COOKIE}={session}".encode(), keys)

    session = sessions.new_session(KEY)
    expiry, signature = session.split(".")
    assert accepted(session, ["another-key", KEY]) == KEY.encode()
    assert not accepted(session, ["another-key"])
    assert not accepted(f"{int(expiry) + 1}.{signature}", [KEY])
    monkeypatch.setattr(sessions, "LIFETIME_SECONDS", -1)
    assert not accepted(sessions.new_session(KEY), [KEY])
