"""Seeded random scores, with ties and weights, measured by scikit-learn and by the definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from betahat.metrics.comparison import compare_auc, compare_squared_errors
from betahat.metrics.evaluation import Outcome, baseline, evaluate
from betahat.metrics.scored import Scored

TWO_CLASSES = Outcome([0, 1], probabilities=True, numeric=False)


def random_scores(seed, rows=80):
    random = np.random.default_rng(seed)
    actual = (random.random(rows) < 0.35).astype(np.int8)
    scores = special.expit(random.normal(actual * (-1) ** (seed // 4), 1)).round(1 + 8 * (seed % 2)).clip(0.013, 0.987)
    return Scored(actual, scores, random.uniform(0.1, 3, rows) if seed % 4 > 1 else None)


def placements(actual, scores):
    """Each positive's and each negative's share of won pairs, straight from the definition."""
    pairs = (np.sign(scores[actual == 1][:, None] - scores[actual == 0]) + 1) / 2
    return pairs.mean(axis=1), pairs.mean(axis=0)


@pytest.mark.parametrize("seed", range(8))
def test_two_classes(seed):
    scored = random_scores(seed)
    y, p, weighted = scored.actual, scored.predicted, {"sample_weight": scored.weights}
    result, called = evaluate(scored, TWO_CLASSES, 0.4, 1000), p >= 0.4
    fpr, tpr, thresholds = sk.roc_curve(y, p, drop_intermediate=False, **weighted)
    expected = {
        "auc": sk.roc_auc_score(y, p, **weighted),
        "average_precision": sk.average_precision_score(y, p, **weighted),
        "log_loss": sk.log_loss(y, p, **weighted),
        "brier": sk.brier_score_loss(y, p, **weighted),
        "f1": sk.f1_score(y, called, **weighted),
        "precision": sk.precision_score(y, called, **weighted),
        "specificity": sk.recall_score(y, called, pos_label=0, **weighted),
        "ks": abs(tpr - fpr).max(),
    }
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected)
    assert_allclose(result["confusion_matrix"]["counts"], sk.confusion_matrix(y, called, **weighted))
    assert_allclose(list(result["roc"].values()), [fpr, tpr, thresholds], atol=1e-12)
    assert_allclose(result["precision_recall"]["precision"], sk.precision_recall_curve(y, p, **weighted)[0][-2::-1])
    assert (tpr - fpr)[thresholds == result["best_threshold"]] == pytest.approx((tpr - fpr)[1:].max(), abs=1e-12)


@pytest.mark.parametrize("seed", [0, 1, 4, 5])
def test_delong_intervals_and_comparisons(seed):
    first = random_scores(seed)
    second = Scored(first.actual, (first.predicted + np.random.default_rng(9).normal(0, 0.3, 80)).round(1))
    ours, theirs = placements(first.actual, first.predicted), placements(first.actual, second.predicted)
    margin = stats.norm.ppf(0.975) * np.sqrt(sum(side.var(ddof=1) / len(side) for side in ours))
    interval = evaluate(first, TWO_CLASSES, 0.5, 10)["metrics"]["auc_interval"]
    assert interval == pytest.approx([ours[0].mean() - margin, ours[0].mean() + margin])
    error = np.sqrt(sum((a - b).var(ddof=1) / len(a) for a, b in zip(ours, theirs, strict=True)))
    difference = ours[0].mean() - theirs[0].mean()
    comparison = compare_auc(first, second).described()
    assert comparison["difference"] == pytest.approx(difference)
    assert comparison["p_value"] == pytest.approx(2 * stats.norm.sf(abs(difference) / error))


def test_thinning_keeps_the_ends_and_the_area():
    scored = random_scores(1, rows=5000)
    result = evaluate(scored, TWO_CLASSES, 0.5, 50)
    assert len(result["roc"]["fpr"]) == 50
    assert [result["roc"][axis][end] for axis in ("fpr", "tpr") for end in (0, -1)] == [0, 1, 0, 1]
    assert result["metrics"]["auc"] == pytest.approx(sk.roc_auc_score(scored.actual, scored.predicted))
    observed, predicted = calibration_curve(scored.actual, scored.predicted, n_bins=10)
    assert_allclose([result["calibration"]["observed"], result["calibration"]["predicted"]], [observed, predicted])
    assert result["lift"]["lift"][-1] == 1


def test_several_classes():
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 90)
    p = special.softmax(random.normal(size=(90, 3)) + np.eye(3)[y], axis=1)
    outcome = Outcome(list("abc"), probabilities=True, numeric=False)
    result = evaluate(Scored(y, p), outcome, 0.5, 100)
    assert result["metrics"]["auc"] == pytest.approx(sk.roc_auc_score(y, p, multi_class="ovr"))
    assert result["metrics"]["f1"] == pytest.approx(sk.f1_score(y, p.argmax(axis=1), average="macro"))
    assert result["metrics"]["log_loss"] == pytest.approx(sk.log_loss(y, p))
    assert (result["confusion_matrix"]["counts"] == sk.confusion_matrix(y, p.argmax(axis=1))).all()
    shares = np.bincount(y) / 90
    constant = baseline(Scored(y, p), outcome, 0.5, shares)
    assert [constant[key] for key in ("accuracy", "log_loss", "auc")] == pytest.approx(
        [shares.max(), stats.entropy(shares), 0.5]
    )


def test_regression():
    y, error, other, weights = np.random.default_rng(0).uniform(0.1, 2, (4, 50))
    result = evaluate(Scored(y, y + error - 1, weights), Outcome([], probabilities=False, numeric=True), 0.5, 10)
    for name, measure in {
        "mse": sk.mean_squared_error,
        "mae": sk.mean_absolute_error,
        "r2": sk.r2_score,
    }.items():
        assert result["metrics"][name] == pytest.approx(measure(y, y + error - 1, sample_weight=weights))
    assert [result["residuals"][key] for key in ("q1", "median", "q3")] == pytest.approx(
        np.percentile(1 - error, [25, 50, 75])
    )
    histogram = result["residuals"]["histogram"]
    assert (histogram["counts"] == np.histogram(y - (y + error - 1), histogram["edges"])[0]).all()
    expected = stats.ttest_rel(error**2, other**2)
    comparison = compare_squared_errors(Scored(y, y + error), Scored(y, y + other)).described()
    assert [comparison["p_value"], *comparison["interval"]] == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )
