"""Fixed effects and generalised linear models, against the libraries that specialise in them."""

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.data import columns_of, dense, with_fixed_effects
from benchmarks.harness import Row, duration, race
from benchmarks.training import FOLDS, along_path, grid, slopes
from tests.calls import by_term


def of_numbers(model, count, field="estimate"):
    return [by_term(model, field)[f"x{index}"] for index in range(count)]


def fixed_effects(bench):
    for levels, target in ((1000, 2), (100_000, 1)):
        x, codes, signal = with_fixed_effects(1_000_000, 10, [levels, 20])
        y = signal + np.random.default_rng(1).standard_normal(len(signal))
        dataset = bench.upload(columns_of(x, codes, y=y, high=y > 0))
        ours, model = bench.train(dataset, "ols", cv=None, errors={"cluster": "g0"}, formula="y ~ . - high")
        in_r, (estimates, errors) = bench.peer("feols", "R", x=x, codes=codes, y=y)
        in_python, (again,) = bench.peer("pyfixest_ols", x=x, codes=codes, y=y)
        assert_allclose([estimates, again], [of_numbers(model, 10)] * 2, atol=1e-7)
        assert_allclose(of_numbers(model, 10, "std_error"), errors, rtol=1e-5)
        job = f"OLS with clustered errors, `cv: null`, 1,000,000 rows, 10 numbers, {levels:,} and 20 levels"
        yield race(job, ours, {"R fixest": in_r, "pyfixest": in_python}, target)
    ridge, _ = bench.train(dataset, "ridge", exclude=["high"])
    logistic, _ = bench.train(dataset, "logistic", penalty="l2", target="high", exclude=["y"])
    yield Row("The same table, tuned on five folds", f"`ridge` {duration(ridge)}, L2 `logistic` {duration(logistic)}")


def poisson(bench):
    x, codes, signal = with_fixed_effects(700_000, 5, [22, 11, 6, 2, 12, 20])
    random = np.random.default_rng(1)
    exposure = random.uniform(0.05, 1, len(signal))
    y = random.poisson(exposure * np.exp(signal - 2)).astype(float)
    dataset = bench.upload(columns_of(x, codes, y=y, exposure=exposure))
    ours, model = bench.train(dataset, "glm", family="poisson", exposure="exposure", cv=None)
    arrays = {"x": x, "codes": codes, "y": y, "exposure": exposure}
    theirs, (expected,) = bench.peer("glum_poisson", **arrays)
    in_r, (estimates, errors) = bench.peer("fepois", "R", **arrays)
    assert_allclose(slopes(model), expected, atol=5e-3)
    assert_allclose(of_numbers(model, 5), estimates, atol=1e-6)
    assert_allclose(of_numbers(model, 5, "std_error"), errors, rtol=1e-3)
    job = "Poisson with exposure and standard errors, `cv: null`, 700,000 rows, 5 numbers, 73 levels"
    yield race(job, ours, {"glum, with no errors": theirs, "R fixest": in_r}, 3)


def gamma(bench):
    x, signal = dense(500_000, 100)
    y, alpha = np.random.default_rng(1).gamma(2, np.exp(signal / 8) / 2), 0.001
    options = {"family": "gamma", "penalty": "l2", "alpha": alpha, "cv": None, "standardize": False}
    ours, model = bench.train(bench.upload(columns_of(x, y=y)), "glm", **options)
    peers = {}
    for label, name in (("`GammaRegressor`", "gamma_regressor"), ("glum", "glum_gamma")):
        peers[label], (expected,) = bench.peer(f"{name}:{alpha}", x=x, y=y)
        assert_allclose(slopes(model), expected, atol=2e-3)
    yield race("L2 gamma, `cv: null`, 500,000 x 100", ours, peers, 2)


def poisson_lasso(bench):
    x, signal = dense(100_000, 100)
    random = np.random.default_rng(1)
    y, fold = random.poisson(np.exp(signal / 8)).astype(float), random.permutation(len(signal)) % 10
    alphas, dataset = grid(x, y, 1e-3), bench.upload(columns_of(x, y=y, fold=fold))
    ours, model = bench.train(dataset, "glm", family="poisson", penalty="l1", alpha=alphas.tolist(), **FOLDS)
    theirs, (deviances, middle) = bench.peer("poisson", "R", x=x, y=y, fold=fold, grid=alphas)
    assert_allclose(model["metrics"]["cv"]["deviance"], min(deviances), rtol=1e-4)
    assert_allclose(along_path(bench, model, 49), middle, atol=2e-3)
    yield race("Poisson lasso, 100 alphas, 10 folds, 100,000 x 100", ours, {"`cv.glmnet`": theirs}, 8)


JOBS = {job.__name__: job for job in (fixed_effects, poisson, gamma, poisson_lasso)}
