"""With keys, behind a proxy that adds a prefix, and with users' text that looks like markup or a command."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.workbench.steps import as_file, button, downloaded, field, link, run_snippets
from tests.calls import answer, train, try_train, upload
from tests.proxy import nginx
from tests.server import Server, fresh_database

KEY, READ_KEY, PREDICT_KEY = "a-full-key", "a-read-key", "a-predict-key"
MARKUP = "\"'><img src=x onerror=alert(1)>"
COLUMNS = [f"a{MARKUP}", "it's\N{NO-BREAK SPACE}$(touch made) `touch made` \\", "__proto__", "年龄 {{7}}"]
LEVELS = [f"b{MARKUP}", "'; touch made; '"]


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    keys = {"api_keys": KEY, "read_keys": READ_KEY, "predict_keys": PREDICT_KEY}
    with (
        fresh_database() as url,
        Server(tmp_path_factory.mktemp("home"), database_url=url, samples=False, root_path="/ml", **keys) as server,
    ):
        server.client.headers["authorization"] = f"Bearer {KEY}"
        yield server


@pytest.fixture(scope="module")
def site(keyed):
    with nginx(f"{keyed.url}/") as proxy:
        yield f"{proxy}/ml"


def awkward_table():
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.normal(size=40).round(2) for name in COLUMNS})
    return table.assign(kind=random.choice(LEVELS, 40), y=(table[COLUMNS[0]] + random.normal(size=40)).round(2))


@pytest.fixture(scope="module")
def awkward(keyed):
    dataset = upload(keyed.client, awkward_table(), name=MARKUP)
    answer(try_train(keyed.client, dataset, "ols", where="y > 99", name=MARKUP), 422)
    model = train(keyed.client, dataset, "logistic", "kind", name=MARKUP, tags={"<i>": MARKUP})
    answer(keyed.client.put(f"/models/{MARKUP}/aliases/{MARKUP}", json={"version": model["version"]}))
    return model


def sign_in(page, url, key):
    page.goto(url)
    field(page, "API key").fill(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_a_signed_in_browser_goes_from_a_file_to_predictions_under_the_prefix(page, keyed, site, tmp_path):
    sign_in(page, f"{site}/", KEY)
    file = as_file(f"c{MARKUP}.csv", awkward_table().to_csv(index=False))
    field(page, "File to upload").set_input_files(file)
    expect(page.locator("h1")).to_have_text(f"c{MARKUP}")
    field(page, "Column to predict").select_option(label="y")
    page.locator("summary", has_text="Algorithm").click()
    field(page, "Algorithm").select_option(label="ols")
    button(page, "Train").click()
    link(page, "Predict").click()

    field(page, "kind").select_option(label=LEVELS[1])
    for name in COLUMNS:
        field(page, name).fill("0.25")
    expect(page.locator("[data-snippet=python]")).to_contain_text(f"{COLUMNS[-1]!r}: 0.25")
    request = {"model": f"c{MARKUP}-y", "rows": [dict.fromkeys(COLUMNS, 0.25) | {"kind": LEVELS[1]}]}
    expected = answer(keyed.client.post("/predict", json=request))["predictions"]
    assert run_snippets(page, tmp_path, API_KEY=PREDICT_KEY) == (expected, expected)
    assert not list(tmp_path.iterdir())

    field(page, "File to score").set_input_files(file)
    assert list(pd.read_csv(downloaded(page, "Score and download"))) == [*COLUMNS, "kind", "prediction"]
    link(page, "Versions and drift").click()
    expect(page.get_by_role("region", name="History").locator("code")).not_to_have_text("–")
    button(page, "Sign out").click()
    expect(field(page, "API key")).to_be_visible()
    expect(page).to_have_url(f"{site}/")


def test_on_a_dark_phone_every_page_fits_and_users_text_stays_text(page, site, awkward):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    sign_in(page, f"{site}/", KEY)
    model = f"workbench/models/{awkward['id']}"
    for path, last_drawn in {
        "": ".jobs",
        "workbench/jobs": ".jobs",
        "workbench/datasets": "table",
        f"workbench/models?search={MARKUP}": "table",
        f"workbench/datasets/{awkward['dataset']}": "table",
        model: "figure",
        f"{model}/predict": "[data-contributions] li",
        f"{model}/threshold": "[data-metric]:has-text('%')",
        f"{model}/export": ".exports",
        f"workbench/names/{MARKUP}": "[data-does=drift] [role=status]",
        f"workbench/no%2Fsuch/{MARKUP}": ".alone",
    }.items():
        page.goto(f"{site}/{path}")
        expect(page.locator(last_drawn).first).to_be_visible()
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("img, script:not([src])")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        assert page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))") < 64, path
    link(page, "Go to the home page").click()
    expect(page).to_have_url(f"{site}/")


def test_a_read_key_predicts_and_is_offered_nothing_that_writes(page, site, awkward):
    sign_in(page, f"{site}/workbench/models/{awkward['id']}/predict", READ_KEY)
    expect(page.locator("[data-snippet=curl]")).to_contain_text(f"{site}/predict")
    for path in ("", f"workbench/datasets/{awkward['dataset']}", f"workbench/names/{MARKUP}"):
        page.goto(f"{site}/{path}")
        expect(page.get_by_text("Read-only key")).to_be_visible()
        expect(page.locator("main").locator("[type=file], [data-method], button.primary")).to_have_count(0)
    delete = "url => fetch(url, {method: 'DELETE'}).then(answer => answer.status)"
    assert page.evaluate(delete, f"{site}/datasets/{awkward['dataset']}") == 403


def test_another_site_can_link_to_a_report_and_cannot_post(page, site, awkward):
    sign_in(page, f"{site}/", KEY)
    elsewhere = f"""data:text/html,<a href="{site}/models/{awkward["id"]}/report">Report</a>
        <form method="post" action="{site}/datasets" enctype="text/plain"><button name="x">Post</button></form>"""
    page.goto(elsewhere)
    with page.expect_response(f"{site}/datasets") as posted:
        button(page, "Post").click()
    assert posted.value.status in (401, 403)
    page.wait_for_url(f"{site}/datasets")
    page.goto(elsewhere)
    link(page, "Report").click()
    expect(page.locator(".verdict")).to_be_visible()
