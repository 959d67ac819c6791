"""Training and evaluating, against libraries working on arrays already in memory."""

from functools import cache

import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from benchmarks.data import columns_of, dense, with_categories
from benchmarks.harness import race
from tests.calls import answer, by_term

UNSCALED = {"standardize": False, "exclude": ["fold"]}
FOLDS = {"standardize": False, "cv": {"column": "fold"}}


@cache
def table(bench, rows, columns, classes=False):
    x, y = dense(rows, columns, classes)
    fold = np.random.default_rng(1).permutation(rows) % 10
    return bench.upload(columns_of(x, y=y, fold=fold)), x, y, fold


def slopes(model):
    return np.array(list(by_term(model).values())[1:])


def grid(x, y, least):
    return abs((y - y.mean()) @ x).max() / len(y) * np.geomspace(1, least, 100)


def along_path(bench, model, step):
    """The slopes at one penalty. Peers may choose another among near ties, so paths are what is compared."""
    path = answer(bench.server.client.get(f"/models/{model['id']}/path"))["coefficients"]
    estimates = {term["term"]: term["estimates"][step] for term in path}
    return [estimates.get(term, 0) for term in list(by_term(model))[1:]]


def lasso(bench):
    dataset, x, y, fold = table(bench, 500_000, 100)
    alphas = grid(x, y, 1e-3)
    ours, model = bench.train(dataset, "lasso", alpha=alphas.tolist(), **FOLDS)
    theirs, (errors, _) = bench.peer("lasso_cv", x=x, y=y, fold=fold, grid=alphas)
    in_r, (_, middle) = bench.peer("gaussian", "R", x=x, y=y, fold=fold, grid=alphas)
    assert_allclose([candidate["score"] for candidate in model["tuning"]["candidates"]], errors, rtol=1e-3)
    assert_allclose(along_path(bench, model, 49), middle, atol=2e-3)
    yield race("Lasso, 100 alphas, 10 folds, 500,000 x 100", ours, {"`LassoCV`": theirs, "`cv.glmnet`": in_r}, 25)


def ridge_leave_one_out(bench):
    dataset, x, y, _ = table(bench, 500_000, 100)
    alphas = np.geomspace(1e4, 10, 100)
    ours, model = bench.train(dataset, "ridge", alpha=alphas.tolist(), cv={"folds": "loo"}, **UNSCALED)
    theirs, (error, expected) = bench.peer("ridge_cv", x=x, y=y, grid=alphas)
    assert_allclose(model["metrics"]["cv"]["mse"], error, rtol=1e-8)
    assert_allclose(slopes(model), expected, atol=1e-4)
    yield race("Ridge, 100 alphas, leave-one-out, same data", ours, {"`RidgeCV`": theirs}, 20)


def stepwise(bench):
    dataset, x, y, _ = table(bench, 500_000, 100)
    ours, model = bench.train(dataset, "stepwise", direction="forward", cv=None, **UNSCALED)
    theirs, (order,) = bench.peer("forward", "R", x=x, y=y)
    assert [step["feature"] for step in model["steps"]] == [f"x{index}" for index in order[: len(model["steps"])]]
    yield race("Forward stepwise, same data, `cv: null`", ours, {"R leaps": theirs}, 5)


def ols(bench):
    dataset, x, y, _ = table(bench, 500_000, 100)
    ours, model = bench.train(dataset, "ols", cv=None, **UNSCALED)
    theirs, (expected,) = bench.peer("linear_regression", x=x, y=y)
    with_statistics, (errors,) = bench.peer("statsmodels_ols", x=x, y=y)
    assert_allclose(slopes(model), expected, atol=1e-10)
    assert_allclose(list(by_term(model, "std_error").values()), errors, rtol=1e-8)
    peers = {"`LinearRegression`, with none": theirs, "statsmodels": with_statistics}
    yield race("OLS with all its statistics, `cv: null`", ours, peers, 3)


def ridge(bench):
    dataset, x, y, _ = table(bench, 500_000, 100)
    ours, model = bench.train(dataset, "ridge", alpha=1, cv=None, **UNSCALED)
    theirs, (expected,) = bench.peer("ridge", x=x, y=y)
    assert_allclose(slopes(model), expected, atol=1e-10)
    yield race("One ridge fit, `cv: null`", ours, {"`Ridge`": theirs}, 1)


def logistic(bench):
    dataset, x, y, _ = table(bench, 500_000, 100, True)
    ours, model = bench.train(dataset, "logistic", C=1, cv=None, **UNSCALED)
    theirs, (expected,) = bench.peer("logistic_regression", x=x, y=y)
    errors = special.expit(by_term(model)["(intercept)"] + x @ slopes(model)) - y
    assert abs(errors @ x + slopes(model)).max() / len(y) < 1e-8
    assert_allclose(slopes(model), expected, atol=5e-3)
    yield race("L2 logistic, `cv: null`, gradient under 1e-8", ours, {"`LogisticRegression`": theirs}, 2)


def l1_logistic(bench):
    dataset, x, y, fold = table(bench, 100_000, 100, True)
    penalties = grid(x, y, 1e-3)
    ours, model = bench.train(dataset, "logistic", penalty="l1", C=(1 / (len(y) * penalties)).tolist(), **FOLDS)
    theirs, (deviances, middle) = bench.peer("binomial", "R", x=x, y=y, fold=fold, grid=penalties)
    assert_allclose(2 * model["metrics"]["cv"]["log_loss"], min(deviances), rtol=1e-4)
    assert_allclose(along_path(bench, model, 49), middle, atol=2e-3)
    yield race("L1 logistic, 100 penalties, 10 folds, 100,000 x 100", ours, {"`cv.glmnet`": theirs}, 4)


def wide_lasso(bench):
    dataset, x, y, fold = table(bench, 500, 20_000)
    alphas = grid(x, y, 1e-2)
    ours, model = bench.train(dataset, "lasso", alpha=alphas.tolist(), **FOLDS)
    arrays, peers = {"x": x, "y": y, "fold": fold, "grid": alphas}, {}
    for label, name, within in (("adelie", "adelie_cv", "adelie"), ("`cv.glmnet`", "gaussian", "R")):
        peers[label], (*_, middle) = bench.peer(name, within, **arrays)
        assert_allclose(along_path(bench, model, 49), middle, atol=1e-2)
    yield race("Lasso, 100 alphas down to 1%, 10 folds, 500 x 20,000", ours, peers, 2)


def many_levels(bench):
    x, codes, y = with_categories(1_000_000, 10, 10, 100)
    ours, model = bench.train(bench.upload(columns_of(x, codes, y=y)), "logistic", C=1, cv=None, standardize=False)
    theirs, (expected,) = bench.peer("glum_logistic", x=x, codes=codes, y=y)
    assert_allclose(slopes(model), expected, atol=5e-3)
    yield race("L2 logistic, 1,000,000 rows, 10 numbers and 1,000 levels", ours, {"glum": theirs}, 2)


def evaluate(bench):
    x, y = dense(5_000_000, 5, classes=True)
    dataset = bench.upload(columns_of(x, y=y))
    _, model = bench.train(dataset, "logistic", patience=1e-9, cv=None)
    ours, response = bench.time("/evaluate", {"model": model["id"], "dataset": dataset})
    theirs, (area,) = bench.peer("roc", y=y, scores=special.expit(x @ slopes(model)))
    assert_allclose(response.json()["metrics"]["auc"], area, rtol=1e-9)
    yield race("/evaluate, 5,000,000 rows, five features", ours, {"`roc_curve` + `auc`": theirs}, 2)


def best_subset(bench):
    """Equal effects on columns that are all alike leave the search little to prune."""
    random = np.random.default_rng(0)
    x = np.sqrt(0.9) * random.standard_normal((1000, 1)) + np.sqrt(0.1) * random.standard_normal((1000, 25))
    y = x.sum(axis=1) + random.standard_normal(1000)
    ours, model = bench.train(bench.upload(columns_of(x, y=y)), "best_subset", cv=None, select={"by": "bic"})
    theirs, (_, chosen) = bench.peer("exhaustive", "R", x=x, y=y)
    assert list(by_term(model))[1:] == [f"x{index}" for index in chosen]
    yield race("Best subset, 1,000 x 25, correlated 0.9, equal effects, `cv: null`", ours, {"R leaps": theirs}, 1)


JOBS = {
    job.__name__: job
    for job in (
        *(lasso, ridge_leave_one_out, stepwise, ols, ridge, logistic, l1_logistic),
        *(wide_lasso, many_levels, best_subset, evaluate),
    )
}
