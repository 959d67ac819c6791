"""Class weights, Firth's correction, limits and penalty factors, against other solvers of the same objectives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from betahat.errors import Invalid
from tests.calls import by_term, houses, warned
from tests.in_process import column, fit, stored
from tests.inference.designs import FEATURES, FRAME, SOLD, logit, terms_of

X = terms_of().to_numpy()
SPREADS = X.std(axis=0)
# The request, and the weights of the mean loss's L1 and L2 penalties.
PENALISED = {
    "ridge": ("ridge", {"alpha": 60}, 0, 0.2),
    "lasso": ("lasso", {"alpha": 0.05}, 0.05, 0),
    "elasticnet": ("elasticnet", {"alpha": 0.1}, 0.05, 0.05),
    "l2": ("logistic", {"target": "sold", "C": 1 / 30}, 0, 0.1),
    "l1": ("logistic", {"target": "sold", "C": 1 / 6, "penalty": "l1"}, 0.02, 0),
}
BOUNDED = PENALISED | {"ols": ("ols", {}, 0, 0), "logistic": ("logistic", {"target": "sold"}, 0, 0)}


@pytest.fixture(scope="module")
def table():
    return stored(FRAME)


def has_p_values(model):
    return np.isfinite(column(model, "p_value")).any() or bool(model["tests"])


def minimum(algorithm, l1, l2, factors=1.0, lower=-np.inf, upper=np.inf):
    """The slopes by L-BFGS-B, with each standardised one split into its positive and its negative part."""
    z = (X - X.mean(axis=0))[:, 1:] / SPREADS[1:]
    lower, upper = lower * SPREADS[1:], upper * SPREADS[1:]

    def objective(point):
        slopes = point[1:5] - point[5:]
        linear = point[0] + z @ slopes
        if algorithm == "logistic":
            losses, residuals = np.logaddexp(0, linear) - SOLD.to_numpy() * linear, special.expit(linear) - SOLD
        else:
            losses, residuals = (linear - FRAME.y.to_numpy()) ** 2 / 2, linear - FRAME.y
        pull, hold = residuals.to_numpy() @ z / len(z) + l2 * factors * slopes, l1 * factors
        penalty = np.sum(hold * (point[1:5] + point[5:]) + l2 * factors * slopes**2 / 2)
        return losses.mean() + penalty, np.r_[residuals.mean(), hold + pull, hold - pull]

    bounds = [(None, None), *np.maximum(np.c_[np.r_[lower, -upper], np.r_[upper, -lower]], 0)]
    point = optimize.minimize(objective, np.zeros(9), jac=True, bounds=bounds, tol=1e-15).x
    return (point[1:5] - point[5:]) / SPREADS[1:]


@pytest.mark.parametrize(
    ("target", "class_weight"), [("sold", "balanced"), ("sold", {"yes": 4}), ("grade", "balanced"), ("grade", {"b": 3})]
)
def test_class_weights_are_scikit_learns_and_leave_the_metrics_unweighted(table, target, class_weight):
    expected = LogisticRegression(C=0.01, class_weight=class_weight, solver="newton-cholesky", tol=1e-12)
    expected.fit(X[:, 1:], FRAME[target])
    options = {"class_weight": class_weight, "C": 0.01, "standardize": False}
    model = fit(table, "logistic", target, features=FEATURES, **options)
    assert_allclose(column(model).reshape(-1, 5)[:, 1:], expected.coef_, rtol=1e-5)
    unweighted = log_loss(FRAME[target], expected.predict_proba(X[:, 1:]))
    assert model["metrics"]["train"]["log_loss"] == pytest.approx(unweighted)


@pytest.mark.parametrize("algorithm", ["logistic", "stepwise"])
def test_an_unpenalised_fit_with_class_weights_has_no_p_values(table, algorithm):
    model = fit(table, algorithm, "sold", features=FEATURES, class_weight={"yes": 4})
    assert_allclose(column(model), logit(var_weights=1 + 3 * SOLD).fit().params, rtol=1e-6)
    assert not has_p_values(model)


def test_class_weights_move_the_odds_of_boosting():
    table = {"x": [0, 1] * 100, "y": [0, 0, 1, 1] * 50}
    model = fit(table, "gradient_boosting", class_weight={"1": 3}, trees=5, cv=None)
    assert model["metrics"]["train"]["brier"] == pytest.approx((0.75**2 + 0.25**2) / 2)


@pytest.mark.parametrize("counts", [(7, 3, 2, 8), (7, 3, 0, 8), (9, 0, 0, 6)])
def test_firth_adds_a_half_to_each_cell_of_a_table(counts):
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": counts})
    a, b, c, d = np.add(counts, 0.5)
    for model in (
        fit(cells, "logistic", penalty="firth", weights="n"),
        fit(cells.loc[cells.index.repeat(counts), ["x", "y"]], "logistic", penalty="firth"),
    ):
        assert column(model) == pytest.approx([np.log(b / a), np.log(a * d / (b * c))])


SEPARATED = FRAME[:40].assign(sold=lambda rows: rows.sold.mask(rows.town == "Cork", "no"))
# With three rows of a level in a fold, the corrected likelihood is nearly flat along some of the levels.
SPARSE = houses(120, seed=26).assign(town=[f"a{row % 30}" for row in range(120)])


@pytest.mark.parametrize("frame", [SEPARATED, SPARSE], ids=["separated", "sparse"])
def test_firth_solves_its_modified_score_equations(frame):
    model, x = fit(frame, "logistic", "sold", features=FEATURES, penalty="firth"), terms_of(frame).to_numpy()
    p = special.expit(x @ column(model))
    covariance = np.linalg.inv((x.T * p * (1 - p)) @ x)
    leverages = p * (1 - p) * np.vecdot(x @ covariance, x)
    assert_allclose(((frame.sold == "yes") - p + leverages * (0.5 - p)) @ x, 0, atol=1e-6)
    assert_allclose(column(model, "std_error"), np.sqrt(covariance.diagonal()), rtol=1e-6)


@pytest.mark.parametrize("case", BOUNDED)
def test_limits_hold_a_term_or_a_whole_column_in_original_units(table, case):
    algorithm, options, l1, l2 = BOUNDED[case]
    limits = {"area": [None, 0.01], "age": [0.002, None], "town": [-0.05, 0.3]}
    model = fit(table, algorithm, features=FEATURES, limits=limits, **options)
    lower, upper = np.array([[-np.inf, 0.002, -0.05, -0.05], [0.01, np.inf, 0.3, 0.3]])
    assert_allclose(column(model)[1:], minimum(algorithm, l1, l2, lower=lower, upper=upper), atol=1e-6)
    assert not has_p_values(model)


def test_a_limit_that_is_not_reached_leaves_the_tests(table):
    model = fit(table, "ols", features=FEATURES, limits={"area": [0, None], "town=Bern": [-9, 9]})
    assert_allclose(column(model, "p_value"), sm.OLS(FRAME.y, X).fit().pvalues, rtol=1e-7)


def test_a_limit_on_a_power_is_in_original_units():
    x = np.arange(10.0, 30)
    y = (x - 15) ** 2 + np.sin(x)
    expected = optimize.lsq_linear(np.vander(x, 3, increasing=True), y, ([-np.inf, -5, -np.inf], np.inf), "bvls")
    assert_allclose(column(fit({"x": x, "y": y}, "ols", degree=2, limits={"x": [-5, None]})), expected.x, rtol=1e-7)


@pytest.mark.parametrize("case", PENALISED)
def test_penalty_factors_multiply_the_penalty_and_are_not_rescaled(table, case):
    algorithm, options, l1, l2 = PENALISED[case]
    model = fit(table, algorithm, features=FEATURES, penalty_factors={"age": 0, "area": 3, "town=Bern": 0.5}, **options)
    assert_allclose(column(model)[1:], minimum(algorithm, l1, l2, np.array([3, 0, 0.5, 1])), atol=1e-6)


@pytest.mark.parametrize(("algorithm", "target"), [("stepwise", "y"), ("best_subset", "y"), ("stepwise", "sold")])
@pytest.mark.parametrize("by", ["bic", "cv"])
def test_a_subset_always_keeps_a_feature_whose_factor_is_zero(table, algorithm, target, by):
    options = {"features": [*FEATURES, "noise"], "select": by, "max_features": 2}
    assert "noise" not in by_term(fit(table, algorithm, target, **options))
    kept = fit(table, algorithm, target, penalty_factors={"noise": 0}, **options)
    assert list(by_term(kept)) == ["(intercept)", "area", "noise"]


@pytest.mark.parametrize(("algorithm", "options"), [("ols", {}), ("ridge", {"alpha": 1e-9})])
def test_a_refit_is_judged_on_the_holdout_and_fitted_to_every_row(table, algorithm, options):
    model = fit(table, algorithm, features=FEATURES, holdout={"every": 3, "refit": True}, **options)
    held_out = np.arange(300) % 3 == 0
    residuals = FRAME.y[held_out] - sm.OLS(FRAME.y[~held_out], X[~held_out]).fit().predict(X[held_out])
    assert model["metrics"]["holdout"]["mse"] == pytest.approx(np.mean(residuals**2))
    assert_allclose(column(model), sm.OLS(FRAME.y, X).fit().params, rtol=1e-7)


@pytest.mark.parametrize("algorithm", ["lasso", "lars", "stepwise", "best_subset"])
def test_a_refit_keeps_what_the_holdout_chose(table, algorithm):
    options = {"features": [*FEATURES, "noise", "garden", "share"], "select": "holdout"}
    judged, refitted = (fit(table, algorithm, holdout={"every": 3, "refit": on}, **options) for on in (False, True))
    chosen = {"lasso": "alpha", "lars": "step"}.get(algorithm, "size")
    assert refitted["params"][chosen] == judged["params"][chosen]
    assert refitted["rows"]["train"] == 300
    assert warned(refitted, "optimistic") is not None


@pytest.mark.parametrize(
    ("algorithm", "options", "pointer"),
    [
        ("ols", {"weights_are": "sampling"}, "/weights_are"),
        ("ols", {"weights": "share", "weights_are": "frequency"}, "/weights_are"),
        ("ols", {"class_weight": "balanced"}, "/class_weight"),
        ("logistic", {"target": "sold", "class_weight": {"maybe": 2}}, "/class_weight"),
        ("logistic", {"target": "sold", "class_weight": "balanced", "errors": "hc1"}, "/errors"),
        ("lasso", {"errors": "hc1"}, "/errors"),
        ("ols", {"errors": {"cluster": "road"}}, "/errors/cluster"),
        ("logistic", {"target": "grade", "penalty": "firth"}, "/penalty"),
        ("logistic", {"target": "grade", "limits": {"age": [0, 1]}}, "/limits"),
        ("lars", {"limits": {"age": [0, 1]}}, "/limits"),
        ("ols", {"limits": {"aeg": [0, 1]}}, "/limits"),
        ("ols", {"penalty_factors": {"age": 0}}, "/penalty_factors"),
        ("stepwise", {"penalty_factors": {"age": 2}}, "/penalty_factors"),
        ("ols", {"threshold": 0.3}, "/threshold"),
        ("logistic", {"target": "sold", "threshold": 3}, "/threshold"),
        ("logistic", {"target": "sold", "costs": {"fn": 5, "fp": 1}, "cv": None}, "/costs"),
    ],
)
def test_an_option_that_makes_no_sense_is_refused_by_name(table, algorithm, options, pointer):
    with pytest.raises(Invalid) as refused:
        fit(table, algorithm, features=FEATURES, **options)
    assert refused.value.pointer.startswith(pointer)
