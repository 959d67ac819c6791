"""By seeded simulation, 95% intervals cover the truth about 95% of the time, where classical ones do not."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from tests.in_process import column, fit, stored

# Each study estimates many slopes of independent features, so that few fits give 600 intervals.
STUDIES, SLOPES = 100, 6
FEATURES = [f"x{index}" for index in range(SLOPES)]
SLOPE = 0.3


def study(x, **columns):
    return pd.DataFrame(x, columns=FEATURES).assign(**columns).round(5)


def clustered(random):
    """A school's pupils have much of their features and of their noise in common, and no feature matters to passing."""
    school = np.repeat(np.arange(200), 4)
    x, noise = random.normal(size=(200, SLOPES))[school], random.normal(size=200)[school]
    x, noise = x + random.normal(0, 0.7, x.shape), noise + random.normal(0, 0.5, 800)
    return study(x, school=school, y=SLOPE * x.sum(axis=1) + noise, passed=noise > 0)


def heteroskedastic(random):
    x = random.normal(size=(300, SLOPES))
    return study(x, y=SLOPE * x.sum(axis=1) + (x**2).sum(axis=1) ** 1.5 * random.normal(size=300))


def surveyed(random):
    """People with a high outcome are sampled more often, so only a weighted fit finds the population's slopes."""
    x = random.normal(size=(2500, SLOPES))
    signal = SLOPE * x.sum(axis=1)
    y, passed = signal + random.normal(size=2500), random.random(2500) < special.expit(signal)
    chance = 0.07 + 0.2 * (y > 1) + 0.15 * passed
    return study(x, y=y, passed=passed, weight=1000 / chance)[random.random(2500) < chance]


LOGISTIC = {"algorithm": "logistic", "target": "passed"}
BY_SCHOOL = {"errors": {"cluster": "school"}}
# For each kind of study, its requests and the slope that each estimates.
CASES = {
    clustered: [({"algorithm": "ols", **BY_SCHOOL}, SLOPE), (LOGISTIC | BY_SCHOOL, 0)],
    heteroskedastic: [({"algorithm": "ols", "errors": "hc3"}, SLOPE)],
    surveyed: [
        ({"algorithm": "ols", "weights": "weight", "weights_are": "sampling"}, SLOPE),
        (LOGISTIC | {"weights": "weight"}, SLOPE),
    ],
}


def coverage(tables, request, truth):
    intervals = [column(fit(table, features=FEATURES, cv=None, **request), "interval")[1:] for table in tables]
    lower, upper = np.vstack(intervals).T
    return np.mean((lower <= truth) & (truth <= upper))


@pytest.mark.parametrize("simulate", CASES)
def test_intervals_cover_the_truth(simulate):
    random = np.random.default_rng(0)
    tables = [stored(simulate(random)) for _ in range(STUDIES)]
    for request, truth in CASES[simulate]:
        # Three standard errors of a share of 600.
        assert coverage(tables, request, truth) == pytest.approx(0.95, abs=0.027)
        assert coverage(tables, request | {"errors": "classical"}, truth) < 0.92
