import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix, roc_auc_score

from tests.calls import (
    FEATURES,
    answer,
    as_rows,
    evaluate,
    houses,
    numbers_of,
    predict,
    refusal,
    train,
    upload,
    warned,
)

FRAME, OTHER = houses(), houses(50, seed=1)


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, FRAME)


def try_evaluate(client, model, **options):
    return client.post("/evaluate", json={"model": model["id"], **options})


def test_the_default_is_the_holdout_then_the_folds_and_never_the_training_rows(client, dataset):
    held, folded = (train(client, dataset, "ols", features=FEATURES, holdout=h) for h in ({"every": 4}, None))
    assert [(result["on"], result["rows"]) for result in map(evaluate, [client] * 2, (held, folded))] == [
        ("holdout", 30),
        ("cv", 120),
    ]
    neither = train(client, dataset, "ols", features=FEATURES, cv=None)
    refusal(try_evaluate(client, neither), "nothing_to_evaluate")
    assert evaluate(client, neither, on="train")["baseline"]["mse"] == pytest.approx(FRAME.y.var(ddof=0))


def test_other_rows_are_judged_by_their_own_labels(client, dataset):
    model = train(client, dataset, "logistic", "sold", features=FEATURES)
    scores = numbers_of(predict(client, model, OTHER))[:, 1]
    by_rows = evaluate(client, model, rows=as_rows(OTHER), threshold=0.3)
    assert by_rows["metrics"]["auc"] == pytest.approx(roc_auc_score(OTHER.sold, scores))
    assert by_rows["confusion_matrix"]["counts"] == confusion_matrix(OTHER.sold == "yes", scores >= 0.3).tolist()
    assert evaluate(client, model, dataset=upload(client, OTHER), threshold=0.3) == by_rows | {"on": "dataset"}


def test_unseen_levels_are_counted_and_unseen_classes_refused(client, dataset):
    model = train(client, dataset, "logistic", "sold", features=FEATURES)
    rows = as_rows(OTHER)
    result = evaluate(client, model, rows=[rows[0] | {"town": "Oslo"}, rows[1] | {"sold": None}, *rows[2:]])
    assert (result["rows"], warned(result, "unknown_level"), warned(result, "missing_target")) == (
        49,
        ["town"],
        ["sold"],
    )
    assert "'maybe'" in refusal(try_evaluate(client, model, rows=[rows[0] | {"sold": "maybe"}]), "unknown_class")


def test_a_regression_on_zeros_and_ones_has_an_auc_too(client):
    model = train(client, FRAME.assign(y=(FRAME.sold == "yes").astype(int)), "ols", features=FEATURES)
    result = evaluate(client, model, on="train")
    assert result["metrics"]["auc"] == pytest.approx(
        roc_auc_score(FRAME.sold, numbers_of(predict(client, model, FRAME)))
    )
    assert {"residuals", "roc", "confusion_matrix"} <= set(result)


def test_models_are_compared_row_by_row_on_the_same_folds_only(client, dataset):
    full, small = (train(client, dataset, "ols", features=features) for features in (FEATURES, ["area"]))
    squares = [
        (FRAME.y - answer(client.get(f"/models/{m['id']}/predictions"))["predictions"]) ** 2 for m in (full, small)
    ]
    comparison = evaluate(client, full, compare=small["id"])["comparison"]
    assert comparison["difference"] == pytest.approx(np.mean(squares[0] - squares[1]))
    assert comparison["p_value"] == pytest.approx(stats.ttest_rel(*squares).pvalue)
    reshuffled = train(client, dataset, "ols", features=["area"], seed=1)
    refusal(try_evaluate(client, full, compare=reshuffled["id"]), "not_comparable")
    assert evaluate(client, full, compare=reshuffled["id"], rows=as_rows(OTHER))["comparison"]["difference"] < 0


def test_a_model_that_drops_gaps_is_compared_with_one_that_imputes_them(client):
    frame = houses(gaps=True)
    dropping = train(client, frame, "ols", features=FEATURES)
    imputing = train(client, dropping["dataset"], "lasso", features=FEATURES)
    complete = frame.dropna().index
    errors = []
    for model in (imputing, dropping):
        found = answer(client.get(f"/models/{model['id']}/predictions"))
        errors.append((frame.y - pd.Series(found["predictions"], found["rows"]))[complete] ** 2)
    result = evaluate(client, imputing, compare=dropping["id"])
    assert result["comparison"]["difference"] == pytest.approx(np.mean(errors[0] - errors[1]))
    assert warned(result, "fewer_rows") == []
    assert warned(evaluate(client, imputing, dataset=imputing["dataset"]), "optimistic") == []


def test_a_regression_on_zeros_and_ones_shares_its_folds_with_a_classifier(client):
    line = train(client, FRAME.assign(y=(FRAME.sold == "yes").astype(int)), "ols", features=FEATURES)
    logistic = train(client, line["dataset"], "logistic", features=FEATURES)
    difference = line["metrics"]["cv"]["auc"] - logistic["metrics"]["cv"]["auc"]
    assert evaluate(client, line, compare=logistic["id"])["comparison"]["difference"] == pytest.approx(difference)


def test_a_model_outlives_its_dataset(client):
    model = train(client, FRAME, "ols", features=FEATURES)
    before = evaluate(client, model), predict(client, model, OTHER)
    assert client.delete(f"/datasets/{model['dataset']}").status_code == 204
    assert (evaluate(client, model), predict(client, model, OTHER)) == before
    refusal(try_evaluate(client, model, on="train"), "dataset_deleted", 409)


def test_bare_predictions(client):
    metrics = evaluate(client, actual=[1, 2, 6], predictions=[1, 3, 4])["metrics"]
    assert metrics == pytest.approx({"mse": 5 / 3, "rmse": (5 / 3) ** 0.5, "mae": 1, "r2": 1 - 5 / 14})


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"actual": [0, 1], "scores": [0.5]}, "invalid_rows"),
        ({"actual": [0, 1, 2], "scores": [1, 2, 3]}, "too_many_classes"),
        ({"actual": ["a", "b"], "predictions": [1, 2]}, "invalid_value"),
        ({"actual": ["a", "b"], "scores": [1, 2], "positive_class": "c"}, "unknown_class"),
        ({"model": "any", "on": "cv", "dataset": "sonar"}, "invalid_request"),
    ],
)
def test_a_malformed_request_is_refused(client, body, code):
    refusal(client.post("/evaluate", json=body), code)


def test_yes_and_no_are_read_as_a_target_of_ones_and_zeros(client):
    frame = houses()[["area", "sold"]]
    digits = frame.assign(sold=(frame.sold == "yes").astype(int))
    model = train(client, digits, "logistic", "sold", class_weight={"0": 1, "1": 2})
    in_words, in_digits = (evaluate(client, model, rows=rows.to_dict("records")) for rows in (frame, digits))
    assert in_words["metrics"] == in_digits["metrics"]
    assert client.get(f"/models/{model['id']}/report").status_code == 200
