"""Models with an absorbed category, through HTTP."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from threadpoolctl import threadpool_limits

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.training.requests import REQUEST
from betahat.training.train import check_request
from tests.calls import answer, predict, refusal, train, try_predict, try_train, upload
from tests.in_process import stored

MANY, SOME, WEEKS = 12_500, 510, 30


def shops(levels):
    random = np.random.default_rng(5)
    code = random.permutation(np.arange(3 * levels) % levels)
    x = random.normal(size=len(code)) + code % 2
    y = 2 * x + random.normal(size=levels)[code] + random.normal(size=len(code))
    names = [f"s{number:05}" for number in code]
    return pd.DataFrame({"x": x, "shop": names, "code": code, "week": random.integers(0, WEEKS, len(code)), "y": y})


LARGE, SMALL = shops(MANY), shops(SOME)


def get(client, model, route, **params):
    return answer(client.get(f"/models/{model['id']}/{route}", params=params))


def through_a_bundle(client, model):
    bundle = client.get(f"/models/{model['id']}/export/bundle").content
    return answer(client.post(f"/models?name=copy-of-{model['id'][-8:]}", content=bundle), 201)


def within_fit(frame):
    """The slope, and each level's own intercept."""
    means = frame.groupby("code")[["x", "y"]].mean()
    x, y = (frame[["x", "y"]].to_numpy() - means.to_numpy()[frame.code]).T
    slope = x @ y / (x @ x)
    return slope, (means.y - slope * means.x).to_numpy()


@pytest.fixture(scope="module")
def large(client):
    return upload(client, LARGE)


@pytest.fixture(scope="module")
def model(client, large):
    return train(client, large, "ols", features=["shop", "x"], cv=None)


def test_the_answer_lists_some_terms_and_the_route_pages_them_all(client, model):
    assert model["partly_listed"] == {"feature": "shop", "terms": MANY - 1, "listed": 1000}
    pages = [get(client, model, "coefficients", offset=offset, limit=5000) for offset in (0, 5000, 10_000, 15_000)]
    rows = [row for page in pages for row in page["coefficients"]]
    assert rows[:1002] == model["coefficients"] and len(rows) == pages[0]["total"] == MANY + 1
    slope, intercepts = within_fit(LARGE)
    effects = {f"shop=s{code:05}": intercepts[code] - intercepts[0] for code in range(1, MANY)}
    expected = {"(intercept)": intercepts[0], "x": slope, **effects}
    assert {row["term"]: row["estimate"] for row in rows} == pytest.approx(expected, abs=1e-8)
    assert rows[-1]["standardized"] == pytest.approx(rows[-1]["estimate"] * np.std(LARGE.code == MANY - 1))
    summary = client.get(f"/models/{model['id']}", headers={"Accept": "text/plain"}).text
    assert "shop has 12,499 terms" in summary


def test_it_predicts_every_level_also_from_a_bundle(client, model):
    slope, intercepts = within_fit(LARGE)
    copy = through_a_bundle(client, model)
    rows = LARGE[["x", "shop"]][:50]
    assert_allclose(predict(client, copy, rows)["predictions"], slope * rows.x + intercepts[LARGE.code[:50]])
    assert get(client, copy, "coefficients", offset=MANY) | {"model": ""} == get(
        client, model, "coefficients", offset=MANY
    ) | {"model": ""}
    refusal(try_predict(client, model, rows, interval=0.9), "invalid_option")


def test_integer_codes_are_absorbed_too(client, large):
    model = train(client, large, "ols", None, formula="y ~ x + factor(code)", cv=None)
    assert model["partly_listed"]["terms"] == MANY - 1
    assert model["coefficients"][1]["estimate"] == pytest.approx(within_fit(LARGE)[0])


@pytest.mark.parametrize("options", [{"algorithm": "lasso"}, {"algorithm": "ols", "interactions": [["shop", "x"]]}])
def test_a_fit_that_cannot_absorb_is_refused_with_those_that_can(client, large, options):
    response = try_train(client, large, features=["shop", "x"], **options)
    refusal(response, "too_many_terms")
    assert "`ridge`" in response.json()["detail"]


def test_the_number_of_terms_that_a_refusal_states_is_the_limit():
    def check(levels):
        frame = {"shop": [f"s{row % levels}" for row in range(3000)], "y": np.arange(3000) % 7}
        request = REQUEST.validate_python(
            {"dataset": "ds_test", "algorithm": "lasso", "target": "y", "features": ["shop"]}
        )
        check_request(stored(frame).info, request, Settings(max_training_bytes=200 << 20))

    with pytest.raises(Invalid) as refused:
        check(1000)
    terms = int(re.search(r"allows this request (\d+) terms", refused.value.detail)[1])
    # The intercept is a term too.
    check(terms - 1)
    with pytest.raises(Invalid):
        check(terms)


@pytest.mark.parametrize("is_clustered", [False, True])
@threadpool_limits.wrap(limits=1)
def test_intervals_covariance_and_influence_are_those_of_the_dummies(client, is_clustered):
    errors = {"cluster": "week"} if is_clustered else "classical"
    model = train(client, SMALL, "ols", features=["x", "shop"], errors=errors, cv=None)
    x = np.column_stack([np.ones(len(SMALL)), SMALL.x, pd.get_dummies(SMALL.shop, drop_first=True)]).astype(float)
    arguments = {"cov_type": "cluster", "cov_kwds": {"groups": SMALL.week}, "use_t": True} if is_clustered else {}
    expected = sm.OLS(SMALL.y, x).fit(method="qr", **arguments)

    rows = pd.concat([SMALL[["x", "shop"]][:5], pd.DataFrame({"x": [1.0], "shop": ["new"]})])
    found = predict(
        client, through_a_bundle(client, model), rows, interval=0.9, interval_of="mean", on_unknown="average"
    )
    means = expected.get_prediction(x[:5])
    margins = means.se_mean * stats.t.ppf(0.95, WEEKS - 1 if is_clustered else expected.df_resid)
    intervals = means.predicted_mean[:, None] + np.outer(margins, [-1, 1])
    assert_allclose(np.column_stack([found["lower"][:5], found["upper"][:5]]), intervals, rtol=1e-7)
    assert found["predictions"][5] == pytest.approx(np.r_[1, 1, x[:, 2:].mean(axis=0)] @ expected.params)
    assert (found["lower"][5], found["upper"][5]) == (None, None)

    covariance = expected.cov_params().to_numpy().copy()
    if is_clustered:
        covariance[2:, 2:][~np.eye(SOME - 1, dtype=bool)] = np.nan
    assert_allclose(np.array(get(client, model, "covariance")["matrix"], float), covariance, atol=1e-10)

    trained, leverage = get(client, model, "predictions", on="train"), (np.linalg.qr(x)[0] ** 2).sum(axis=1)
    distances = expected.resid**2 * leverage / ((1 - leverage) ** 2 * expected.scale * x.shape[1])
    assert_allclose([trained["leverage"], trained["cooks_distance"]], [leverage, distances], rtol=1e-6)
