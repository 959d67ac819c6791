"""`auto` finds the kind of model that made the data."""

import numpy as np
import pandas as pd
import pytest

from tests.calls import FEATURES, answer, houses, refusal, upload

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.uniform(-2, 2, (400, 3)), columns=["a", "b b", "c`"])
NOISE = RANDOM.normal(0, 0.3, len(X))
A, B = X["a"], X["b b"]


def try_auto(client, frame, **options):
    return client.post("/train", json={"dataset": upload(client, frame), "target": "y", "cv": 3} | options)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (A**2 + B + NOISE, "ns("),
        (np.exp(A + B + NOISE / 3), "log(y)|'glm'"),
        (np.sign(A * B) + NOISE, "gradient_boosting"),
    ],
    ids=["curved", "multiplicative", "interacting"],
)
def test_it_chooses_the_shape_of_the_truth(client, y, expected):
    model = answer(try_auto(client, X.assign(y=y)), 201)
    [chosen] = [entry for entry in model["leaderboard"] if entry["chosen"]]
    assert any(word in str(chosen["request"]) for word in expected.split("|"))
    assert model["algorithm"] == model["request"]["algorithm"] == chosen["algorithm"]


@pytest.mark.parametrize(("target", "metric"), [("y", "mse"), ("sold", "auc")])
def test_each_entry_can_be_sent_as_it_is_and_has_the_same_rows_and_folds(client, target, metric):
    model = answer(try_auto(client, houses(gaps=True), target=target, features=FEATURES, weights="area"), 201)
    values, dealt = [entry["value"] for entry in model["leaderboard"]], set()
    assert values == sorted(values, reverse=metric == "auc")
    assert model["algorithm"] != "gradient_boosting"
    for entry in model["leaderboard"]:
        again = answer(client.post("/train", json=entry["request"]), 201)
        assert again["metrics"]["cv"][metric] == pytest.approx(entry["value"])
        assert entry["difference"] == pytest.approx(entry["value"] - values[0], abs=1e-12)
        predictions = answer(client.get(f"/models/{again['id']}/predictions"))
        dealt.add((*predictions["rows"], *predictions["folds"]))
    assert len(dealt) == 1


def test_a_candidate_that_fails_is_skipped_and_named(client):
    model = answer(
        try_auto(client, X.assign(y=A + NOISE), among=["lasso", "gradient_boosting"], limits={"a": [0, 2]}), 201
    )
    assert [entry["algorithm"] for entry in model["leaderboard"]] == ["lasso"]
    assert [w["message"][:27] for w in model["warnings"] if w["code"] == "skipped"] == ["Skipped `gradient_boosting`"]


def test_it_needs_rows_to_compare_on_and_something_to_try(client):
    assert "`holdout`" in refusal(try_auto(client, X.assign(y=A), cv=False), "nothing_to_tune_on")
    assert "`among`" in refusal(try_auto(client, X.assign(y=A), among=["logistic"]), "invalid_option")


def test_a_target_of_ones_and_twos_is_taken_for_classes(client):
    model = answer(try_auto(client, X.assign(y=1 + (A + 3 * NOISE > 0))), 201)
    assert (sorted(model["classes"]), model["headline"]["metric"]) == ([1, 2], "auc")


def test_like_with_auto_compares_afresh(client):
    first = answer(try_auto(client, X.assign(y=A**2 + NOISE), among=["ridge"]), 201)
    straight = upload(client, X.assign(y=A + NOISE))
    again = answer(client.post("/train", json={"like": first["id"], "dataset": straight, "algorithm": "auto"}), 201)
    assert "ns(" in first["request"]["formula"]
    assert {"formula" in entry["request"] for entry in again["leaderboard"]} == {True, False}


def test_an_option_of_one_algorithm_is_not_offered_back(client):
    assert "Did you mean 'degree'" not in refusal(try_auto(client, X.assign(y=A), degree=2), "invalid_request")
