"""Seeded small and degenerate tables, under random options: a sound model or a refusal, never a fault."""

import os

import numpy as np
import pandas as pd
import pytest

from tests.calls import answer, evaluate, try_train, upload

ROUNDS = int(os.environ.get("BETAHAT_TEST_ROUNDS", "12"))


def awkward_table(random):
    rows = random.choice([2, 3, 5, 8, 20, 60])
    base = random.normal(size=rows)
    makers = [
        lambda: random.normal(size=rows) * 10.0 ** random.integers(-8, 9),
        lambda: base,
        lambda: 1.7e9 + random.integers(0, 5, rows),
        lambda: np.where(np.arange(rows) == 0, 1e6, 0.0),
        lambda: np.where(random.random(rows) < 0.3, np.nan, base),
        lambda: np.full(rows, 4.0),
        lambda: random.choice(list("abcdefg")[: random.integers(1, 8)], rows),
        lambda: random.choice(np.array(["u", "v", None]), rows),
        lambda: random.random(rows) < 0.5,
    ]
    targets = [
        base + 0.3 * random.normal(size=rows),
        2 * base,
        np.ones(rows),
        base > 0,
        random.integers(0, 3, rows),
    ]
    targets += [random.choice(["p", "q"], rows)] * 2
    columns = {f"c{place}": makers[random.integers(len(makers))]() for place in range(random.integers(1, 6))}
    return pd.DataFrame(columns | {"w": random.integers(0, 4, rows), "y": targets[random.integers(len(targets))]})


def random_options(random, algorithm, frame):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    options = {
        "weights": "w",
        "missing": pick("impute", "drop"),
        "holdout": pick({"every": 3}, {"fraction": 0.3}),
        "cv": pick(None, {"folds": 2}, {"folds": "loo"}, {"folds": 2, "group": "w"}, {"folds": 2, "time": "w"}),
    }
    if algorithm != "gradient_boosting":
        options |= {
            "intercept": False,
            "standardize": False,
            "degree": pick(2, [1, 3]),
            "interactions": [[frame.columns[0], frame.columns[1]]],
            "select": pick({"by": "bic"}, {"by": "holdout"}, {"rule": "1se"}, {"metric": "auc"}, {"by": "p_value"}),
            "bootstrap": 3,
        }
    if algorithm == "logistic":
        options["penalty"] = pick("none", "l1", "l2", "elasticnet")
    if algorithm == "stepwise":
        options["direction"] = pick("forward", "backward")
    return {key: value for key, value in options.items() if random.random() < (0.7 if key == "penalty" else 0.2)}


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_no_table_and_no_options_cause_a_fault(client, seed):
    random = np.random.default_rng(seed)
    frame = awkward_table(random)
    dataset = upload(client, frame, header=True)
    for algorithm in (
        *("ols", "ridge", "lasso", "elasticnet", "logistic", "logistic", "stepwise", "stepwise"),
        *("best_subset", "lars", "bayesian_ridge", *["gradient_boosting"] * (seed % 4 == 0)),
    ):
        options = random_options(random, algorithm, frame)
        response = try_train(client, dataset, algorithm, **options)
        if response.status_code == 422:
            assert response.json()["code"] != "not_converged", (algorithm, options)
            continue
        assert response.status_code == 201, (algorithm, options, response.text)
        model = response.json()
        scored = answer(
            client.post("/predict", json={"model": model["id"], "dataset": dataset, "on_unknown": "average"})
        )
        assert None not in scored["predictions"]
        metric = "accuracy" if model["classes"] else "mse"
        for on in model["metrics"]:
            assert on == "cv" or evaluate(client, model, on=on)["metrics"][metric] is not None, (
                algorithm,
                options,
            )
            assert client.get(f"/models/{model['id']}/predictions", params={"on": on}).status_code == 200
