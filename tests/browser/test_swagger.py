"""Swagger UI in Chromium: its downloads, pictures and large answers, also behind a proxy."""

import json

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from betahat.api.negotiation import ARROW
from tests.api.lines import line_csv
from tests.calls import train, upload
from tests.proxy import nginx
from tests.server import Server


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("home"), root_path="/ml") as server:
        train(server.client, "sonar", "logistic", "V60", name="mines", C=1)
        yield server


@pytest.fixture(scope="module")
def docs(prefixed):
    """The address of Swagger UI behind nginx, which answers nothing outside /ml/."""
    with nginx(f"{prefixed.url}/") as url:
        yield f"{url}/ml/docs"


def open_operation(page, docs, method, path):
    page.goto(docs)
    block = page.locator(f".opblock-{method}:has([data-path='{path}'])")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    return block


def execute(block, status="200"):
    block.get_by_role("button", name="Execute").click()
    answer = block.locator(".live-responses-table tbody")
    expect(answer.locator(".response-col_status")).to_have_text(status)
    return answer


def download(page, answer):
    with page.expect_download() as started:
        answer.get_by_role("link", name="Download file").click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def test_execute_keeps_the_prefix_and_a_query_option_goes_with_the_json_body(page, docs):
    block = open_operation(page, docs, "post", "/predict")
    block.locator("[data-param-name=threshold] input").fill("0.25")
    expect(execute(block)).to_contain_text('"threshold": 0.25')
    expect(block.locator(".request-url")).to_contain_text("/ml/predict?threshold=0.25")


def test_an_arrow_answer_downloads_whole(page, docs):
    block = open_operation(page, docs, "post", "/predict")
    block.locator(".response-control-media-type--accept-controller select").select_option(ARROW)
    name, content = download(page, execute(block))
    assert (name, pa.ipc.open_stream(content).read_all().num_rows) == ("predictions.arrows", 208)


def test_sql_downloads_under_its_name(page, docs, prefixed):
    answer = execute(open_operation(page, docs, "get", "/models/{ref}/export/sql"))
    assert download(page, answer) == ("mines.sql", prefixed.client.get("/models/mines/export/sql").content)


@pytest.mark.parametrize(("owner", "name"), [("datasets", "sonar-histogram.svg"), ("models", "mines-coefficients.svg")])
def test_a_charts_example_shows_a_picture_and_its_svg_downloads_as_one(page, docs, owner, name):
    block = open_operation(page, docs, "get", f"/{owner}/{{ref}}/charts/{{kind}}.{{format}}")
    expect(execute(block).locator("img")).not_to_have_js_property("naturalWidth", 0)
    block.locator("[data-param-name=format] select").select_option("svg")
    saved_as, content = download(page, execute(block))
    assert saved_as == name
    assert b"<svg" in content[:500]


def test_an_answer_of_many_rows_is_shown_as_plain_text(page, docs, prefixed):
    dataset = upload(prefixed.client, line_csv(2, 30_000).encode())
    request = {"model": train(prefixed.client, dataset, "ols", cv=None)["id"], "dataset": dataset}
    block = open_operation(page, docs, "post", "/predict")
    block.locator("textarea.body-param__text").fill(json.dumps(request))
    shown = execute(block).locator(".highlight-code pre")
    assert len(json.loads(shown.text_content())["predictions"]) == 30_000
    # Highlighting makes an element of each number, which is what freezes the tab.
    expect(shown.locator("span")).to_have_count(0)
