"""The contract with options crossed: each promise holds for each algorithm with each other option, and with all."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.training.requests import ALGORITHMS
from tests.calls import houses
from tests.in_process import column, fit, stored

CASES = {
    **{name: {"algorithm": name} for name in ALGORITHMS},
    "glm": {"algorithm": "glm", "family": "gamma"},
    "poisson": {"algorithm": "glm", "family": "poisson", "target": "visits", "exposure": "area"},
    "negative binomial": {"algorithm": "glm", "family": "negative_binomial", "target": "visits"},
    "logistic": {"algorithm": "logistic", "target": "sold"},
    "l2 logistic": {"algorithm": "logistic", "target": "sold", "C": [0.01, 1]},
    "firth": {"algorithm": "logistic", "target": "sold", "penalty": "firth"},
    "softmax": {"algorithm": "logistic", "target": "grade"},
    "stepwise logistic": {"algorithm": "stepwise", "target": "sold"},
    "gradient_boosting": {"algorithm": "gradient_boosting", "learning_rate": 0.5, "leaves": 4},
}
UNPENALISED = ["ols", "stepwise", "best_subset", "logistic", "firth", "softmax", "stepwise logistic"]
GLMS = ["glm", "poisson", "negative binomial"]
OPTIONS = {
    "weights": {"weights": "share"},
    "groups": {"cv": {"group": "street", "folds": 2}},
    "time": {"holdout": {"fraction": 0.2, "time": "day"}},
    "gaps": {"features": ["area", "age", "town", "rooms", "heating"]},
    "no intercept": {"intercept": False},
    "interactions": {"interactions": [["town", "age"]]},
    "bootstrap": {"bootstrap": 3},
}
LINEAR_ONLY = {"no intercept", "interactions", "bootstrap"}

_random = np.random.default_rng(5)
FRAME = houses(300).assign(
    street=_random.integers(0, 30, 300),
    day=_random.integers(0, 60, 300),
    share=_random.uniform(0.3, 3, 300).round(3),
    count=_random.integers(0, 4, 300),
    rooms=np.where(_random.random(300) < 0.04, np.nan, _random.integers(1, 7, 300)),
    heating=_random.choice(["gas", "oil", None], 300, p=[0.48, 0.48, 0.04]),
)
FRAME["y"] += 0.04 * FRAME.age * (FRAME.town == "Cork")
FRAME["visits"] = _random.poisson(_random.gamma(3, size=300) * np.exp(0.4 * (FRAME.y - 10)))
VARIANTS = {
    "plain": FRAME,
    "written out": FRAME.loc[FRAME.index.repeat(FRAME["count"])],
    "renamed": FRAME.replace({"Aix": "Zug", "gas": "wood"}),
    "other units": FRAME.assign(y=FRAME.y * 1e6, share=FRAME.share * 1e-6),
}


def crossed(cases, without=()):
    """Each case with each option that it takes, and then with all of those."""
    crossings = []
    for case in cases:
        names = [n for n in OPTIONS if n not in without and (case != "gradient_boosting" or n not in LINEAR_ONLY)]
        crossings += [pytest.param(case, (name,), id=f"{case}-{name}") for name in names]
        crossings.append(pytest.param(case, tuple(names), id=f"{case}-all"))
    return pytest.mark.parametrize(("case", "names"), crossings)


@cache
def table(variant):
    return stored(VARIANTS[variant])


def fitted(case, names, variant="plain", **more):
    request = {"features": ["area", "age", "town"], "cv": 2, "holdout": 0.2} | CASES[case]
    for name in names:
        request |= OPTIONS[name]
    return fit(table(variant), **request | more)


def figures(model):
    return {
        (on, name): value
        for on, metrics in model["metrics"].items()
        for name, value in metrics.items()
        if isinstance(value, float)
    }


@crossed(CASES, without=["weights"])
def test_counts_equal_repeated_rows(case, names):
    counted = fitted(case, names, weights="count", weights_are="frequency")
    repeated = fitted(case, names, "written out")
    assert counted["rows"] == repeated["rows"]
    assert figures(counted) == pytest.approx(figures(repeated), rel=1e-5)
    assert counted["statistics"] == pytest.approx(repeated["statistics"], rel=1e-5)
    for field in ("estimate", "std_error"):
        assert_allclose(column(counted, field), column(repeated, field), rtol=1e-5, atol=1e-9)


@crossed(UNPENALISED + GLMS)
def test_renaming_a_level_changes_no_unpenalised_fit_or_chosen_subset(case, names):
    before, after = (fitted(case, names, variant) for variant in ("plain", "renamed"))
    assert [entry["name"] for entry in before["inputs"]] == [entry["name"] for entry in after["inputs"]]
    assert figures(before) == pytest.approx(figures(after), rel=1e-5)
    assert before["statistics"] == pytest.approx(after["statistics"], rel=1e-5)
    for ours, theirs in zip(before["tests"], after["tests"], strict=True):
        assert (ours["feature"], ours["df"]) == (theirs["feature"], theirs["df"])
        assert ours["statistic"] == pytest.approx(theirs["statistic"], rel=1e-5)


@crossed([case for case in CASES if case not in ("l2 logistic", *GLMS)], without=["weights"])
def test_the_units_of_the_target_and_the_weights_change_no_quality(case, names):
    before, after = (fitted(case, (*names, "weights"), variant) for variant in ("plain", "other units"))
    # The elastic net's two penalties have different units, so other units give another blend of them.
    slack = 0.03 if case == "elasticnet" else 1e-4
    metric = before["headline"]["metric"]
    for on in ("cv", "holdout"):
        assert after["metrics"][on][metric] == pytest.approx(before["metrics"][on][metric], abs=slack)
    assert_allclose(column(after, "p_value"), column(before, "p_value"), rtol=1e-5)


# Under a log link the intercept takes up the target's units.
@crossed(GLMS, without=["weights", "no intercept"])
def test_units_change_no_slope_of_a_glm(case, names):
    # Where the dispersion is fixed, the size of precision weights is evidence, as in R.
    kind = "precision" if case == "glm" else "sampling"
    before, after = (fitted(case, (*names, "weights"), v, weights_are=kind) for v in ("plain", "other units"))
    for field in ("estimate", "p_value"):
        assert_allclose(column(after, field)[1:], column(before, field)[1:], rtol=1e-5)
    assert after["metrics"]["cv"]["d2"] == pytest.approx(before["metrics"]["cv"]["d2"], abs=1e-5)


@crossed(CASES, without=["groups", "time"])
def test_a_group_never_stands_on_both_sides_of_a_split(case, names):
    model = fitted(case, names, holdout={"fraction": 0.2, "group": "street"})
    held_out, folded = model.validation["holdout"], model.validation["cv"]
    sides = np.r_[np.full(len(held_out.positions), -1), folded.scored.folds]
    streets = FRAME.street.to_numpy()[np.r_[held_out.positions, folded.positions]]
    assert set(sides) == {-1, 0, 1}
    assert len(set(zip(streets, sides, strict=True))) == len(set(streets))
