import json
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.workbench.steps import (
    as_file,
    button,
    downloaded,
    field,
    link,
    number_in,
    refusal_beside,
    run_snippets,
)
from tests.calls import FEATURES, answer, houses, predict, train, upload

# The model of these rows is exactly y = 10 + 2 x + 5 in Bern.
EXACT = pd.DataFrame({"x": range(20), "town": ["Aix", "Bern"] * 10}).eval("y = 10 + 2 * x + 5 * (town == 'Bern')")


@pytest.fixture(scope="module")
def exact(client):
    return train(client, upload(client, EXACT), "ols", features=["x", "town"])


def open_tab(page, server, model, tab):
    page.goto(f"{server.url}/workbench/models/{model['id']}/{tab}")


def test_the_form_predicts_as_it_is_typed_in_and_its_code_runs(page, server, exact, tmp_path):
    open_tab(page, server, exact, "predict")
    prediction = page.locator("[data-prediction]")
    field(page, "x").fill("abc")
    expect(refusal_beside(page, "x")).to_contain_text("abc")
    expect(prediction).to_have_text("–")

    field(page, "x").fill("4")
    field(page, "town").select_option(label="Bern")
    expect(prediction).to_have_text("23")
    expect(page.get_by_role("alert")).to_have_count(0)
    # From the means, which are 9.5 and a half.
    expect(page.locator("[data-contributions] li")).to_have_text(["x−11", "town+2.5"])
    assert run_snippets(page, tmp_path) == (pytest.approx([23]), pytest.approx([23]))

    field(page, "x").fill("1000")
    expect(page.locator("[data-warnings]")).to_contain_text("'x'")
    button(page, "Reset").click()
    expect(page.locator("[data-warnings]")).to_be_empty()


def test_a_file_is_scored_and_saved(page, server, exact):
    open_tab(page, server, exact, "predict")
    field(page, "File to score").set_input_files(as_file("new.csv", "id,town,x\na,Aix,1\nb,Bern,2\nc,Oslo,3\n"))
    button(page, "Score and download").click()
    expect(page.get_by_role("alert")).to_contain_text("Oslo")
    field(page, "Column to carry over").fill("id")
    field(page, "If a value is new to the model").select_option(label="Leave the row blank")
    scored = pd.read_csv(downloaded(page, "Score and download"))
    assert list(scored) == ["id", "x", "town", "prediction"]
    np.testing.assert_allclose(scored.prediction, [12, 19, np.nan])


def test_exports_are_saved(page, server, exact):
    open_tab(page, server, exact, "export")
    field(page, "Table").fill("new rows")
    with closing(sqlite3.connect(":memory:")) as database:
        EXACT.to_sql("new rows", database)
        scored = pd.read_sql(downloaded(page, "Download SQL").read_text(), database)
    np.testing.assert_allclose(scored.prediction, EXACT.y)
    assert json.loads(downloaded(page, "Download JSON").read_text()) == answer(
        server.client.get(f"/models/{exact['id']}/export/json")
    )
    assert zipfile.is_zipfile(downloaded(page, "Download Bundle"))


@pytest.mark.parametrize("algorithm", ["logistic", "ridge"])
def test_the_slider_moves_the_confusion_matrix(page, server, dataset, algorithm):
    model = train(server.client, dataset, algorithm, "sold", features=FEATURES, positive_class="yes")
    rows = answer(server.client.get(f"/models/{model['id']}/predictions"))
    scores = np.array(rows.get("scores") or [both[1] for both in rows["probabilities"]])
    sold = np.array(rows["actual"]) == "yes"

    def expect_matrix_at(threshold):
        called = scores >= threshold
        cells = [~sold & ~called, ~sold & called, sold & ~called, sold & called]
        expect(page.locator("[data-cell]")).to_have_text([str(cell.sum()) for cell in cells])

    open_tab(page, server, model, "threshold")
    expect_matrix_at(model["threshold"])
    field(page, "Threshold").press("Home")
    expect_matrix_at(-np.inf)
    field(page, "Threshold").fill("0.02")
    expect_matrix_at(0.02)
    assert number_in(page.locator("[data-metric=sensitivity]")) == pytest.approx(
        100 * (scores[sold] >= 0.02).mean(), abs=0.051
    )
    link(page, "Predict with it").click()
    expect(page.locator("[data-snippet=curl]")).to_contain_text('"threshold": 0.02')
    expect(page.locator("[data-prediction]")).to_have_text("yes")


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "logistic", "target": "grade", "features": FEATURES},
        {"algorithm": "gradient_boosting", "target": "sold", "features": FEATURES, "trees": 5},
        {"algorithm": "glm", "family": "poisson", "target": "fold", "features": ["town", "day"], "exposure": "area"},
        {"algorithm": "ols", "target": None, "formula": "log(y) ~ ns(area, 3) + factor(fold) * garden"},
    ],
    ids=["three classes", "boosting", "counts", "formula"],
)
def test_the_form_starts_with_a_row_that_any_model_takes(page, server, options):
    table = houses(gaps=True).assign(day=np.arange(120).astype("M8[D]"))
    model = train(server.client, upload(server.client, table), **options)
    with page.expect_request(f"{server.url}/predict") as sent:
        open_tab(page, server, model, "predict")
    expect(page.locator("[data-contributions] li").first).to_be_visible()
    (expected,) = predict(server.client, model, sent.value.post_data_json["rows"])["predictions"]
    shown = page.locator("[data-prediction]")
    assert shown.inner_text() == expected if model["classes"] else number_in(shown) == pytest.approx(expected, rel=1e-4)
