"""Formulas: against formulaic, with every algorithm, and with any text at all."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose

from betahat.errors import Invalid
from tests.calls import (
    answer,
    by_term,
    evaluate,
    houses,
    numbers_of,
    predict,
    refusal,
    train,
    try_predict,
    upload,
    warned,
)
from tests.in_process import fit, stored

FRAME = houses(200).assign(rooms=np.arange(200) % 4 + 1, day=pd.date_range("2023-01-01", periods=200, freq="5D"))
# Each as betahat and as formulaic spell it.
VARIABLES = {
    "area": "area",
    "log(age + 1)": "np.log(age + 1)",
    "I(noise^2)": "I(noise**2)",
    "poly(area, 2)": "poly(area, 2)",
    "pmin(age, 30)": "np.minimum(age, 30)",
    "town": "town",
    "factor(rooms)": "C(rooms)",
    "I(noise > 0)": "C(noise > 0)",
    "cut(age, c(-1, 20, 35, 50))": "C(np.digitize(age, [20, 35], right=True))",
}


def try_formula(client, dataset, formula, algorithm="ols", **options):
    return client.post("/train", json={"dataset": dataset, "algorithm": algorithm, "formula": formula, **options})


def train_formula(client, dataset, formula, algorithm="ols", **options):
    return answer(try_formula(client, dataset, formula, algorithm, **options), 201)


def rows_of(frame):
    return frame.assign(day=frame.day.astype(str))


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, FRAME)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_formula_spans_what_formulaic_gives(client, dataset, seed):
    random = np.random.default_rng(seed)
    chosen = random.choice(list(VARIABLES), 4, replace=False)
    shape = random.choice(["{} + {} * {} + {}", "({} + {} + {})^2 + {}", "{} / {} + {} + {}", "0 + {} + {} + {} * {}"])
    model = train_formula(client, dataset, f"y ~ {shape.format(*chosen)}", weights="rooms")
    y, terms = model_matrix("y ~ " + shape.replace("^", "**").format(*map(VARIABLES.get, chosen)), FRAME)
    expected = np.linalg.lstsq(*(side.mul(FRAME.rooms**0.5, axis=0).to_numpy(float) for side in (terms, y)), 1e-12)
    assert_allclose(predict(client, model, rows_of(FRAME))["predictions"], (terms @ expected[0])[0], rtol=1e-7)
    assert model["statistics"]["df_residual"] == len(FRAME) - expected[2]


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        *((name, {}) for name in ("ols", "ridge", "lasso", "elasticnet", "lars", "stepwise", "best_subset")),
        ("bayesian_ridge", {}),
        ("gradient_boosting", {"trees": 20}),
        ("ridge", {"cv": "loo"}),
        ("ols", {"bootstrap": 5, "cv": {"time": "day"}}),
    ],
)
def test_every_algorithm_serves_raw_rows_with_gaps(client, algorithm, options):
    frame = houses(200, gaps=True).assign(day=FRAME.day)
    formula = "log(y) ~ ns(age, 3) + town * log(area) + I(town == 'Bern'):noise + month(day) + offset(area / 1000)"
    options = {"missing": "impute", "holdout": {"every": 4}} | options
    model = train_formula(client, upload(client, frame), formula, algorithm, **options)
    held_out = rows_of(frame[::4])
    result = predict(client, model, held_out, explain=True)
    assert_allclose(model["metrics"]["holdout"]["mse"], np.mean((held_out.y - result["predictions"]) ** 2), rtol=1e-9)
    assert model["metrics"]["holdout"]["r2"] > 0.3
    assert set(result["contributions"][0]) == {column["name"] for column in model["inputs"]} <= set(frame)
    totals = result["baseline"] + np.array([sum(row.values()) for row in result["contributions"]])
    assert_allclose(np.exp(totals) * model["params"]["smearing"], result["predictions"], rtol=1e-9)
    assert evaluate(client, model, on="train")["metrics"] == pytest.approx(model["metrics"]["train"])


def test_one_row_is_predicted_to_the_same_bit_as_many(client, dataset):
    model = train_formula(client, dataset, "log(y) ~ ns(age, 4) + poly(noise, 2) + sqrt(area) + log(area / 3) + town")
    rows = FRAME[["age", "noise", "area", "town"]]
    alone = [predict(client, model, rows[row : row + 1])["predictions"][0] for row in range(30)]
    assert alone == predict(client, model, rows)["predictions"][:30]


def test_knots_are_learnt_without_the_holdout(client, dataset):
    moved = FRAME.assign(age=FRAME.age.where(FRAME.fold > 0, 500))
    options = {"holdout": {"column": "fold", "value": 0}}
    first, second = (train_formula(client, d, "y ~ ns(age, 3)", **options) for d in (dataset, upload(client, moved)))
    assert by_term(first) == pytest.approx(by_term(second), rel=1e-9)


def test_stepwise_moves_a_spline_whole(client, dataset):
    model = train_formula(client, dataset, "y ~ ns(area, 3) + ns(noise, 3) + town", "stepwise", select="bic")
    assert [step["feature"] for step in model["steps"]] == ["ns(area, 3)", "town"]
    assert [column["name"] for column in model["inputs"]] == ["area", "town"]


def test_where_picks_rows_and_shields_a_function_from_the_rest(client, dataset):
    where = "noise > 0 & !(town %in% c('Aix')) & day >= '2023-03-01'"
    model = train_formula(client, dataset, "y ~ log(noise)", where=where)
    kept = FRAME[(FRAME.noise > 0) & (FRAME.town != "Aix") & (FRAME.day >= "2023-03-01")]
    assert_allclose(list(by_term(model).values()), sm.OLS(kept.y, sm.add_constant(np.log(kept.noise))).fit().params)
    assert model["rows"] == {"train": len(kept), "holdout": 0, "dropped": 0}
    assert evaluate(client, model, on="train")["rows"] == len(kept)
    detail = refusal(try_predict(client, model, [{"noise": 1}, {"noise": -1}]), "outside_domain")
    assert "log(noise)" in detail
    assert "row 1" in detail


@pytest.mark.parametrize(("algorithm", "options"), [("ols", {}), ("gradient_boosting", {"trees": 3})])
def test_skip_gives_a_null_for_just_the_rows_outside_a_domain(client, dataset, algorithm, options):
    formula = "y ~ log(area) + cut(age, c(-1, 20, 50))"
    model = train(client, dataset, algorithm, None, formula=formula, cv=None, **options)
    rows = FRAME[["area", "age"]][:4].assign(area=[90, 0, 110, 100], age=[5, 5, 30, 51])
    result = predict(client, model, rows, on_unknown="skip", explain=True)
    first, third = predict(client, model, rows[::2])["predictions"]
    assert result["predictions"] == [first, None, third, None]
    assert [(warning["code"], warning["rows"]) for warning in result["warnings"]] == [("outside_domain", [1, 3])]
    assert warned(result, "outside_domain") == ["log(area)", "cut(age, c(-1, 20, 50))"]
    assert "row 1" in refusal(try_predict(client, model, rows, on_unknown="average"), "outside_domain")


def test_effects_follow_a_number_through_its_range_or_its_levels(client):
    share, dose = np.linspace(0, 1, 60), np.tile([0.5, 1, 2], 20)
    table = {"share": share, "dose": dose, "y": share + (share > 0.5) + dose**2 + share * dose}
    model = train(client, table, "ols", None, formula="y ~ share + I(share > 0.5) + factor(dose) + share:dose", cv=None)
    of_share, of_dose = answer(client.get(f"/models/{model['id']}/effects"))["effects"]
    assert_allclose(of_share["values"], share)
    assert of_dose["values"] == [0.5, 1, 2]
    assert_allclose(of_dose["predictions"], 0.5 + dose[:3] ** 2 + 0.5 * dose[:3])


def test_a_target_may_be_an_expression(client, dataset):
    model = train_formula(client, dataset, "I(y > 10.5 & town != 'Aix') ~ area", "logistic")
    expected = sm.Logit((FRAME.y > 10.5) & (FRAME.town != "Aix"), sm.add_constant(FRAME.area)).fit(disp=0)
    assert_allclose(list(by_term(model).values()), expected.params, rtol=1e-7)
    log_loss = evaluate(client, model, dataset=dataset)["metrics"]["log_loss"]
    assert log_loss == pytest.approx(-expected.llf / len(FRAME))


def test_a_formula_may_have_no_terms(client, dataset):
    model = train_formula(client, dataset, "y ~ 1")
    assert predict(client, model, [{}])["predictions"] == pytest.approx([FRAME.y.mean()])


def test_a_level_that_an_expression_never_gave_is_refused(client, dataset):
    model = train_formula(client, dataset, "y ~ factor(year(day))")
    assert "year(day)" in refusal(try_predict(client, model, [{"day": "2031-01-01"}]), "unknown_level")


def test_like_pins_what_a_dot_stood_for(client):
    first = train_formula(client, upload(client, FRAME[["y", "area", "age"]]), "y ~ . - age + log1p(age)")
    wider = upload(client, FRAME[["y", "area", "age", "noise"]])
    again = answer(client.post("/train", json={"like": first["id"], "dataset": wider}), 201)
    assert by_term(again) == pytest.approx(by_term(first))


def test_effects_hold_the_other_inputs_at_their_average(client, dataset):
    model = train_formula(client, dataset, "y ~ log(area) + age + town")
    area, town = answer(client.get(f"/models/{model['id']}/effects", params={"input": ["area", "town"]}))["effects"]
    terms = sm.add_constant(pd.get_dummies(FRAME[["age", "town"]], drop_first=True, dtype=float))
    fitted = sm.OLS(FRAME.y, terms.assign(area=np.log(FRAME.area))).fit()
    expected = fitted.get_prediction(pd.DataFrame([terms.mean()] * 60).assign(area=np.log(area["values"])))
    assert (area["values"][0], area["values"][-1]) == (FRAME.area.min(), FRAME.area.max())
    assert_allclose(area["predictions"], expected.predicted_mean)
    assert_allclose(np.transpose([area["lower"], area["upper"]]), expected.conf_int())
    assert town["values"] == ["Aix", "Bern", "Cork"]
    assert town["predictions"][1] - town["predictions"][0] == pytest.approx(fitted.params["town_Bern"])


@pytest.mark.parametrize(
    ("formula", "position", "words"),
    [
        ("y ~ aera", 5, "'area'"),
        ("y ~ area +", 11, "ends too soon"),
        ("y ~ __import__('os')", 5, "no function"),
        ("y ~ log(town)", 9, "holds text"),
        ("y ~ area + I(town == 'Berne')", 22, "'Bern'"),
        ("y ~ ns(rooms, 9)", 5, "different values"),
        ("y ~ y", 5, "cannot also be"),
        ("y ~ " + "(" * 100 + "area" + ")" * 100, 45, "nested"),
        ("y ~ poly(area, 20):poly(age, 20):poly(noise, 20)", 34, "5,000 terms"),
    ],
)
def test_a_mistake_is_refused_with_its_position(client, dataset, formula, position, words):
    detail = refusal(try_formula(client, dataset, formula), "invalid_formula")
    assert f"position {position} " in detail and words in detail


def test_a_formula_stands_in_place_of_the_features(client, dataset):
    assert "`features`" in refusal(try_formula(client, dataset, "y ~ area", features=["age"]), "invalid_request")


def test_dropped_rows_are_those_that_the_formula_lacks_a_value_for(client):
    frame = houses(gaps=True)
    model = train_formula(client, upload(client, frame), "y ~ sqrt(age)")
    assert (model["rows"]["dropped"], warned(model, "missing_values")) == (frame.age.isna().sum(), ["age"])
    assert np.isfinite(numbers_of(predict(client, model, frame))).all()


TOKENS = [*"+-*:/^(),.01~`'!&|<", "y", "area", "town", "day", "garden", "2", "1e999", "==", "%in%", "'Aix'", "x="]
CALLS = ["I", "log", "exp", "sqrt", "factor", "offset", "year", "c", "poly", "ns", "cut", "relevel", "pmax"]


def random_text(random, depth):
    """Mostly well formed, so that it gets past the parser."""
    if depth == 0 or random.random() < 0.25:
        return random.choice(TOKENS if random.random() < 0.05 else ["area", "noise", "town", "day", "garden", "2", "."])
    parts = [random_text(random, depth - 1) for _ in range(2)]
    if random.random() < 0.4:
        return f"{random.choice(CALLS)}({', '.join(parts[: random.integers(1, 3)])})"
    operator = random.choice([*"+++**:/^-<&", "==", "%in%"])
    return random.choice(["{} {} {}", "({} {} {})"]).format(parts[0], operator, parts[1])


def test_any_text_gives_a_model_or_a_refusal():
    random, table, outcomes = np.random.default_rng(0), stored(FRAME[:60]), set()
    for _ in range(600):
        left = "y" if random.random() < 0.8 else random_text(random, 2)
        where = random_text(random, 2) if random.random() < 0.1 else None
        try:
            fit(table, "ols", None, formula=f"{left} ~ {random_text(random, 3)}", where=where, cv=None)
            outcomes.add("model")
        except Invalid as refused:
            assert refused.code != "invalid_formula" or refused.detail.startswith("At position")
            outcomes.add(refused.code)
    assert {"model", "invalid_formula", "outside_domain"} <= outcomes


def test_cooks_distance_of_a_log_target_is_on_the_fitted_scale(client, dataset):
    model = train_formula(client, dataset, "log(y) ~ sqrt(age) + offset(noise / 9)")
    found = answer(client.get(f"/models/{model['id']}/predictions", params={"on": "train"}))
    fitted = sm.OLS(np.log(FRAME.y) - FRAME.noise / 9, sm.add_constant(np.sqrt(FRAME.age))).fit()
    assert_allclose(found["cooks_distance"], fitted.get_influence().cooks_distance[0], rtol=1e-6)
