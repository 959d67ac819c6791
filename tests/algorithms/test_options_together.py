"""One option changes what another should default to."""

import numpy as np
import pandas as pd
import pytest

from tests.calls import FEATURES, answer, by_term, evaluate, houses, train, upload, warned


@pytest.mark.parametrize(
    ("options", "by"),
    [
        ({"holdout": {"fraction": 0.2, "group": "street"}}, "cv"),
        ({"weights": "area", "weights_are": "sampling"}, "cv"),
        ({"weights": "area", "weights_are": "sampling", "cv": False}, "aic"),
        ({"weights": "area"}, "aic"),
    ],
)
def test_subsets_are_cross_validated_where_aic_overcounts_the_evidence(client, options, by):
    frame = houses().assign(street=np.arange(120) // 4)
    assert train(client, frame, "best_subset", features=FEATURES, **options)["tuning"]["by"] == by


def test_auto_takes_a_count_with_an_offset_for_a_rate(client):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.uniform(-1, 1, 200), "years": random.uniform(0.1, 20, 200)})
    frame["y"] = random.poisson(frame.years * np.exp(0.5 * frame.x))
    request = {"dataset": upload(client, frame), "formula": "y ~ x + offset(log(years))", "cv": 3}
    model = answer(client.post("/train", json=request), 201)
    assert model["request"]["family"] == "poisson"
    assert by_term(model)["x"] == pytest.approx(0.5, abs=0.1)


def test_like_takes_a_threshold_in_place_of_costs_and_the_reverse(client):
    costs = {"fn": 5, "fp": 1}
    first = train(client, houses(), "logistic", "sold", features=FEATURES, costs=costs)
    second = answer(client.post("/train", json={"like": first["id"], "threshold": 0.7}), 201)
    third = answer(client.post("/train", json={"like": second["id"], "costs": costs}), 201)
    assert first["threshold"] == third["threshold"] < second["threshold"] == 0.7


@pytest.mark.parametrize(("cv", "columns"), [({"group": "street"}, ["street"]), (5, None)])
def test_a_comparison_warns_where_it_cannot_allow_for_groups(client, cv, columns):
    dataset = upload(client, houses().assign(street=np.arange(120) // 4))
    first, second = (train(client, dataset, "ols", features=[feature], cv=cv) for feature in ("area", "age"))
    assert warned(evaluate(client, first, compare=second["id"]), "dependent_rows") is None
    assert warned(evaluate(client, first, compare=second["id"], on="train"), "dependent_rows") == columns
