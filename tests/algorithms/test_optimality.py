"""On seeded random problems, each fit meets the optimality conditions of its stated objective."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import BayesianRidge

from tests.calls import answer, by_term, predict, train, upload

# Rows, numbers, and levels of a category: tall, coded, nearly square, wide, and enough rows for a subsample.
SHAPES = [(60, 5, 0), (400, 3, 45), (40, 38, 0), (30, 300, 0), (30_000, 4, 40)]


def problem(seed, rows, numbers, levels):
    """The table, its terms as R would build them, and a linear signal."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, numbers)) + random.normal(size=(rows, 1))
    frame = pd.DataFrame(x * 10 ** random.uniform(-1, 1, numbers) + random.normal(0, 3, numbers)).add_prefix("x")
    signal = x[:, :3] @ [1, -0.7, 0.4]
    if levels:
        codes = random.permutation(np.arange(rows) % levels)
        frame["g"], signal = [f"g{code:02}" for code in codes], signal + random.normal(0, 0.3, levels)[codes]
    terms = pd.get_dummies(frame, prefix_sep="=", drop_first=True, dtype=float)
    return frame.assign(w=random.uniform(0.2, 3, rows)), terms, signal, random


def scales(terms, weights, standardize):
    mean = np.average(terms, axis=0, weights=weights)
    return np.sqrt(np.average((terms - mean) ** 2, axis=0, weights=weights)) if standardize else np.ones(len(mean))


def assert_stationary(pull, w, l1, l2):
    """`pull` is minus the loss's gradient."""
    slack = 1e-6 * max(l1, l2, abs(pull).max())
    assert_allclose((pull - l2 * w)[w != 0], l1 * np.sign(w[w != 0]), atol=slack)
    assert (abs(pull[w == 0]) <= l1 + slack).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(2))
def test_penalised_least_squares(client, seed, shape):
    frame, terms, signal, random = problem(seed, *shape)
    y, weights, standardize = signal + random.normal(size=len(signal)), frame.w.to_numpy(), seed == 0
    dataset, scale = upload(client, frame.assign(y=y)), scales(terms.to_numpy(), weights, standardize)
    for algorithm, options, l1, l2 in (
        ("lasso", {"alpha": 0.01}, 0.01, 0),
        ("elasticnet", {"alpha": 0.1, "l1_ratio": 0.3}, 0.03, 0.07),
        ("ridge", {"alpha": 3}, 0, 3 / weights.sum()),
    ):
        estimates = by_term(train(client, dataset, algorithm, weights="w", standardize=standardize, **options))
        slopes = np.array([estimates[term] for term in terms])
        residuals = weights * (y - estimates["(intercept)"] - terms.to_numpy() @ slopes) / weights.sum()
        assert residuals.sum() == pytest.approx(0, abs=1e-10)
        assert_stationary(residuals @ terms.to_numpy() / scale, slopes * scale, l1, l2)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("classes", [2, 3])
def test_penalised_logistic(client, classes, shape):
    frame, terms, signal, random = problem(classes, *shape)
    y, weights = (
        np.digitize(signal + random.logistic(size=len(signal)), [-0.5, 0.7][: classes - 1]),
        frame.w.to_numpy(),
    )
    dataset, scale = upload(client, frame.assign(y=y)), scales(terms.to_numpy(), weights, True)
    centred = terms.to_numpy() - np.average(terms, axis=0, weights=weights)
    strength = 30 / len(y)
    for ratio, c in ((0, [strength]), (0.5, [strength]), (1, list(strength * np.geomspace(0.1, 1, 7)))):
        model = train(
            client,
            dataset,
            "logistic",
            weights="w",
            weights_are="precision",
            penalty="elasticnet",
            l1_ratio=ratio,
            C=c,
            cv={"folds": 3},
        )
        estimates = np.reshape([row["estimate"] for row in model["coefficients"]], (-1, terms.shape[1] + 1))
        linear = estimates[:, :1] + estimates[:, 1:] @ terms.to_numpy().T
        fitted = special.expit(linear) if classes == 2 else special.softmax(linear, axis=0)
        residuals = model["params"]["C"] * weights * ((y == np.arange(classes)[-len(fitted) :, None]) - fitted)
        assert_allclose(residuals.sum(axis=1), 0, atol=1e-6)
        assert_stationary(residuals @ centred / scale / 10, estimates[:, 1:] * scale, ratio / 10, (1 - ratio) / 10)


@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[1]])
@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_least_squares_is_statsmodels(client, shape, intercept):
    frame, terms, signal, random = problem(0, *shape)
    y = signal + random.normal(size=len(signal))
    every_level = pd.get_dummies(frame.drop(columns="w"), dtype=float)
    expected = sm.WLS(y, sm.add_constant(terms) if intercept else every_level, frame.w, hasconst=intercept).fit()
    model = train(client, frame.assign(y=y), "ols", weights="w", intercept=intercept, cv={"folds": "loo"})
    for field, values in {
        "estimate": expected.params,
        "std_error": expected.bse,
        "robust_std_error": expected.HC3_se,
    }.items():
        assert_allclose(list(by_term(model, field).values()), values, rtol=1e-8)
    statistics = model["statistics"]
    assert_allclose(
        [statistics[key] for key in ("r2", "f", "aic")],
        [expected.rsquared, expected.fvalue, expected.aic + 2],
    )
    whitened = expected.model.wexog
    left_out = expected.resid / (1 - np.vecdot(whitened, np.linalg.pinv(whitened).T))
    assert model["metrics"]["cv"]["mse"] == pytest.approx(np.average(left_out**2, weights=frame.w))


@pytest.mark.parametrize("shape", [(300, 4, 0), SHAPES[-1]])
def test_weights_count_as_rows_in_logistic(client, shape):
    frame, terms, signal, random = problem(1, *shape)
    y, counts = (signal + random.logistic(size=len(signal)) > 0).astype(int), np.ceil(frame.w)
    expected = sm.GLM(y, sm.add_constant(terms), sm.families.Binomial(), freq_weights=counts).fit(tol=1e-13)
    model = train(client, frame.assign(y=y, w=counts), "logistic", weights="w")
    assert_allclose(list(by_term(model).values()), expected.params, rtol=1e-7)
    assert_allclose(list(by_term(model, "std_error").values()), expected.bse, rtol=1e-6)
    assert model["statistics"]["deviance"] == pytest.approx(expected.deviance)


def test_unpenalised_softmax_is_statsmodels(client):
    frame, terms, signal, random = problem(2, 300, 3, 3)
    y = np.digitize(signal + random.logistic(size=len(signal)), [-0.5, 0.7])
    expected = sm.MNLogit(y, sm.add_constant(terms)).fit(disp=False)
    model = train(client, frame.assign(y=y), "logistic", exclude=["w"])
    for field, values in {"estimate": expected.params, "std_error": expected.bse}.items():
        assert_allclose(
            [row[field] for row in model["coefficients"] if row["class"]], values.T.to_numpy().ravel(), 1e-6
        )
    assert model["statistics"]["aic"] == pytest.approx(expected.aic)


@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[3]])
def test_bayesian_ridge_is_scikit_learns(client, shape):
    frame, terms, signal, random = problem(3, *shape)
    y = signal + random.normal(size=len(signal))
    expected = BayesianRidge(tol=1e-13, max_iter=100_000).fit(terms, y)
    model = train(client, frame.assign(y=y), "bayesian_ridge", exclude=["w"], standardize=False, cv=None)
    assert_allclose(list(by_term(model).values())[1:], expected.coef_, rtol=1e-5)
    assert_allclose(list(by_term(model, "std_error").values())[1:], np.sqrt(expected.sigma_.diagonal()), rtol=1e-5)
    rows = terms[:4] + 1
    result = predict(client, model, rows, interval=special.erf(2**-0.5))
    assert_allclose(np.subtract(result["upper"], result["predictions"]), expected.predict(rows, True)[1], rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_best_subset_equals_trying_them_all(client, seed):
    frame, terms, _, random = problem(seed, 25, 8, 3 * (seed % 2))
    y, features = random.normal(size=25), [name for name in frame if name != "w"]

    def aic(subset):
        x = np.column_stack([np.ones(25), terms[[term for term in terms if term.split("=")[0] in subset]]])
        return 25 * np.log(np.linalg.lstsq(x, y)[1][0]) + 2 * x.shape[1]

    model = train(client, frame.assign(y=y), "best_subset", features=features, cv=None)
    for step in model["steps"]:
        assert step["features"] == list(min(combinations(features, step["size"]), key=aic))


@pytest.mark.parametrize("shape", SHAPES[:4])
def test_lars_keeps_the_active_correlations_equal_and_largest(client, shape):
    frame, terms, signal, random = problem(0, *shape)
    y = signal + random.normal(size=len(signal))
    model = train(client, frame.assign(y=y), "lars", exclude=["w"], cv={"folds": 2})
    path = answer(client.get(f"/models/{model['id']}/path"))
    estimates = np.array([term["estimates"] for term in path["coefficients"]])
    scaled = ((terms - terms.mean()) / terms.std(ddof=0)).to_numpy()
    for alpha, knot in zip(path["values"], estimates.T, strict=True):
        correlations = abs((y - knot[0] - terms.to_numpy() @ knot[1:]) @ scaled) / len(y)
        assert_allclose(correlations[knot[1:] != 0], alpha, atol=1e-8)
        assert correlations.max() <= alpha + 1e-8


def test_terms_that_follow_from_a_category_get_no_estimate(client):
    frame, terms, signal, random = problem(0, *SHAPES[1])
    code, y = frame.g.str[1:].astype(int), signal + random.normal(size=len(signal))
    model = train(client, frame.assign(region=np.where(code < 9, "n", "s"), size=code**0.5, y=y), "ols", exclude=["w"])
    *estimates, region, size = by_term(model).values()
    assert_allclose(estimates, sm.OLS(y, sm.add_constant(terms)).fit().params, rtol=1e-8)
    assert region is size is None


@pytest.mark.parametrize("outlier", [1e4, 1e8])
def test_an_outlier_is_not_taken_for_separation(client, outlier):
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    y = np.r_[1, x[1:] + random.logistic(size=299) > 0]
    # So far on its own side, the first row adds nothing to the likelihood.
    expected = sm.Logit(y[1:], sm.add_constant(x[1:])).fit(disp=False).params
    assert_allclose(
        list(by_term(train(client, {"x": np.r_[outlier, x[1:]], "y": y}, "logistic")).values()), expected, 1e-6
    )
