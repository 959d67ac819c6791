"""What every algorithm promises. A newly registered one is tested here with its default options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.training.requests import ALGORITHMS
from tests.calls import FEATURES, answer, evaluate, houses, numbers_of, predict, train, upload
from tests.server import Server

# Options that leave nothing for cross-validation to choose, so that a fold can be refitted alone.
UNTUNED = {
    "ridge": {"alpha": 5},
    "lasso": {"alpha": 0.03},
    "elasticnet": {"alpha": 0.05},
    "lars": {"select": {"by": "bic"}},
    "logistic": {"target": "sold"},
    "glm": {"family": "gamma"},
}
CASES = {
    **{name: (name, UNTUNED.get(name, {})) for name in ALGORITHMS},
    "products": ("ridge", {"alpha": 2, "degree": 2, "interactions": [["town", "age"], ["town", "garden"]]}),
    "weighted": ("lasso", {"alpha": 0.03, "weights": "weight"}),
    "no intercept": ("ridge", {"alpha": 5, "intercept": False}),
    "l1 logistic": ("logistic", {"target": "sold", "penalty": "l1", "C": 0.5}),
    "softmax": ("logistic", {"target": "grade", "C": 1}),
    "unpenalised softmax": ("logistic", {"target": "grade"}),
    "stepwise logistic": ("stepwise", {"target": "sold"}),
    "boosted classes": ("gradient_boosting", {"target": "grade", "trees": 10}),
}
every_case = pytest.mark.parametrize("case", CASES)
linear_cases = pytest.mark.parametrize("case", [case for case in CASES if CASES[case][0] != "gradient_boosting"])

FRAME = houses(240, gaps=True).assign(weight=np.random.default_rng(1).uniform(0.5, 2, 240))


def fit(client, case, table, **changes):
    algorithm, options = CASES[case]
    usual = {"features": FEATURES, "missing": "impute", "cv": {"column": "fold"}}
    return train(client, table, algorithm, **usual | options | changes)


def out_of_fold(client, model):
    return numbers_of(answer(client.get(f"/models/{model['id']}/predictions", params={"on": "cv"})))


@pytest.fixture(scope="module")
def fitted(client):
    """Each case's model on FRAME, with its predictions for FRAME and out of fold."""
    dataset = upload(client, FRAME)
    models = {case: fit(client, case, dataset) for case in CASES}
    return {case: (m, numbers_of(predict(client, m, FRAME)), out_of_fold(client, m)) for case, m in models.items()}


@pytest.fixture(scope="module")
def in_small_blocks(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("blocks"), block_rows=17, samples=False) as server:
        yield server.client, upload(server.client, FRAME)


@every_case
def test_block_size_changes_nothing(fitted, in_small_blocks, case):
    client, dataset = in_small_blocks
    model = fit(client, case, dataset)
    assert_allclose(numbers_of(predict(client, model, FRAME)), fitted[case][1], rtol=1e-9)
    assert_allclose(out_of_fold(client, model), fitted[case][2], rtol=1e-9)


@every_case
def test_the_stored_model_predicts_what_training_fitted(client, fitted, case):
    model = fitted[case][0]
    again = evaluate(client, model, dataset=model["dataset"])["metrics"]
    for name, value in model["metrics"]["train"].items():
        assert again[name] == pytest.approx(value, rel=1e-9), name


@linear_cases
def test_order_and_units_change_nothing(client, fitted, case):
    changed = FRAME.sample(frac=1, random_state=0)[FRAME.columns[::-1]].assign(area=FRAME.area * 1000)
    model = fit(client, case, changed, features=FEATURES[::-1])
    back = np.argsort(changed.index)
    assert_allclose(numbers_of(predict(client, model, changed))[back], fitted[case][1], rtol=1e-6)
    assert_allclose(out_of_fold(client, model)[back], fitted[case][2], rtol=1e-6)


@every_case
def test_out_of_fold_predictions_equal_refits_by_hand(client, case):
    # Fold 0 alone has the level that sorts first, so leaving it out moves the baseline.
    frame = FRAME.copy()
    frame.loc[frame.index[:90:3], "town"] = "Aachen"
    model = fit(client, case, frame)
    refit = fit(client, case, frame[frame.fold != 0], cv=None, positive_class=model["positive_class"])
    by_hand = predict(client, refit, frame[frame.fold == 0], on_unknown="average")
    assert_allclose(out_of_fold(client, model)[frame.fold == 0], numbers_of(by_hand), rtol=1e-6)


@every_case
def test_a_row_gets_the_same_prediction_in_any_form_and_batch(client, fitted, case):
    model, expected, _ = fitted[case]
    query = {"model": model["id"]}
    arrays = FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()
    for result in (
        predict(client, model, arrays, columns=list(FRAME)),
        answer(client.post("/predict", params=query, content=FRAME.to_csv(index=False))),
        answer(client.post("/predict", params=query, content=FRAME.to_parquet())),
        answer(client.post("/predict", json=query | {"dataset": model["dataset"]})),
    ):
        assert (numbers_of(result) == expected).all()
    for row in range(8):
        assert (numbers_of(predict(client, model, FRAME.iloc[[row]])) == expected[[row]]).all()


@every_case
def test_contributions_sum_to_the_prediction(client, fitted, case):
    model, expected, _ = fitted[case]
    result = predict(client, model, FRAME, explain=True)
    totals = result["baseline"] + np.array([sum(row.values()) for row in result["contributions"]])
    if expected.ndim == 1:
        assert_allclose(np.exp(totals) if case == "glm" else totals, expected, rtol=1e-9)
    elif expected.shape[1] == 2:
        assert_allclose(totals, np.log(expected[:, 1] / expected[:, 0]), atol=1e-9)
    else:
        assert np.isfinite(totals).all()
        assert result["predictions"] == [model["classes"][index] for index in expected.argmax(axis=1)]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_same_request_gives_the_same_model(client, fitted, algorithm):
    options = {
        "target": "sold" if algorithm == "logistic" else "y",
        "features": FEATURES,
        "holdout": {"fraction": 0.2},
    } | (UNTUNED["glm"] if algorithm == "glm" else {})
    first, second = (train(client, fitted["ols"][0]["dataset"], algorithm, **options) for _ in range(2))
    for field in ("coefficients", "metrics", "params", "tuning"):
        assert first[field] == second[field]
