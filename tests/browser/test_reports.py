"""Saved reports in Chromium: on paper, on a phone, and away from their server."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.calls import FEATURES, houses, train, upload
from tests.shared import require

LONG_NAME = "the_floor_area_of_the_house_in_square_metres_as_the_surveyor_measured_it"
# Each text's height on the screen, in pixels.
TEXT_SIZES = """texts => texts.map(text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
})"""


@pytest.fixture(scope="module")
def saved(client, tmp_path_factory):
    """A report of each kind as a file, both with every column that their tables can have."""
    frame = houses(gaps=True).rename(columns={"area": LONG_NAME})
    dataset = upload(client, frame.assign(day=np.arange(120).astype("M8[D]"), price=frame.y * 123_456_789))
    model = train(client, dataset, "logistic", "sold", features=[LONG_NAME, *FEATURES[1:]], bootstrap=10)
    addresses = {"dataset": f"/datasets/{dataset}/report?target=y", "model": f"/models/{model['id']}/report"}
    folder = tmp_path_factory.mktemp("reports")
    for name, address in addresses.items():
        (folder / f"{name}.html").write_bytes(client.get(address).raise_for_status().content)
    return folder


@pytest.fixture(params=["dataset", "model"])
def report(request, page, saved):
    page.goto((saved / f"{request.param}.html").as_uri())
    return page


def test_every_heading_and_figure_of_a_table_is_printed_on_a4(report):
    require(shutil.which("pdftotext"), "pdftotext")
    ran = subprocess.run(
        ["pdftotext", "-raw", "-", "-"], input=report.pdf(format="A4"), capture_output=True, check=True
    )
    printed = "".join(ran.stdout.decode().split())
    headings = report.locator("th").all_inner_texts()
    assert {"Median", "Outliers"} <= set(headings) or {"p-value", "Bootstrap interval"} <= set(headings)
    cells = headings + report.locator("td:not(.name)").all_inner_texts()
    assert [cell for cell in cells if "".join(cell.split()) not in printed] == []


def test_charts_are_legible_on_a_phone_and_the_page_does_not_scroll_sideways(report):
    report.set_viewport_size({"width": 390, "height": 800})
    sizes = report.locator("svg text").evaluate_all(TEXT_SIZES)
    assert min(sizes) >= 8 and np.median(sizes) >= 10
    assert report.evaluate("document.documentElement.scrollWidth") == 390


def test_a_saved_report_is_one_file_whose_links_lead_to_its_server(report, server):
    assert report.locator("script, [src], link:not([href^='data:'])").count() == 0
    links = report.locator("a").evaluate_all("links => links.map(link => link.href)")
    assert len(links) > 2 and all(link.startswith(f"{server.url}/") for link in links)
    assert server.client.get(links[-1]).status_code == 200
