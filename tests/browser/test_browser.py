"""The pages and Swagger UI in Chromium: no console error, and no request to anywhere else."""

import json
import re

from playwright.sync_api import expect

KEY = "a-browser-key"


def watch(page, allowed):
    """A list that gathers console errors, and requests for anything outside `allowed`, which are not sent."""
    faults = []

    def stop(route):
        faults.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(allowed), stop)
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: faults.append(error.message))
    return faults


def try_it_out(page, operation, status):
    block = page.locator(f".opblock-post:has([data-path='{operation}'])")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"**{operation}") as answered:
        block.get_by_role("button", name="Execute").click()
    expect(block.locator(".live-responses-table tbody .response-col_status")).to_have_text(status)
    return json.loads(answered.value.body())


def test_a_newcomer_trains_predicts_and_reads_both_reports(page, start_server, tmp_path):
    server = start_server()
    faults = watch(page, (f"{server.url}/", "file:"))
    page.goto(server.url)
    page.get_by_role("link", name="API docs").first.click()
    model = try_it_out(page, "/train", "201")
    assert len(try_it_out(page, "/predict", "200")["predictions"]) == 208

    page.goto(server.url)
    page.get_by_role("link", name="mines:1").click()
    expect(page.locator(".tiles")).to_contain_text(f"{model['metrics']['cv']['auc']:.3f}")
    expect(page.get_by_role("img", name="ROC curve")).to_be_visible()
    page.get_by_role("link", name="sonar").click()
    page.get_by_role("link", name="Charts and statistics").click()
    expect(page.get_by_role("img", name="Correlations")).to_be_visible()

    saved = tmp_path / "saved.html"
    saved.write_bytes(server.client.get("/models/mines/report").content)
    page.goto(saved.as_uri())
    expect(page.locator(".tiles")).to_have_css("display", "grid")
    assert faults == []


def test_with_keys_a_browser_signs_in_watches_a_job_and_signs_out(page, start_server):
    # With no worker, the job stays in the queue.
    server = start_server(api_keys=KEY, role="api")
    headers = {"authorization": f"Bearer {KEY}", "prefer": "respond-async"}
    request = {"dataset": "wine", "target": "quality", "algorithm": "ols", "name": "waiting"}
    assert server.client.post("/train", json=request, headers=headers).status_code == 202
    faults = watch(page, f"{server.url}/")

    page.goto(f"{server.url}/datasets/penguins/report?target=sex")
    page.get_by_label("API key").fill(KEY)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("img", name="Distributions, by sex")).to_be_visible()
    page.get_by_role("link", name="betahat").click()
    expect(page.get_by_role("progressbar", name="waiting")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    page.go_back()
    page.go_back()
    expect(page).to_have_url(re.compile("/report"))
    expect(page.get_by_label("API key")).to_be_visible()
    # Chromium logs the status that the form comes with.
    assert [fault for fault in faults if "401" not in fault] == []
