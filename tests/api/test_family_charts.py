"""Charts and reports of formulas, families and `auto`. What is drawn is compared with statsmodels' fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from betahat.families import Poisson
from betahat.metrics.diagnostics import by_decile, deviance_residuals
from betahat.metrics.scored import Scored
from betahat.resources import bundled
from tests.api.test_charts import svg
from tests.api.test_pages import charts_of, report, run_its_curl, words
from tests.calls import answer, houses, refusal, train, upload
from tests.charts.reading import prose, texts

FLIGHTS = pd.read_csv(bundled("data") / "flights.csv")
CANCELLED = "cancelled ~ origin + np.log(distance)"


def fit(client, dataset, formula, algorithm="ols", **options):
    request = {"dataset": dataset, "algorithm": algorithm, "formula": formula, **options}
    return answer(client.post("/train", json=request), 201)


def halves(residuals, form):
    q1, q3 = np.quantile(residuals, [0.25, 0.75])
    return f"Half lie between {q1:{form}} and {q3:{form}}.".replace("-", "−")


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, houses())


@pytest.fixture(scope="module")
def poisson(client):
    options = {"family": "poisson", "exposure": "scheduled", "errors": {"cluster": "carrier"}}
    return fit(client, "flights", CANCELLED, "glm", **options)


@pytest.fixture(scope="module")
def reference():
    return smf.glm(CANCELLED, FLIGHTS, family=sm.families.Poisson(), exposure=FLIGHTS.scheduled).fit()


def test_a_glm_has_deviance_residuals(client, poisson, reference):
    shown = prose(svg(client, poisson, "residuals", on="train"))
    assert "Deviance residual" in shown and halves(reference.resid_deviance, "#.3g") in shown


def test_weights_enlarge_deviance_residuals_unless_they_count_rows():
    y, weights = np.array([0.0, 3, 1, 7]), np.array([1.0, 4, 2, 3])
    for kind, counted in (("var_weights", False), ("freq_weights", True)):
        fitted = sm.GLM(y, np.ones(4), sm.families.Poisson(), **{kind: weights}).fit()
        found = deviance_residuals(Scored(y, fitted.mu, weights, counted=counted), Poisson())
        assert found == pytest.approx(fitted.resid_deviance)


def test_deciles_are_the_means_of_tenths():
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["actual", "expected"])
    means = frame.groupby(pd.qcut(frame.expected, 10, labels=False)).mean()
    found = by_decile(Scored(frame.actual.to_numpy(), frame.expected.to_numpy()))
    assert np.c_[found.actual, found.expected] == pytest.approx(means.to_numpy())


def test_deciles_with_an_exposure_are_rates_and_keep_ties_together():
    exposures = np.array([3.0, 7, 30, 60])
    found = by_decile(Scored(np.array([2.0, 4, 1, 17]), exposures * [0.7, 0.7, 0.1, 0.1]), exposures)
    assert found.places.tolist() == [5, 10]
    assert np.r_[found.actual, found.expected] == pytest.approx([0.2, 0.6, 0.1, 0.7])


def test_a_glms_report_has_its_ratios_errors_baselines_and_tests(client, poisson, reference, tmp_path):
    page = report(client, poisson)
    text, ratio = words(page), f"{np.exp(reference.params['origin[T.JFK]']):.3f}"
    assert f"<td>{ratio}</td>" in page and f"× {ratio}" in text
    parts = [
        CANCELLED,
        "of the deviance",
        "clustered by carrier",
        "origin = EWR",
        "Joint tests",
        "cancelled / scheduled",
    ]
    assert [part for part in parts if part not in text] == []
    assert run_its_curl(page, tmp_path)["warnings"] == []


def test_a_formula_and_its_levels_stay_text(client):
    frame = houses().replace({"Aix": "<i>Aix"}).rename(columns={"age": "<i>age"})
    formula, where = "y ~ ns(`<i>age`, 2) + town", "town == '<i>Aix' | area > 0"
    page = report(client, fit(client, upload(client, frame), formula, where=where, errors="hc3"))
    assert "<i>" not in page
    assert all(part in words(page) for part in (formula, where, "town = <i>Aix", "robust (HC3)"))


def test_a_penalised_glm_is_tuned_by_deviance(client):
    model = fit(client, "flights", CANCELLED, "glm", family="poisson", penalty="l2", alpha=[0.1, 1])
    assert "Cross-validated mean deviance" in texts(svg(client, model, "tuning"))


def test_a_log_target_has_residuals_of_its_logarithm_and_a_curve_in_its_own_units(client, dataset):
    model, frame = fit(client, dataset, "log(area) ~ age"), houses()
    residuals = smf.ols("np.log(area) ~ age", frame).fit().resid
    assert halves(residuals, "#.3g") in prose(svg(client, model, "residuals", on="train"))
    # A curve near log(100) would pull the axis down to the limit of a third of the range below the rows.
    ticks = [int(text) for text in texts(svg(client, model, "fit")) if text.isdigit()]
    assert min(ticks[ticks.index(50) + 1 :]) >= 0.9 * frame.area.min()
    other = upload(client, frame.assign(area=frame.area.mask(frame.index < 2, 0)))
    assert "Left out: 2 rows" in prose(svg(client, model, "residuals", dataset=other))


def test_effects_leave_out_an_exposure_unless_it_is_named(client, poisson):
    shown = set(texts(svg(client, poisson, "effects")))
    assert {"origin", "JFK", "distance"} <= shown and "scheduled" not in shown
    shown = set(texts(svg(client, poisson, "effects", input="scheduled")))
    assert "scheduled" in shown and "origin" not in shown
    refusal(client.get(f"/models/{poisson['id']}/charts/effects.svg?input=orign"), "unknown_column")
    refusal(client.get(f"/models/{poisson['id']}/charts/deciles.svg?input=origin"), "chart_not_applicable")


def test_effects_show_dates_flags_many_levels_and_classes(client):
    frame = houses().assign(day=np.arange(120).astype("M8[D]"), shop=[f"s{row % 15}" for row in range(120)])
    model = train(client, upload(client, frame), "logistic", "grade", features=["day", "garden", "shop"], C=1, cv=None)
    shown = texts(svg(client, model, "effects"))
    assert {"a", "b", "c", "true", "false", "12 commonest of 15"} <= set(shown)
    assert any(text.startswith("1970-") for text in shown)


def test_effects_of_many_inputs_take_those_that_matter(client):
    columns = np.random.default_rng(0).normal(size=(150, 200))
    table = {f"x{index}": values for index, values in enumerate(columns)} | {"y": columns[149]}
    shown = texts(svg(client, train(client, table, "ridge", alpha=1, cv=None), "effects"))
    inputs = [text for text in shown if text.startswith("x")]
    assert (inputs[0], len(inputs)) == ("x149", 12)


def test_the_sample_row_has_a_level_of_a_derived_category(client, dataset, tmp_path):
    page = report(
        client,
        fit(client, dataset, "y ~ factor(fold * 2) + cut(age, c(-1, 20, 60))", where="fold > 0"),
    )
    assert "= (-1,20]" in words(page) and "Fitted curve" not in charts_of(page)
    assert len(run_its_curl(page, tmp_path)["predictions"]) == 1


def test_the_leaderboard_marks_the_chosen_model(client, dataset):
    model = train(client, dataset, "auto", features=["area", "age"], among=["ols", "ridge"])
    summary = client.get(f"/models/{model['id']}", headers={"accept": "text/plain"}).text
    [chosen] = [line for line in summary.splitlines() if line.endswith("chosen")]
    assert chosen.startswith(model["algorithm"]) and "\nridge, splines " in summary
    page = report(client, model)
    assert "ridge, splines" in page and page.count('<span class="tag">chosen') == 1
