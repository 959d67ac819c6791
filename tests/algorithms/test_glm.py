"""Generalised linear models against statsmodels, and their families in stepwise and boosting."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance

from betahat.families.tweedie import Poisson
from betahat.metrics.regression import errors
from betahat.metrics.scored import Scored
from tests.calls import by_term, evaluate, numbers_of, predict, refusal, train, try_predict, try_train, warned
from tests.in_process import column, fit

FAMILIES = {
    "poisson": ({"family": "poisson"}, sm.families.Poisson()),
    "quasipoisson": ({"family": "quasipoisson"}, sm.families.Poisson()),
    "gamma": ({"family": "gamma"}, sm.families.Gamma(sm.families.links.Log())),
    "tweedie": ({"family": "tweedie", "power": 1.3}, sm.families.Tweedie(var_power=1.3)),
    "logit": ({"family": "binomial"}, sm.families.Binomial()),
    "probit": ({"family": "binomial", "link": "probit"}, sm.families.Binomial(sm.families.links.Probit())),
    "cloglog": ({"family": "binomial", "link": "cloglog"}, sm.families.Binomial(sm.families.links.CLogLog())),
}
FEATURES = ["a", "b", "g"]


def claims(seed, family="poisson", rows=300, level=0.5):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "noise"])
    frame = frame.assign(g=random.choice(list("pqr"), rows), years=random.uniform(0.2, 3, rows))
    frame["w"] = random.integers(1, 9, rows)
    means = frame.years * np.exp(level + 0.5 * frame.a - 0.3 * frame.b + 0.4 * (frame.g == "q"))
    if family in ("logit", "probit", "cloglog"):
        return frame.assign(y=random.binomial(frame.w, means / (means + 3)) / frame.w)
    if family == "gamma":
        return frame.assign(y=random.gamma(3, means / 3))
    return frame.assign(y=random.poisson(means if family == "poisson" else random.gamma(2, means / 2)))


def terms_of(frame):
    return sm.add_constant(pd.get_dummies(frame[FEATURES], drop_first=True, dtype=float))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("seed", "level"), [(0, 0.5), (1, -2), (2, 1.5)])
def test_a_random_glm_is_statsmodels(client, name, seed, level):
    (options, family), frame = FAMILIES[name], claims(seed, name, level=level)
    exposed = "link" not in options and name != "logit"
    exposure = frame.years if exposed else None
    scale = "X2" if name in ("quasipoisson", "gamma", "tweedie") else None
    glm = sm.GLM(frame.y, terms_of(frame), family, exposure=exposure, var_weights=frame.w)
    expected = glm.fit(scale=scale, tol=1e-13, maxiter=500, use_t=bool(scale), tol_criterion="params")
    options = options | ({"exposure": "years"} if exposed else {})
    model = train(client, frame, "glm", features=FEATURES, weights="w", **options)
    assert_allclose(column(model), expected.params, rtol=1e-6)
    assert_allclose(column(model, "std_error"), expected.bse, rtol=1e-6)
    assert_allclose(np.log(column(model, "p_value") + 1e-300), np.log(expected.pvalues + 1e-300), rtol=1e-5, atol=1e-6)
    found = [model["statistics"][field] for field in ("deviance", "null_deviance", "dispersion")]
    assert_allclose(found, [expected.deviance, expected.null_deviance, expected.scale], rtol=1e-6)
    assert_allclose(numbers_of(predict(client, model, frame)), expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
@pytest.mark.parametrize("name", ["quasipoisson", "gamma", "tweedie"])
@pytest.mark.parametrize("penalty", ["none", "l1", "l2"])
def test_the_units_of_an_amount_move_only_the_intercept(name, unit, penalty):
    frame, options = claims(0, name), FAMILIES[name][0] | {"features": FEATURES, "penalty": penalty}
    usual, scaled = (fit(frame.assign(y=frame.y * size), "glm", **options) for size in (1, unit))
    assert_allclose(column(scaled) - column(usual), [np.log(unit), 0, 0, 0, 0], atol=1e-6)


def gini_of(y, predicted, weights):
    gaps = np.outer(weights, weights) * np.subtract.outer(y, y)
    return (gaps * np.sign(np.subtract.outer(predicted, predicted).round(9))).sum() / abs(gaps).sum()


def test_metrics_are_scikit_learns_and_ginis_definition(client):
    frame = claims(0)
    model = train(client, frame, "glm", features=FEATURES, family="poisson", weights="w")
    predicted, metrics = numbers_of(predict(client, model, frame)), model["metrics"]["train"]
    assert metrics["deviance"] == pytest.approx(mean_poisson_deviance(frame.y, predicted, sample_weight=frame.w))
    assert metrics["d2"] == pytest.approx(d2_tweedie_score(frame.y, predicted, sample_weight=frame.w, power=1))
    assert metrics["gini"] == pytest.approx(gini_of(frame.y.to_numpy(), predicted, frame.w))


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
def test_an_exposure_earns_a_model_no_credit(client, name):
    frame, (options, family) = claims(0, name), FAMILIES[name]
    y, years = frame.y.to_numpy(), frame.years.to_numpy()
    model = train(client, frame, "glm", features=["g"], exposure="years", weights="w", **options)
    terms = sm.add_constant(pd.get_dummies(frame.g, drop_first=True)).astype(float)
    full, null = (sm.GLM(y, x, family, exposure=years, var_weights=frame.w).fit() for x in (terms, terms.const))
    gini = gini_of(y / years, np.asarray(full.mu) / years, frame.w * years)
    by_rate = family.deviance(y, years * (frame.w @ y) / (frame.w @ years), frame.w) / frame.w.sum()

    on_rows = evaluate(client, model, rows=frame.to_dict("records"))
    for metrics in (model["metrics"]["train"], on_rows["metrics"]):
        assert [metrics["d2"], metrics["gini"]] == pytest.approx([1 - full.deviance / null.deviance, gini], abs=1e-6)
    for evaluated in (on_rows, evaluate(client, model)):
        assert [evaluated["baseline"]["deviance"], evaluated["baseline"]["gini"]] == pytest.approx([by_rate, 0])


@pytest.mark.parametrize(("zero", "wildness"), [(-0.0, 1), (-0.5, 1), (0.0, 1e90), (0.0, 1e-90)])
def test_gini_ranks_odd_targets_and_wild_predictions(zero, wildness):
    random = np.random.default_rng(0)
    predicted = random.lognormal(size=200)
    y = random.poisson(predicted).astype(float)
    y[y == 0] = zero
    predicted[0] *= wildness
    expected = gini_of(y, np.log(predicted), np.ones(len(y)))
    assert errors(Scored(y, predicted), Poisson())["gini"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("family", "every_y"), [("negative_binomial", 0), ("binomial", 0), ("binomial", 1)])
def test_rows_with_no_deviance_to_explain_have_no_d2(client, family, every_y):
    frame = claims(0, "negative_binomial")
    if family == "binomial":
        frame["y"] /= frame.y.max()
    model = train(client, frame, "glm", None, formula="y ~ g + offset(log(years))", family=family, cv=None)
    assert evaluate(client, model, rows=frame.assign(y=every_y).to_dict("records"))["metrics"]["d2"] is None


@pytest.mark.parametrize(("rows", "terms"), [(200, 5), (40, 300)])
def test_a_penalised_fit_meets_its_optimality_conditions(rows, terms):
    random = np.random.default_rng(0)
    x, years = random.normal(size=(rows, terms)), random.uniform(1, 5, rows)
    y = random.poisson(years * np.exp(1 + 0.5 * x[:, 0]))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y, years=years)
    options = {"penalty": "elasticnet", "alpha": 0.8, "l1_ratio": 0.5, "standardize": False}
    intercept, *w = column(fit(frame, "glm", family="poisson", exposure="years", **options))
    residuals = y - years * np.exp(intercept + x @ w)
    pull = x.T @ residuals / rows - 0.4 * np.array(w)
    assert abs(residuals.mean()) < 1e-6
    assert_allclose(np.where(w, pull, 0), 0.4 * np.sign(w), atol=1e-6)
    assert abs(pull).max() < 0.4 + 1e-6


def test_many_rows_start_from_a_subsample_and_end_at_the_same_fit():
    frame = claims(0, rows=30_000, level=-3)
    expected = sm.GLM(frame.y, terms_of(frame), sm.families.Poisson(), exposure=frame.years).fit(tol=1e-12)
    assert_allclose(column(fit(frame, "glm", features=FEATURES, family="poisson", exposure="years")), expected.params)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial", "gamma", "tweedie"])
@pytest.mark.parametrize("by", ["bic", "p_value", "1se"])
def test_stepwise_finds_the_true_features_and_ends_at_their_glm(family, by):
    frame, options = claims(3, family, rows=600), {"family": family, "exposure": "years", "exclude": ["w"]}
    model = fit(frame, "stepwise", select=by, **options)
    chosen = [variable["name"] for variable in model["inputs"] if variable["name"] != "years"]
    assert {"a"} <= set(chosen) <= set(FEATURES) if by == "1se" else chosen == FEATURES
    plain = fit(frame, "glm", features=chosen, **options)
    assert_allclose(column(model, "std_error"), column(plain, "std_error"), rtol=1e-6)


def deviance_explained(model, y):
    """The holdout's, against one mean for every row. `d2` is against a model that knows the exposure."""
    params = model["params"]
    if params["family"] == "negative_binomial":
        family = sm.families.NegativeBinomial(alpha=1 / params["theta"])
    elif params["family"] == "tweedie":
        family = sm.families.Tweedie(var_power=params["power"])
    else:
        _, family = FAMILIES[params["family"]]
    null_deviance = family.deviance(y, np.full(len(y), y.mean())) / len(y)
    return 1 - model["metrics"]["holdout"]["deviance"] / null_deviance


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma", "tweedie"])
def test_boosting_is_proportional_to_the_exposure_and_nearly_as_good_as_the_truth(client, family):
    frame, options = claims(0, family, rows=1500), {"family": family, "exposure": "years", "features": FEATURES}
    model = train(client, frame, "gradient_boosting", leaves=4, cv=None, holdout={"every": 3}, **options)
    linear = train(client, frame, "glm", cv=None, holdout={"every": 3}, **options)
    held_out = frame.y[::3].to_numpy()
    assert deviance_explained(model, held_out) > 0.85 * deviance_explained(linear, held_out)
    assert model["metrics"]["holdout"]["deviance"] < 1.15 * linear["metrics"]["holdout"]["deviance"]
    once, twice = (numbers_of(predict(client, model, frame.assign(years=frame.years * k)[::3])) for k in (1, 2))
    assert_allclose(twice, 2 * once)
    assert np.mean((once - frame.y[::3]) ** 2) == pytest.approx(model["metrics"]["holdout"]["mse"])


def test_only_overdispersed_counts_are_warned_of(client):
    for family, expected in (("poisson", False), ("negative_binomial", True)):
        model = train(client, claims(0, family), "glm", features=FEATURES, family="poisson", exposure="years")
        assert any(warning["code"] == "overdispersion" for warning in model["warnings"]) == expected


def test_a_level_with_no_events_leaves_the_other_estimates_alone(client):
    frame = claims(0)
    model = train(client, frame.assign(y=frame.y * (frame.g != "r")), "glm", features=FEATURES, family="poisson")
    rest = frame[frame.g != "r"]
    expected = sm.GLM(rest.y, terms_of(rest), sm.families.Poisson()).fit()
    assert warned(model, "separation") == ["g"]
    assert by_term(model)["a"] == pytest.approx(expected.params["a"], rel=0.01)


@pytest.mark.parametrize(
    ("change", "options", "code", "words"),
    [
        ({"y": -1}, {"family": "poisson"}, "unusable_target", "0 or more, but 'y' is -1 in row 7"),
        ({"y": 0}, {"family": "gamma", "where": "y > 0 | a == 99"}, "unusable_target", "above 0"),
        ({"y": 2}, {"family": "binomial"}, "unusable_target", "from 0 to 1"),
        ({"years": 0}, {"family": "poisson", "exposure": "years"}, "outside_domain", "log(years)"),
        ({}, {"family": "poisson", "where": "y == 0"}, "unusable_target", "every training row"),
        ({}, {"family": "poisson", "target": "g"}, "invalid_option", "not classes"),
        ({}, {"family": "binomial", "target": "g"}, "invalid_option", "two classes"),
        ({}, {"family": "poisson", "link": "probit"}, "invalid_request", "`link`"),
        ({}, {}, "invalid_request", "'family' is required"),
    ],
)
def test_what_a_family_cannot_fit_is_refused_with_its_cause(client, change, options, code, words):
    frame = claims(0)
    frame.loc[7, ["a", *change]] = [99, *change.values()]
    assert words in refusal(try_train(client, frame, "glm", **options), code)


def test_rows_without_an_exposure_are_never_trained_on(client):
    frame = claims(0)
    frame.loc[:9, "years"] = np.nan
    options = {"features": FEATURES, "family": "poisson", "exposure": "years", "missing": "impute"}
    model = train(client, frame, "glm", **options)
    assert by_term(model) == pytest.approx(by_term(train(client, frame[10:], "glm", **options)))
    assert warned(predict(client, model, frame), "missing_values") == ["years"]
    assert "log(years)" in refusal(try_predict(client, model, frame[10:11].assign(years=-1.0)), "outside_domain")
