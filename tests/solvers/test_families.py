"""Each family's slopes and curvatures are the numerical derivatives of its loss, which is half its deviance."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from betahat.families import Binomial, Gaussian, Multinomial, NegativeBinomial, Poisson
from betahat.families.proportion import LinkedBinomial, Proportion
from betahat.families.tweedie import Gamma, QuasiPoisson, Tweedie

ROWS, STEP = 12, 1e-5
NUMBERS, INDICES = np.linspace(0.3, 7, ROWS), np.arange(ROWS)
SHARES, LINKS = INDICES % 5 / 4, sm.families.links
# Each family of a GLM, some targets, and the same family in statsmodels.
GLMS = {
    "poisson": (Poisson(), INDICES * 1.0, sm.families.Poisson()),
    "quasipoisson": (QuasiPoisson(), NUMBERS, sm.families.Poisson()),
    "negative binomial": (NegativeBinomial(2.5), INDICES * 1.0, sm.families.NegativeBinomial(alpha=0.4)),
    "gamma": (Gamma(), NUMBERS, sm.families.Gamma(LINKS.Log())),
    "tweedie": (Tweedie(1.3), NUMBERS * (INDICES % 3), sm.families.Tweedie(var_power=1.3)),
    "logit": (Proportion("logit"), SHARES, sm.families.Binomial()),
    "probit": (Proportion("probit"), SHARES, sm.families.Binomial(LINKS.Probit())),
    "cloglog": (Proportion("cloglog"), SHARES, sm.families.Binomial(LINKS.CLogLog())),
    "probit of classes": (LinkedBinomial("probit"), INDICES % 2, sm.families.Binomial(LINKS.Probit())),
}


def by_deviance(reference):
    """The log-density at a dispersion of 1, but for a constant."""
    return lambda y, linear: -(reference.resid_dev(y, reference.fitted(linear[0])) ** 2) / 2


# Each family, some targets, and their log-density at linear predictors in the shape (outputs, rows).
CASES = {
    "gaussian": (Gaussian(), NUMBERS, lambda y, linear: stats.norm.logpdf(y, linear[0])),
    "binomial": (Binomial(), INDICES % 2, lambda y, linear: stats.bernoulli.logpmf(y, special.expit(linear[0]))),
    "multinomial": (Multinomial(4), INDICES % 4, lambda y, linear: special.log_softmax(linear, axis=0)[y, INDICES]),
    **{name: (family, y, by_deviance(reference)) for name, (family, y, reference) in GLMS.items()},
}
every_family = pytest.mark.parametrize(("family", "y", "log_density"), CASES.values(), ids=CASES)


def predictors(family, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, (family.outputs, ROWS))


def losses(family, linear, y):
    return family.losses_and_slopes(linear[None].copy(), y)[0][0]


def slopes(family, linear, y):
    return family.losses_and_slopes(linear[None].copy(), y)[1][0]


def derivative(function, linear):
    """By central differences, with a first axis for the outputs."""
    steps = STEP * np.eye(len(linear))[:, :, None]
    return np.array([(function(linear + step) - function(linear - step)) / (2 * STEP) for step in steps])


@every_family
def test_the_loss_falls_as_the_log_density_rises(family, y, log_density):
    here, there = predictors(family), predictors(family, 1)
    assert_allclose(losses(family, here, y) - losses(family, there, y), log_density(y, there) - log_density(y, here))


@every_family
def test_slopes_are_the_derivatives_of_the_loss(family, y, log_density):
    linear = predictors(family)
    assert_allclose(slopes(family, linear, y), derivative(lambda at: losses(family, at, y), linear), atol=1e-7)


@every_family
def test_curvatures_are_the_derivatives_of_the_slopes(family, y, log_density):
    linear = predictors(family)
    hessians = np.einsum("dj,dk,dn->jkn", family.contrasts, family.contrasts, family.curvatures(linear, y))
    assert_allclose(hessians, derivative(lambda at: slopes(family, at, y), linear), atol=1e-7)


@every_family
def test_a_far_trial_step_gives_no_nan_and_no_overflow(family, y, log_density):
    linear = 1e4 * predictors(family)
    assert np.isfinite([*losses(family, linear, y), *slopes(family, linear, y).flat]).all()
    assert (family.curvatures(linear, y) >= 0).all()


@pytest.mark.parametrize(("family", "y", "reference"), GLMS.values(), ids=GLMS)
def test_deviances_and_information_are_statsmodels(family, y, reference):
    linear = predictors(family)
    means = reference.fitted(linear[0])
    assert_allclose(family.deviances(y, means), reference.resid_dev(y, means) ** 2)
    assert_allclose(family.information(linear, y)[0], reference.weights(means))
