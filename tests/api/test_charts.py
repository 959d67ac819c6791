from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from tests.calls import FEATURES, evaluate, houses, refusal, train, upload
from tests.charts.reading import prose, texts

DATASET_KINDS = ["histogram", "box", "qq", "scatter", "correlation", "parallel"]
CURVES = ["roc", "precision_recall", "confusion", "calibration", "lift"]


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, houses(gaps=True))


@pytest.fixture(scope="module")
def sold(client, dataset):
    return train(client, dataset, "logistic", "sold", features=FEATURES, C=1)


def svg(client, owner, kind, **query):
    path = f"/datasets/{owner}" if isinstance(owner, str) else f"/models/{owner['id']}"
    response = client.get(f"{path}/charts/{kind}.svg", params=query)
    assert response.headers["content-type"] == "image/svg+xml", response.text
    return response.content


@pytest.mark.parametrize("kind", DATASET_KINDS)
def test_each_dataset_chart_shows_the_named_columns_and_no_others(client, dataset, kind):
    for target in ("grade", "y"):
        shown = texts(svg(client, dataset, kind, columns="area,age", target=target))
        assert {"area", "age"} <= set(shown) and "noise" not in shown


def test_a_chart_is_also_a_png(client, sold):
    for path in ("/datasets/sonar/charts/box.png", f"/models/{sold['id']}/charts/roc.png"):
        response = client.get(path)
        assert (response.headers["content-type"], response.content[:4]) == ("image/png", b"\x89PNG")


def test_left_to_choose_a_chart_takes_the_columns_most_related_to_the_target(client):
    relations = client.get("/datasets/sonar/correlations?target=V60").json()["relations"]
    shown = texts(svg(client, "sonar", "histogram", target="V60"))
    assert [text for text in shown if text.startswith("V")] == [own["column"] for own in relations[:12]]
    assert "12 of 60 columns" in " ".join(shown)


def test_the_heat_map_shows_pearsons_r(client, dataset):
    frame = houses(gaps=True)
    assert f"{frame.area.corr(frame.y):.2f}" in texts(svg(client, dataset, "correlation", columns="area,y"))


def test_boxes_are_standardized_where_scales_differ_or_on_request(client):
    assert "SDs from the mean" in texts(svg(client, "wine", "box"))
    assert "Value" in texts(svg(client, "wine", "box", standardize=False))
    assert "Value" in texts(svg(client, "wine", "box", columns="pH"))


def test_a_name_with_a_comma_can_be_asked_for(client):
    dataset = upload(client, {"a, b": [1, 2, 4], "c": [3, 1, 2]})
    for columns in ("a, b", '"a, b", c', ["a, b", "c"]):
        assert "a, b" in texts(svg(client, dataset, "histogram", columns=columns))


@pytest.mark.parametrize("kind", DATASET_KINDS)
def test_awkward_columns_are_drawn_or_left_out(client, kind):
    table = b"huge,tiny,empty,lone,day,flag\n1e308,5e-324,,1,0001-01-01,true\n-1e308,0,,,9999-12-31,\n"
    shown = prose(svg(client, upload(client, table), kind))
    assert "tiny" in shown and "huge" not in shown and "empty" not in shown


@pytest.mark.parametrize(
    ("query", "code", "says"),
    [
        ("histogram.svg?columns=aera", "unknown_column", "Did you mean 'area'"),
        ("box.svg?columns=town", "chart_not_applicable", "apply here: 'histogram'."),
        ("parallel.svg?columns=area", "chart_not_applicable", "two or more"),
        ("qq.svg?columns=" + ",".join(map(str, range(61))), "too_many_columns", "60"),
        ("pie.svg", "invalid_request", "'histogram'"),
        ("box.gif", "invalid_request", "'png'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_dataset_chart_that_cannot_be_drawn_says_why(client, dataset, query, code, says):
    assert says in refusal(client.get(f"/datasets/{dataset}/charts/{query}"), code)


def test_a_kind_that_does_not_apply_lists_those_that_do(client, sold):
    detail = refusal(client.get(f"/models/{sold['id']}/charts/residuals.svg"), "chart_not_applicable")
    listed = detail.partition("are ")[2].split("'")[1::2]
    assert listed == ["coefficients", "effects", *CURVES]
    assert all(texts(svg(client, sold, kind)) for kind in listed)


def test_charts_show_what_evaluate_answers(client, dataset, sold):
    for rows in ({}, {"on": "train"}, {"dataset": dataset}):
        auc = evaluate(client, sold, **rows)["metrics"]["auc"]
        assert f"AUC {auc:.3f}" in prose(svg(client, sold, "roc", **rows))
    counts = evaluate(client, sold, threshold=0.3)["confusion_matrix"]["counts"]
    shown = [int(text) for text in texts(svg(client, sold, "confusion", threshold=0.3)) if text.isdigit()]
    assert shown == np.ravel(counts).tolist()


def test_compare_overlays_another_model(client, dataset, sold):
    rival = train(client, dataset, "logistic", "sold", features=["noise"])
    shown = prose(svg(client, sold, "roc", compare=rival["id"]))
    for model in (sold, rival):
        assert f"{model['id']}: AUC {model['metrics']['cv']['auc']:.3f}" in shown
    refusal(client.get(f"/models/{sold['id']}/charts/confusion.svg?compare={rival['id']}"), "chart_not_applicable")


def test_on_and_dataset_exclude_each_other(client, sold):
    refusal(client.get(f"/models/{sold['id']}/charts/roc.svg?on=cv&dataset=sonar"), "invalid_request")


def test_the_fit_chart_overlays_each_degree(client, dataset):
    model = train(client, dataset, "ols", features=["area"], degree=[1, 2, 3])
    keys = [text for text in texts(svg(client, model, "fit")) if text.startswith("degree")]
    chosen = model["params"]["degree"]
    assert keys == [f"degree {degree}" + " (chosen)" * (degree == chosen) for degree in (1, 2, 3)]


def test_boosting_has_importances_and_a_fitted_curve(client, dataset):
    model = train(client, dataset, "gradient_boosting", "sold", features=["area"], trees=5, cv=None)
    assert {"Importances", "area"} <= set(texts(svg(client, model, "coefficients")))
    assert {"yes", "no", "area"} <= set(texts(svg(client, model, "fit")))


def test_charts_asked_for_at_once_are_those_asked_for_alone(client, dataset):
    def draw(kind):
        return svg(client, dataset, kind, columns="area,y")

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(draw, DATASET_KINDS)) == list(map(draw, DATASET_KINDS))


def test_many_histograms_of_a_long_table_are_drawn_from_a_sample_and_say_so(client):
    values = np.arange(900_000) % 7
    frame = pd.DataFrame({f"c{n}": values for n in range(17)}).assign(sparse=pd.Series([1.0, 2.0]))
    dataset = client.post("/datasets", content=frame.to_parquet()).json()["id"]
    response = client.get(f"/datasets/{dataset}/charts/histogram.svg", params={"columns": ",".join(frame)})
    assert "sample of 100,000 rows" in response.text
