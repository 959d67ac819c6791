"""Robust and clustered errors and joint tests, against statsmodels and the sandwich written out."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from tests.calls import by_term
from tests.in_process import column, fit, stored
from tests.inference.designs import FEATURES, FRAME, SOLD, logit, terms_of, written_out

CLUSTERED = {"cluster": "street"}
every_kind = pytest.mark.parametrize("errors", ["classical", "hc0", "hc1", "hc2", "hc3", CLUSTERED], ids=str)


@pytest.fixture(scope="module")
def table():
    return stored(FRAME)


def least_squares(frame, errors, features=FEATURES, weights=1.0):
    model = sm.WLS(frame.y, terms_of(frame, features), weights)
    if errors == CLUSTERED:
        return model.fit(cov_type="cluster", cov_kwds={"groups": frame.street}, use_t=True)
    return model.fit(cov_type="nonrobust" if errors == "classical" else errors.upper(), use_t=True)


def sandwich(bread, scores, leverages, errors):
    """R's `vcovHC` and `vcovCL`, from the inverse information and each row's score and leverage."""
    if errors == "classical":
        return bread
    if errors == CLUSTERED:
        sums = np.array([scores[FRAME.street == street].sum(axis=0) for street in range(25)])
        return bread @ sums.T @ sums @ bread * 25 / 24
    factors = {"hc0": 1, "hc1": 300 / (300 - 5), "hc2": 1 / (1 - leverages), "hc3": 1 / (1 - leverages) ** 2}
    return bread @ (scores.T * factors[errors]) @ scores @ bread


def joint(model):
    return {test["feature"]: (test["df"], test["statistic"], test["p_value"]) for test in model["tests"]}


def chi_square(estimates, covariance, members):
    statistic = estimates[members] @ np.linalg.solve(covariance[np.ix_(members, members)], estimates[members])
    return pytest.approx((len(members), statistic, stats.chi2.sf(statistic, len(members))), rel=1e-6)


@every_kind
@pytest.mark.parametrize("features", [FEATURES, [*FEATURES, "agent"]], ids=["dummies", "codes"])
@pytest.mark.parametrize("weights", [None, "share"])
def test_least_squares_errors_drive_every_test_and_interval(table, errors, features, weights):
    expected = least_squares(FRAME, errors, features, FRAME[weights] if weights else 1.0)
    model = fit(table, "ols", features=features, errors=errors, weights=weights, cv=None)
    assert_allclose(column(model, "std_error"), expected.bse, rtol=1e-8)
    assert_allclose(column(model, "p_value"), expected.pvalues, rtol=1e-6)
    assert_allclose(column(model, "interval"), expected.conf_int(), rtol=1e-7)
    town = expected.f_test(np.eye(len(expected.params))[3:5])
    assert joint(model)["town"] == pytest.approx((2, town.fvalue, town.pvalue), rel=1e-7)
    if features == FEATURES:
        overall = model["statistics"]["f"], model["statistics"]["f_p_value"]
        assert overall == pytest.approx((expected.fvalue, expected.f_pvalue), rel=1e-6, abs=0)


@every_kind
@pytest.mark.parametrize("weights", [None, "share"])
def test_errors_of_two_classes(table, errors, weights):
    scaled = np.asarray(FRAME[weights] / FRAME[weights].mean()) if weights else np.ones(300)
    expected, x = logit(var_weights=scaled).fit(tol=1e-13), terms_of().to_numpy()
    p, estimates = expected.fittedvalues.to_numpy(), expected.params.to_numpy()
    bread = np.linalg.inv((x.T * scaled * p * (1 - p)) @ x)
    leverages = scaled * p * (1 - p) * np.vecdot(x @ bread, x)
    covariance = sandwich(bread, x * (scaled * (SOLD.to_numpy() - p))[:, None], leverages, errors)
    model = fit(table, "logistic", "sold", features=FEATURES, errors=errors, weights=weights, cv=None)
    spreads = np.sqrt(covariance.diagonal())
    assert_allclose(column(model, "std_error"), spreads, rtol=1e-6)
    assert_allclose(column(model, "p_value"), 2 * stats.norm.sf(abs(estimates / spreads)), rtol=1e-5)
    assert_allclose([column(model, "ratio"), column(model, "odds_ratio")], [np.exp(estimates)] * 2, rtol=1e-6)
    interval = estimates[:, None] + np.outer(spreads, stats.norm.ppf([0.025, 0.975]))
    assert_allclose(column(model, "ratio_interval"), np.exp(interval), rtol=1e-6)
    assert joint(model)["town"] == chi_square(estimates, covariance, [3, 4])


@every_kind
@pytest.mark.parametrize(
    ("family", "target", "reference"),
    [("poisson", "count", sm.families.Poisson()), ("gamma", "share", sm.families.Gamma(sm.families.links.Log()))],
)
def test_errors_of_a_glm(table, errors, family, target, reference):
    expected = sm.GLM(FRAME[target], terms_of(), reference).fit(tol=1e-13)
    scores, leverages = expected.model.score_obs(expected.params), expected.get_hat_matrix_diag(observed=False)
    covariance = sandwich(expected.cov_params().to_numpy(), scores, leverages, errors)
    model = fit(table, "glm", target, family=family, features=FEATURES, errors=errors, cv=None)
    assert_allclose(column(model, "std_error"), np.sqrt(covariance.diagonal()), rtol=1e-6)


@every_kind
def test_errors_of_many_classes(table, errors):
    x = terms_of().to_numpy()
    expected = sm.MNLogit(FRAME.grade.astype("category").cat.codes.to_numpy(), x).fit(disp=False, tol=1e-12)
    estimates, bread = expected.params.T.ravel(), expected.cov_params()
    # A row's leverage is its share of the information, averaged over the two free classes.
    informations = [
        np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row))
        for p, row in zip(expected.predict()[:, 1:], x, strict=True)
    ]
    leverages = np.einsum("nij,ji->n", informations, bread) / 2
    covariance = sandwich(bread, expected.model.score_obs(estimates), leverages, errors)
    model = fit(table, "logistic", "grade", features=FEATURES, errors=errors, cv=None)
    assert_allclose(column(model, "std_error")[-10:], np.sqrt(covariance.diagonal()), rtol=1e-6)
    assert joint(model)["town"] == chi_square(estimates, covariance, [3, 4, 8, 9])


@every_kind
@pytest.mark.parametrize(("algorithm", "target"), [("ols", "y"), ("logistic", "sold"), ("logistic", "grade")])
def test_counts_give_the_errors_of_the_rows_written_out(table, errors, algorithm, target):
    options = {"features": FEATURES, "errors": errors, "cv": None}
    counted = fit(table, algorithm, target, weights="count", weights_are="frequency", **options)
    repeated = fit(written_out(), algorithm, target, **options)
    for field in ("std_error", "p_value"):
        assert_allclose(column(counted, field), column(repeated, field), rtol=1e-6)
    assert counted["statistics"] == pytest.approx(repeated["statistics"])


@pytest.mark.parametrize("split", [{"cv": {"group": "street"}}, {"holdout": {"fraction": 0.3, "group": "street"}}])
def test_a_group_clusters_the_errors_of_the_rows_that_train(table, split):
    model = fit(table, "ols", features=FEATURES, **split)
    trained = FRAME.drop(model.validation["holdout"].positions) if "holdout" in split else FRAME
    assert model["params"]["errors"] == CLUSTERED
    assert_allclose(column(model, "p_value"), least_squares(trained, CLUSTERED).pvalues, rtol=1e-6)


def test_survey_weights_get_hc3_errors(table):
    model = fit(table, "ols", features=FEATURES, weights="share", weights_are="sampling")
    assert (model["params"]["weights_are"], model["params"]["errors"]) == ("sampling", "hc3")
    assert_allclose(column(model, "std_error"), least_squares(FRAME, "hc3", weights=FRAME.share).bse, rtol=1e-8)


@pytest.mark.parametrize("algorithm", ["stepwise", "best_subset"])
def test_a_chosen_subset_has_the_errors_that_were_asked_for(table, algorithm):
    model = fit(table, algorithm, features=[*FEATURES, "noise"], errors=CLUSTERED, cv=None)
    chosen = [entry["name"] for entry in model["inputs"]]
    assert_allclose(column(model, "std_error"), least_squares(FRAME, CLUSTERED, chosen).bse, rtol=1e-8)


def test_joint_tests_are_those_of_drop1(table):
    model = fit(table, "ols", features=FEATURES, interactions=[["town", "age"]], cv=None)
    full, *smaller = (
        sm.OLS.from_formula(f"y ~ {terms}", FRAME).fit()
        for terms in ("area + town * age", "town * age", "area + town + age")
    )
    expected = [full.compare_f_test(without) for without in smaller]
    assert_allclose(list(joint(model).values()), [(df, f, p) for f, p, df in expected], rtol=1e-7)


def test_a_joint_test_of_more_levels_than_clusters_is_undefined(table):
    model = fit(table, "ols", features=["area", "agent"], errors=CLUSTERED, cv=None)
    assert joint(model)["agent"] == (39, None, None)


@pytest.mark.parametrize(("algorithm", "target"), [("ols", "y"), ("logistic", "sold")])
def test_a_comparison_of_single_clusters_gets_no_test(table, algorithm, target):
    model = fit(table, algorithm, target, features=["town"], errors={"cluster": "town"}, cv=None)
    assert list(by_term(model, "p_value").values()) == [None] * 3
    assert joint(model)["town"] == (2, None, None)


def test_each_category_names_its_baseline(table):
    model = fit(table, "ols", features=["town", "garden"], cv=None)
    assert [entry["baseline"] for entry in model["inputs"]] == ["Aix", False]
    assert "town=Aix" not in by_term(model)
