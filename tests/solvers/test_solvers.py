"""Each solver, on plain arrays, meets its optimality conditions or agrees with another library."""

from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

from betahat.solvers.active_set import WideColumns, l1_path, wide_l1_path
from betahat.solvers.branch_and_bound import Features, SubsetTree
from betahat.solvers.factor import factor_columns, factor_cross
from betahat.solvers.least_angle import least_angle_path
from betahat.solvers.newton import EXACT, maximise, minimise, together, visit
from betahat.solvers.penalty import Bounds, Penalty
from betahat.solvers.spectrum import weighted_spectrum

seeds = pytest.mark.parametrize("seed", range(8))


def correlated(seed, rows=50, terms=10):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, terms)) + 2 * random.normal(size=(rows, 1))
    return x, x[:, :3] @ [1, -1, 0.5] + random.normal(size=rows)


def mixed_penalty(seed, terms):
    """Factors that may be 0, and bounds that may be absent, at zero, or both on one side of it."""
    random = np.random.default_rng([seed, 1])
    bounds = np.array([[-np.inf, np.inf]] * 3 + [[0, np.inf], [-np.inf, 0], [-0.2, 0.1], [0.1, 0.3], [-0.1, -0.1]])
    factors = random.choice([0, 0.5, 1, 3], terms, p=[0.05, 0.3, 0.35, 0.3])
    return Penalty(factors, factors * (seed % 2), Bounds(*random.choice(bounds, terms).T))


def assert_optimal(w, gradient, penalty):
    """At the minimum of a convex objective, a proximal gradient step goes nowhere."""
    moved = w - gradient - penalty.l2 * w
    shrunk = np.sign(moved) * np.maximum(abs(moved) - penalty.l1, 0)
    assert_allclose(np.clip(shrunk, penalty.bounds.lower, penalty.bounds.upper), w, atol=1e-7)


class LogLoss:
    has_rough_hessian, scale = False, 1.0

    def __init__(self, x, y):
        self.x, self.y, self.sizes = x, y, np.sqrt(np.mean(x**2, axis=0))

    def at(self, w):
        linear = self.x @ w
        return np.mean(np.logaddexp(0, linear) - self.y * linear), (special.expit(linear) - self.y) @ self.x / len(
            linear
        )

    def hessian(self, w, rough=False):
        p = special.expit(self.x @ w)
        return (self.x.T * p * (1 - p)) @ self.x / len(p)

    def solve(self, method, start, *arguments):
        def fitting():
            return (yield from method(self, (yield from visit(self, start)), *arguments))

        return together(lambda requests: [self.at(w) for _, w in requests], [fitting()])[0]


@seeds
@pytest.mark.parametrize("terms", [10, 200])
def test_l1_paths_with_factors_and_bounds(seed, terms):
    (x, y), unit, strengths = correlated(seed, terms=terms), mixed_penalty(seed, terms), np.geomspace(300, 1, 12)
    wide = WideColumns(y @ x, y, lambda members: x.T[members], lambda residuals: abs(residuals @ x))
    for path in (l1_path(x.T @ x, y @ x, unit, strengths), wide_l1_path(wide, unit, strengths)):
        for w, strength in zip(path, strengths, strict=True):
            assert_optimal(w, (x @ w - y) @ x, unit.scaled(strength))


@seeds
def test_newton_with_factors_and_bounds_from_a_far_start(seed):
    (x, y), penalty = correlated(seed, 200), mixed_penalty(seed, 10).scaled(0.01)
    loss = LogLoss(x, y > 0)
    point = loss.solve(minimise, penalty.clip(np.full(10, 5.0)), penalty, EXACT)
    assert point.converged
    assert_optimal(point.w, loss.at(point.w)[1], penalty)


@seeds
def test_newton_finds_the_maximum_likelihood_or_the_way_to_infinity(seed):
    x, y = correlated(seed, 200, 4)
    point, escape = LogLoss(x, y > 0).solve(maximise, np.zeros(4), np.zeros(4), -np.inf)
    assert escape is None
    assert_allclose(point.w, sm.Logit(y > 0, x).fit(disp=False).params, rtol=1e-7)
    _, escape = LogLoss(np.c_[x, y > 2], y > 0).solve(maximise, np.zeros(5), np.zeros(5), -np.inf)
    assert_allclose(escape / escape[-1], [0, 0, 0, 0, 1], atol=1e-4)


@seeds
def test_ridge_with_factors_solves_its_normal_equations(seed):
    (x, y), factors, alphas = correlated(seed), np.arange(10.0) % 4, np.array([1e-3, 1, 1e4])
    spectrum = weighted_spectrum(x.T @ x, y @ x, factors)
    for alpha, w, df in zip(alphas, spectrum.ridge(alphas), spectrum.degrees_of_freedom(alphas), strict=True):
        inverse = np.linalg.inv(x.T @ x + np.diag(alpha * factors))
        assert_allclose(w, inverse @ (y @ x), rtol=1e-7)
        assert df == pytest.approx(np.trace(x @ inverse @ x.T))


@seeds
def test_both_factors_leave_out_the_later_of_collinear_columns(seed):
    x, y = correlated(seed, terms=5)
    expected, rss, *_ = np.linalg.lstsq(x, y)
    padded = np.insert(x, 2, x[:, 0] - 3 * x[:, 1], axis=1)
    for factored in (
        factor_columns(np.vstack([padded.T, y]), np.full(6, 1e-8)),
        factor_cross(padded.T @ padded, y @ padded, y @ y),
    ):
        assert factored.kept.tolist() == [0, 1, 3, 4, 5]
        assert_allclose([*factored.solution(), factored.rss], [*expected, *rss], rtol=1e-9)


@seeds
def test_least_angle_knots_keep_the_active_correlations_equal_and_largest(seed):
    x, y = correlated(seed)
    path = least_angle_path(y @ x, (x.T @ x).__getitem__, 10, 10)
    for steps, (w, level) in enumerate(zip(path.coefficients, path.correlations, strict=True)):
        correlations = abs((y - x @ w) @ x)
        assert_allclose([*correlations[path.entered[: steps + 1]], correlations.max()], level, atol=1e-8)
    assert_allclose(path.coefficients[-1], np.linalg.lstsq(x, y)[0])


@seeds
def test_branch_and_bound_equals_trying_every_allowed_subset(seed):
    x, y = correlated(seed, 20, 9)
    terms = np.split(np.arange(9), [1, 2, 4, 5, 6, 7])
    # The first feature needs the fourth and fifth, and the last is always kept.
    features = Features(terms, [[3, 4], *[[]] * 6], forced=[6])

    def criterion(rss, df):
        return 20 * np.log(rss) + 2 * df

    def score(subset):
        members = np.concatenate([terms[feature] for feature in subset])
        return criterion(np.linalg.lstsq(x[:, members], y)[1][0], len(members))

    allowed = [
        [subset for subset in combinations(range(7), size) if 6 in subset and (0 not in subset or {3, 4} <= {*subset})]
        for size in range(1, 8)
    ]
    worst = [max(subsets, key=score) for subsets in allowed]
    found = SubsetTree(x.T @ x, y @ x, y @ y, features, criterion, worst).search(lambda work: None)
    assert found == [min(subsets, key=score) for subsets in allowed]
