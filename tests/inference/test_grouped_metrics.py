"""Intervals of metrics, and comparisons, allow for groups of rows that are alike."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from betahat.metrics.binary import Binary
from betahat.metrics.comparison import compare_auc
from betahat.metrics.scored import Scored
from tests.calls import evaluate, numbers_of, predict, train, upload

GROUPS, SIZE = 40, 15


def streets(seed):
    """`a` and `b` are equally good features, and `noise` is none. All three belong to the street."""
    random, street = np.random.default_rng(seed), np.arange(GROUPS).repeat(SIZE)
    a, b, noise, own = random.normal(size=(4, GROUPS))[:, street] + random.normal(0, 0.3, (4, len(street)))
    y, share = a + b + own, random.uniform(0.5, 2, len(street))
    return pd.DataFrame({"a": a, "b": b, "noise": noise, "y": y, "sold": y > 0, "street": street, "share": share})


def test_squared_errors_are_compared_as_by_clustered_least_squares(client):
    frame = streets(0).assign(late=lambda frame: frame.street >= 25)
    options = {"weights": "share", "holdout": {"column": "late", "value": True}, "cv": {"group": "street"}}
    dataset, held_out = upload(client, frame), frame[frame.late]
    models = [train(client, dataset, "ols", features=[feature], **options) for feature in "ab"]
    first, second = ((held_out.y - numbers_of(predict(client, model, held_out))) ** 2 for model in models)
    regression = sm.WLS(first - second, np.ones(len(held_out)), held_out.share)
    expected = regression.fit(cov_type="cluster", cov_kwds={"groups": held_out.street}, use_t=True)

    comparison = evaluate(client, models[0], compare=models[1]["id"])["comparison"]
    assert comparison["interval"] == pytest.approx(expected.conf_int().iloc[0].tolist())
    assert comparison["p_value"] == pytest.approx(expected.pvalues.iloc[0])


def test_an_aucs_interval_is_that_of_its_pairs(client):
    frame = streets(1).assign(late=lambda frame: frame.street >= 20)
    options = {"holdout": {"column": "late", "value": True}, "cv": {"group": "street"}}
    model, held_out = train(client, frame, "logistic", "sold", features=["a"], **options), frame[frame.late]
    positives, negatives = held_out[held_out.sold], held_out[~held_out.sold]
    wins = np.greater.outer(positives.a.to_numpy(), negatives.a.to_numpy())
    # Each pair counts towards the street of its positive, and that of its negative.
    excess = (wins - wins.mean()) / wins.size
    totals = np.bincount(np.r_[positives.street, negatives.street], np.r_[excess.sum(axis=1), excess.sum(axis=0)])
    margin = stats.t(18).ppf(0.975) * np.sqrt(totals @ totals * 20 / 18)

    for metrics in (model["metrics"]["holdout"], evaluate(client, model)["metrics"]):
        assert metrics["auc_interval"] == pytest.approx([wins.mean() - margin, wins.mean() + margin])


def test_out_of_fold_intervals_cover_as_often_as_they_say():
    misses = np.zeros(2)
    for seed in range(200):
        frame = streets(seed)
        street = frame.street.to_numpy()
        noise = Scored(frame.sold.to_numpy().astype(int), frame.noise.to_numpy(), folds=street % 5, clusters=street)
        low, high = Binary(noise, 0.0, probabilities=False).metrics()["auc_interval"]
        first, second = (replace(noise, predicted=frame[feature].to_numpy()) for feature in "ab")
        misses += not low < 0.5 < high, compare_auc(first, second).described()["p_value"] < 0.05
    # With 5% expected, 200 tables have a standard error of 1.5%.
    assert ((misses > 2) & (misses < 22)).all(), misses
