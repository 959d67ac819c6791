import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.calls import FEATURES, evaluate, houses, train, upload
from tests.shared import require

REGRESSION = ["Predicted against actual", "Actual against expected", "Coefficients", "Effects", "Residuals"]
CLASSES = ["ROC curve", "Confusion matrix", "Coefficients", "Effects", "Precision and recall", "Calibration", "Lift"]
SEARCH = ["Tuning", "Coefficient path"]


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, houses(gaps=True))


def page_at(client, path, **query):
    response = client.get(path, params=query)
    assert response.status_code == 200, response.text
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    return response.text


def report(client, model):
    return page_at(client, f"/models/{model['id']}/report")


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())


def charts_of(page):
    return re.findall('role="img" aria-label="([^"]*)"', page)


def run_its_curl(page, folder):
    require(shutil.which("curl"), "curl")
    command = html.unescape(re.search("<pre>(.*)</pre>", page)[1])
    direct = os.environ | {"no_proxy": "*"}
    ran = subprocess.run(["sh"], input=command, cwd=folder, env=direct, capture_output=True, text=True, check=True)
    return json.loads(ran.stdout)


@pytest.mark.parametrize(
    ("algorithm", "target", "options", "charts"),
    [
        ("ols", "y", {"bootstrap": 10}, [*REGRESSION, "Bootstrap"]),
        ("elasticnet", "y", {"l1_ratio": [0.2, 0.8]}, REGRESSION + SEARCH),
        ("lasso", "y", {"alpha": 100}, ["Predicted against actual", "Actual against expected", "Residuals"]),
        ("lars", "y", {}, REGRESSION + SEARCH),
        ("best_subset", "y", {}, REGRESSION + SEARCH),
        ("bayesian_ridge", "y", {"holdout": {"every": 3}}, REGRESSION),
        (
            "gradient_boosting",
            "y",
            {"trees": 5},
            [title.replace("Coefficients", "Importances") for title in REGRESSION],
        ),
        ("stepwise", "sold", {"max_features": 1}, [*CLASSES, *SEARCH, "Fitted curve"]),
        ("ridge", "sold", {"alpha": 1}, [title for title in CLASSES if title != "Calibration"]),
        ("logistic", "grade", {"C": [0.1, 1]}, CLASSES + SEARCH),
    ],
)
def test_every_algorithm_has_a_report_whose_curl_line_predicts(
    client, dataset, tmp_path, algorithm, target, options, charts
):
    model = train(client, dataset, algorithm, target, features=FEATURES, **options)
    page = report(client, model)
    assert sorted(charts_of(page)) == sorted(charts)
    predicted = run_its_curl(page, tmp_path)
    assert (predicted["model"], len(predicted["predictions"]), predicted["warnings"]) == (model["id"], 1, [])


def test_a_report_leads_with_the_baseline_and_the_warnings(client, dataset):
    model = train(client, dataset, "ols", features=FEATURES)
    figures, text = evaluate(client, model), words(report(client, model))
    verdict = f"error is {figures['metrics']['rmse']:#.3g}, against {figures['baseline']['rmse']:#.3g}"
    parts = [verdict, model["warnings"][0]["message"], "(intercept)", "Charts", "curl http"]
    assert sorted(parts, key=text.index) == parts


def test_a_report_reads_well_on_a_table_with_a_flag_a_date_and_one_missing_target(client):
    rng = np.random.default_rng(0)
    table = {"flag": [1, 0, 0, 0] * 10, "x": rng.normal(size=40), "day": np.arange(40).astype("M8[D]")}
    table["y"] = [None, *rng.choice(["no", "yes"], 39)]
    page = report(client, train(client, table, "logistic", C=1))
    assert "Dropped 1 row with" in page and "<code>features</code>" in page
    assert "<th>Odds ratio</th>" in page
    assert '"flag": 0,' in words(page)


def test_a_useless_model_is_called_useless(client, dataset):
    assert "no better than" in words(report(client, train(client, dataset, "lasso", alpha=100)))


def test_an_exact_fit_shows_zeros_and_not_rounding_error(client):
    x = np.arange(40) / 7
    text = words(report(client, train(client, {"x": x, "z": np.sin(x), "y": 2 * x}, "ols")))
    assert "typical error is 0," in text and "Half lie between 0 and 0" in text
    assert "e−" not in text and "e+" not in text and "sigma 0 " in text


def test_users_text_stays_text_on_pages_and_in_the_shell(client, tmp_path):
    names = ["<script>", "it's $(touch made)", "`touch made`\\", "年龄"]
    table = {name: np.random.default_rng(seed).normal(size=30) for seed, name in enumerate([*names, "y"])}
    table |= {
        "a&b": ["'; touch made; '", "<b>", "'; touch made; '"] * 10,
        "day": np.arange(30).astype("M8[D]"),
    }
    dataset = upload(client, table, name="<i>data")
    model = train(client, dataset, "ols", name="<i>model", features=[*names, "a&b", "day"])
    pages = [report(client, model), page_at(client, f"/datasets/{dataset}/report", target="a&b")]
    assert all(name in words(page) for page in pages for name in [*names, "a&b"])
    assert not any(tag in page for page in pages for tag in ("<script", "<i>"))
    assert len(run_its_curl(pages[0], tmp_path)["predictions"]) == 1
    assert not list(tmp_path.iterdir())


def test_a_report_outlives_the_dataset(client, tmp_path):
    dataset = upload(client, houses())
    validated, bare = (train(client, dataset, "ols", features=["area"], **cv) for cv in ({}, {"cv": None}))
    assert "Fitted curve" in charts_of(page := report(client, bare)) and "Not validated" in words(page)
    client.delete(f"/datasets/{dataset}")
    assert charts_of(page := report(client, validated)) == REGRESSION and "Not drawn: fit." in words(page)
    assert charts_of(page := report(client, bare)) == ["Coefficients", "Effects"]
    assert f"{bare['metrics']['train']['r2']:.1%} of the variance" in words(page)
    assert len(run_its_curl(page, tmp_path)["predictions"]) == 1


def test_a_report_of_thousands_of_terms_shows_the_largest_and_still_predicts(client, tmp_path):
    columns = np.random.default_rng(0).normal(size=(3000, 20))
    table = {f"a gene with the long name number {index}": values for index, values in enumerate(columns)}
    model = train(client, table | {"y": columns[2999]}, "ridge", alpha=1)
    page = report(client, model)
    assert "The 200 largest of 3,001" in words(page) and "number 2999</td>" in page
    assert len(run_its_curl(page, tmp_path)["predictions"]) == 1


def test_a_dataset_of_one_word_has_a_report(client):
    page = page_at(client, f"/datasets/{upload(client, {'word': ['a']}, header=True)}/report")
    assert charts_of(page) == ["Distributions"]


def test_home_lists_models_with_their_headline_metric(client, dataset):
    model = train(client, dataset, "ols", features=FEATURES, name="on-the-home-page")
    page = page_at(client, "/")
    assert f"on-the-home-page:1 R² {model['metrics']['cv']['r2']:.3f} on out-of-fold rows y ols" in words(page)
    assert f'href="./workbench/models/{model["id"]}"' in page
