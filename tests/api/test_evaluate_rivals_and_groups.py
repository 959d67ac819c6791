"""/evaluate with several rivals, a rival of another partition, `by`, and a file for a body."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, mean_squared_error, roc_auc_score

from tests.calls import FEATURES, answer, as_rows, evaluate, houses, numbers_of, predict, refusal, train, upload, warned
from tests.charts.reading import prose


def with_labels(frame):
    place = np.arange(len(frame))
    day = pd.Series(pd.Timestamp("2026-11-20") + pd.to_timedelta(place % 60, "D")).dt.strftime("%Y-%m-%d")
    shop = np.array(["north", "south", None, "east"])[place % 7 % 4]
    return frame.assign(day=day.where(place % 11 > 0), shop=shop, weight=1 + place % 5, serial=place * 1.5)


FRAME, OTHER = with_labels(houses(240)), with_labels(houses(90, seed=1))
HELD = FRAME[::4]


@pytest.fixture(scope="module")
def model(client):
    return train(client, FRAME, "ols", features=FEATURES, holdout={"every": 4})


@pytest.fixture(scope="module")
def classifier(client, model):
    return train(client, model["dataset"], "logistic", "sold", features=FEATURES, C=1)


def post_file(client, model, frame, **query):
    return client.post("/evaluate", params={"model": model["id"], **query}, content=frame.to_csv(index=False))


def squares(client, model, frame):
    return (frame.y - predict(client, model, frame)["predictions"]) ** 2


def flattered(result, rivals):
    messages = " ".join(warning["message"] for warning in result["warnings"] if warning["code"] == "optimistic")
    return [rival["id"] in messages for rival in rivals]


def test_rivals_of_any_partition_are_scored_on_this_models_holdout(client, model):
    dataset = model["dataset"]
    rivals = [
        train(client, table, "ols", features=["area", "age"], **options)
        for table, options in [
            (dataset, {"holdout": {"every": 4}}),
            (dataset, {"holdout": {"every": 2}}),
            (OTHER, {}),
            (dataset, {"holdout": {"every": 3}}),
            (dataset, {"holdout": {"every": 2, "refit": True}}),
            (dataset, {}),
            (FRAME[:120], {}),
        ]
    ]
    result = evaluate(client, model, compare=[rival["id"] for rival in rivals])
    assert "comparison" not in result
    for rival, comparison in zip(rivals, result["comparisons"], strict=True):
        ours, theirs = squares(client, model, HELD), squares(client, rival, HELD)
        assert comparison["model"] == rival["id"]
        assert comparison["difference"] == pytest.approx(np.mean(ours - theirs))
        assert comparison["p_value"] == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)
    assert flattered(result, rivals) == [False] * 3 + [True] * 4
    alone = evaluate(client, model, compare=rivals[2]["id"])
    assert (alone["comparison"], "comparisons" in alone) == (result["comparisons"][2], False)


def test_counted_rows_weigh_in_a_rivals_comparison(client):
    options = {"weights": "weight", "weights_are": "frequency", "holdout": {"column": "fold", "value": 0}}
    ours, rival = (
        train(client, FRAME, "ols", features=FEATURES, **options),
        train(client, OTHER, "ols", features=["age"]),
    )
    held = FRAME.loc[FRAME.index.repeat(FRAME.weight * (FRAME.fold == 0))]
    expected = stats.ttest_rel(squares(client, ours, held), squares(client, rival, held)).pvalue
    assert evaluate(client, ours, compare=rival["id"])["comparison"]["p_value"] == pytest.approx(expected)


def test_a_chart_draws_a_rival_of_another_partition_on_this_models_holdout(client, model, classifier):
    ours, rival = (
        train(client, model["dataset"], "logistic", "sold", features=["area"], C=1, holdout={"every": n})
        for n in (4, 3)
    )
    shown = prose(client.get(f"/models/{ours['id']}/charts/roc.svg?compare={rival['id']}").content)
    auc = roc_auc_score(HELD.sold, numbers_of(predict(client, rival, HELD))[:, 1])
    assert f"{rival['id']}: AUC {auc:.3f}" in shown and "which flatters it" in shown
    refusal(client.get(f"/models/{classifier['id']}/charts/roc.svg?compare={rival['id']}"), "not_comparable")


def test_options_in_the_query_join_a_json_request(client, model, classifier):
    def post(query, body):
        return client.post("/evaluate", params=query, json=body)

    ours, rows = {"model": classifier["id"]}, as_rows(OTHER)
    options = {"by": "town", "threshold": 0.3, "on": "train"}
    expected = evaluate(client, classifier, **options)
    for query, body in [
        (options, ours | {"threshold": 0.9}),
        (ours, options),
        (ours | options, {}),
        (ours, ours | options),
    ]:
        assert answer(post(query, body)) == expected
    assert answer(post(ours, {"rows": rows})) == evaluate(client, classifier, rows=rows)
    assert answer(post({"threshold": 0.3}, {"actual": [0, 1], "scores": [0.4, 0.6]}))["metrics"]["accuracy"] == 0.5
    assert answer(post(ours, rows))["on"] == "file"
    assert "treshold" in refusal(post(ours, ours | {"treshold": 0.3}), "invalid_request")
    assert "colour" in refusal(post({"colour": "red"}, ours), "invalid_request")
    assert "`delimiter`" in refusal(post({"delimiter": ";"}, ours), "invalid_request")
    assert "`on`" in refusal(post_file(client, model, OTHER, on="train"), "invalid_request")


@pytest.mark.parametrize("by", ["town", "shop", "day", "fold", "garden", "sold"])
@pytest.mark.parametrize("source", ["holdout", "dataset", "rows", "file"])
def test_groups_are_levels_or_months_with_the_missing_last(client, model, source, by):
    frame = HELD if source == "holdout" else OTHER
    if source == "file":
        result = answer(post_file(client, model, frame, by=by))
    elif source == "dataset":
        result = evaluate(client, model, by=by, dataset=upload(client, frame))
    else:
        result = evaluate(client, model, by=by, rows=as_rows(frame) if source == "rows" else None)
    keys = frame.day.str[:7] if by == "day" else frame[by]
    expected = squares(client, model, frame).groupby(keys, dropna=False).agg(["size", "mean"])
    assert [(group["value"], group["rows"], group["metrics"]["mse"]) for group in result["groups"]] == [
        (None if pd.isna(value) else value, size, pytest.approx(mse)) for value, size, mse in expected.itertuples()
    ]


def test_groups_are_weighted_where_the_file_has_the_weights(client):
    model = train(client, FRAME, "ols", features=FEATURES, weights="weight")
    frame = OTHER.assign(y=OTHER.y.where(OTHER.index > 3))
    for given, weights in ((frame, frame.weight), (frame.drop(columns="weight"), frame.weight * 0 + 1)):
        group = answer(post_file(client, model, given, by="town"))["groups"][0]
        rows = frame[(frame.town == "Aix") & frame.y.notna()]
        mse = mean_squared_error(rows.y, predict(client, model, rows)["predictions"], sample_weight=weights[rows.index])
        assert (group["rows"], group["weight"]) == (len(rows), weights[rows.index].sum())
        assert group["metrics"]["mse"] == pytest.approx(mse)


def test_groups_share_the_threshold_and_the_costs(client, classifier):
    result = answer(post_file(client, classifier, OTHER, by="town", threshold=0.3, costs='{"fn": 5, "fp": 1}'))
    rows, metrics = OTHER[OTHER.town == "Cork"], result["groups"][2]["metrics"]
    sold, scores = rows.sold == "yes", numbers_of(predict(client, classifier, rows))[:, 1]
    assert metrics["auc"] == pytest.approx(roc_auc_score(sold, scores))
    assert metrics["accuracy"] == pytest.approx(accuracy_score(sold, scores >= 0.3))
    assert metrics["cost"] == pytest.approx(np.mean(5 * (sold & (scores < 0.3)) + (~sold & (scores >= 0.3))))


@pytest.mark.parametrize(("algorithm", "target"), [("ols", "y"), ("logistic", "sold"), ("logistic", "grade")])
def test_groups_are_bounded_and_may_hold_one_row(client, model, algorithm, target):
    result = evaluate(client, train(client, model["dataset"], algorithm, target, features=["area"]), by="serial")
    assert [group["value"] for group in result["groups"]] == FRAME.serial[:200].tolist()
    assert warned(result, "groups_left_out") == ["serial"]
    assert result["groups"][0]["metrics"].keys() == result["metrics"].keys()
    assert result["groups"][0]["metrics"].get("auc") is None


def test_a_file_in_any_form_gives_what_its_rows_give(client, model):
    rivals = [train(client, model["dataset"], "ols", features=[name])["id"] for name in ("area", "age")]
    expected = evaluate(client, model, rows=as_rows(OTHER), compare=rivals, by="day") | {"on": "file"}
    query = {"model": model["id"], "compare": rivals, "by": "day"}
    dated = OTHER.assign(day=pd.to_datetime(OTHER.day))
    european = dated.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    for body in (
        {"content": dated.to_parquet()},
        {"content": european},
        {"json": as_rows(OTHER)},
        {"files": {"file": io.BytesIO(OTHER.to_csv(index=False).encode())}},
    ):
        assert answer(client.post("/evaluate", params=query, **body)) == expected
    assert answer(post_file(client, model, OTHER, compare=rivals[0]))["comparison"] == expected["comparisons"][0]
    assert warned(answer(post_file(client, model, FRAME)), "optimistic") == []


def test_what_is_wrong_is_named(client, model, classifier):
    def post(**fields):
        return client.post("/evaluate", json={"model": model["id"], **fields})

    assert "'shop'" in refusal(post(by="shops"), "unknown_column")
    assert "'shops'" in refusal(post(by="shops", rows=as_rows(OTHER)), "missing_input")
    detail = refusal(post_file(client, model, OTHER, by="shops"), "unknown_column")
    assert "'shops'" in detail
    assert "keep" not in detail
    assert "'y'" in refusal(post_file(client, model, OTHER.drop(columns="y")), "missing_input")
    assert "colour" in refusal(post_file(client, model, OTHER, colour="red"), "invalid_request")
    assert "costs" in refusal(post_file(client, model, OTHER, costs="5"), "invalid_request")
    assert "`model`" in refusal(client.post("/evaluate?by=town", content=b"y\n1\n"), "invalid_request")
    assert "query" in refusal(client.post("/evaluate", content=b"y\n1\n"), "invalid_json")
    assert classifier["id"] in refusal(post(compare=[model["id"], classifier["id"]]), "not_comparable")
    for rivals in ([], [model["id"]] * 21):
        assert "compare" in refusal(post(compare=rivals), "invalid_request")


@pytest.mark.parametrize(("features", "code"), [(["a", "b"], "overlap_unknown"), (["a", "x"], "optimistic")])
def test_a_rival_that_may_have_seen_the_rows_is_named(client, features, code):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.choice(list("pqr"), 1200), "b": random.choice(list("uv"), 1200)})
    rows = rows.assign(x=random.normal(size=1200), y=random.random(1200) < 0.2 + 0.4 * (rows.a == "p"))
    older = train(client, rows[:600], "logistic", features=features)
    newer = train(client, rows, "logistic", features=features, holdout=0.3)

    def warnings(**request):
        return answer(client.post("/evaluate", json={"model": newer["id"], **request}))["warnings"]

    [warning] = warnings(compare=older["id"])
    assert warning["code"] == code
    assert older["id"] in warning["message"]
    assert warnings() == []
