"""An ordinary table trains and is scored with no options, and a refusal offers a way on that works."""

import numpy as np
import pandas as pd
import pytest

from tests.calls import (
    answer,
    by_term,
    evaluate,
    houses,
    predict,
    refusal,
    train,
    try_predict,
    try_train,
    upload,
    warned,
)

HOUSES = houses(60).assign(flag=lambda frame: (frame.sold == "yes").astype(int))
# y is x, plus 10 in the south. The last two rows are not fitted: one has no x, and the other no y.
PLANE = pd.DataFrame(
    {
        "x": [1, 2, 3, 4, 5, 6, 7, 8, None, 2],
        "side": ["north", "south"] * 4 + ["north", "west"],
        "y": [1, 12, 3, 14, 5, 16, 7, 18, 0, None],
    }
)
MEAN_X, MEAN_OF_SIDES = 4.5, 5
# Among 600 rows, three for each surname and five for each shop.
COUNTS = [("surname", 200), ("shop", 120)]


def inputs_of(model):
    return [column["name"] for column in model["inputs"]]


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, HOUSES)


@pytest.fixture(scope="module", params=["dropped", "held out"])
def plane(client, request):
    if request.param == "dropped":
        return train(client, PLANE, "ols")
    frame = PLANE.fillna({"y": 0}).assign(part=["fit"] * 8 + ["test"] * 2)
    return train(client, frame, "ols", missing="impute", holdout={"column": "part", "value": "test"})


def test_what_only_unfitted_rows_had_counts_as_the_average(client, plane):
    expected = [*PLANE.y[:8], MEAN_X, 2 + MEAN_OF_SIDES]
    result = predict(client, plane, PLANE)
    assert result["predictions"] == pytest.approx(expected)
    assert {warning["code"]: warning["rows"] for warning in result["warnings"]} == {
        "missing_values": [8],
        "unknown_level": [9],
    }
    for row, code, column in ((8, "missing_values", "x"), (9, "unknown_level", "side")):
        alone = predict(client, plane, PLANE[row : row + 1])
        assert alone["predictions"] == pytest.approx([expected[row]])
        assert warned(alone, code) == [column]


def test_what_only_unfitted_rows_had_can_be_skipped(client, plane):
    assert predict(client, plane, PLANE, on_unknown="skip")["predictions"][7:] == [pytest.approx(18), None, None]
    assert predict(client, plane, PLANE[9:], on_unknown="skip")["predictions"] == [None]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ({"x": 1, "side": "east"}, "unknown_level"),
        ({"x": 1, "side": None}, "missing_values"),
        ({"side": "north"}, "missing_input"),
    ],
)
def test_what_the_file_never_had_is_still_refused(client, plane, row, code):
    for copies in (1, 300):
        refusal(try_predict(client, plane, [row] * copies), code)


@pytest.mark.parametrize(("algorithm", "target"), [("ols", "y"), ("logistic", "sold")])
def test_a_mostly_empty_column_is_imputed_and_the_warning_leads_to_p_values(client, algorithm, target):
    frame = houses(60)[["area", target]].assign(pool=[3.0, 5.0, 4.0] + [None] * 57)
    sparse = upload(client, frame)
    model = train(client, sparse, algorithm, target)
    assert evaluate(client, model, on="train")["rows"] == 60
    [warning] = [warning for warning in model["warnings"] if warning["code"] == "missing_values"]
    assert "p-values, `exclude`" in warning["message"]
    without = train(client, sparse, algorithm, target, exclude=warning["columns"])
    assert 0 < by_term(without, "p_value")["area"] < 1


def test_names_are_left_out_unless_named_and_many_full_levels_are_not(client):
    random = np.random.default_rng(0)
    surnames, shops = ([f"{word} {number}" for number in random.permutation(600) % count] for word, count in COUNTS)
    people = upload(client, {"surname": surnames, "shop": shops, "y": random.normal(size=600)})
    model = train(client, people, "ols", cv=None)
    assert (inputs_of(model), warned(model, "identifier")) == (["shop"], ["surname"])
    assert inputs_of(train(client, people, "ols", features=["surname"], cv=None)) == ["surname"]


def test_a_new_version_says_when_its_inputs_differ(client, dataset):
    def version(*features):
        return train(client, dataset, "ols", name="changing-inputs", features=features, cv=None)

    assert warned(version("area", "age"), "inputs_changed") is None
    assert warned(version("age", "area"), "inputs_changed") is None
    assert warned(version("area", "town"), "inputs_changed") == ["town", "age"]


@pytest.mark.parametrize(("step", "spelling"), [("D", "%Y-%m-%d"), ("M", "%Y-%m"), ("Q", "%YQ%q")])
def test_a_series_with_only_dates_is_a_trend_by_the_day(client, step, spelling):
    periods = pd.period_range("2020-01-01", periods=13, freq=step)
    days = (periods.start_time - periods.start_time[0]).days
    frame = pd.DataFrame({"when": periods.strftime(spelling), "y": 5 + 0.25 * days})
    model = train(client, frame[:12], "ols")
    assert warned(model, "date") == ["when"]
    assert by_term(model)["when"] == pytest.approx(0.25)
    assert predict(client, model, frame[12:])["predictions"] == pytest.approx([frame.y[12]])


@pytest.mark.parametrize(("target", "label", "positive"), [("flag", False, 0), ("flag", "1.0", 1), ("sold", 0, "no")])
def test_the_positive_class_may_be_of_another_type(client, dataset, target, label, positive):
    model = train(client, dataset, "logistic", target, features=["area"], positive_class=label, cv=None)
    assert model["positive_class"] == positive


@pytest.mark.parametrize(("column", "label", "value"), [("garden", 1, True), ("flag", True, 1), ("fold", "2.0", 2)])
def test_a_holdouts_value_may_be_of_another_type(client, dataset, column, label, value):
    model = train(client, dataset, "ols", features=["area"], holdout={"column": column, "value": label}, cv=None)
    held_out = answer(client.get(f"/models/{model['id']}/predictions", params={"on": "holdout"}))["rows"]
    assert held_out == np.flatnonzero(HOUSES[column] == value).tolist()


SPELLINGS = [(0, 1), (0.0, 1.0), (False, True), ("0", "1"), ("0.0", "1.0"), ("false", "TRUE")]


@pytest.mark.parametrize(("no", "yes"), [*SPELLINGS, ("No", "Yes")])
def test_bare_scores_rank_the_same_class_however_it_is_spelt(client, no, yes):
    # The positive class is the commoner, and five of the six pairs are in order.
    result = evaluate(client, actual=[no, yes, no, yes, yes], scores=[0.1, 0.3, 0.4, 0.7, 0.9])
    assert result["metrics"]["auc"] == pytest.approx(5 / 6)


@pytest.mark.parametrize("target", ["flag", "sold", "garden"])
def test_targets_to_evaluate_may_be_of_another_type(client, dataset, target):
    model = train(client, dataset, "logistic", target, features=["area"], cv=None)
    auc = 5 / 6 if by_term(model)["area"] > 0 else 1 / 6
    for no, yes in SPELLINGS:
        labels = zip([70, 90, 100, 110, 130], [no, yes, no, yes, yes], strict=True)
        rows = [{"area": area, target: label} for area, label in labels]
        assert evaluate(client, model, rows=rows)["metrics"]["auc"] == pytest.approx(auc), (no, yes)


@pytest.mark.parametrize("categorical", [[], ["member"]])
def test_true_is_one_for_an_input_of_zeros_and_ones(client, categorical):
    model = train(client, {"member": [0, 1] * 3, "y": [2, 5] * 3}, "ols", categorical=categorical)
    assert predict(client, model, [{"member": True}, {"member": False}])["predictions"] == pytest.approx([5, 2])
    file = client.post("/predict", params={"model": model["id"]}, content="member\nTrue\nFalse\n")
    assert answer(file)["predictions"] == pytest.approx([5, 2])


@pytest.mark.parametrize(("trained", "sent"), [("float32", "float64"), ("float64", "float32")])
def test_a_level_is_the_same_in_single_and_double_precision(client, trained, sent):
    frame = pd.DataFrame({"dose": [0.1, 0.2, 0.7] * 2, "y": [3, 1, 2] * 2})
    model = train(client, frame.astype({"dose": trained}).to_parquet(), "ols", categorical=["dose"])
    file = client.post("/predict", params={"model": model["id"]}, content=frame.astype({"dose": sent}).to_parquet())
    assert answer(file)["predictions"] == pytest.approx(frame.y)
    assert predict(client, model, [{"dose": 0.1}])["predictions"] == pytest.approx([3])


@pytest.mark.parametrize(
    ("algorithm", "options"), [("logistic", {}), ("logistic", {"penalty": "l2"}), ("gradient_boosting", {"trees": 5})]
)
def test_a_class_with_one_row_leaves_the_others_cross_validated(client, algorithm, options):
    x = np.random.default_rng(0).normal(size=41) + np.repeat([0, 2, 1], [20, 20, 1])
    model = train(client, {"x": x, "y": ["a"] * 20 + ["b"] * 20 + ["c"]}, algorithm, **options)
    assert model["classes"] == ["a", "b", "c"]
    assert warned(model, "rare_class") is not None
    assert evaluate(client, model, on="cv")["rows"] == 40


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ({"holdout": 0.2}, {"holdout": {"fraction": 0.2}}),
        ({"cv": 10}, {"cv": {"folds": 10}}),
        ({"cv": False, "alpha": 0.1}, {"cv": None, "alpha": 0.1}),
        ({"select": "1se"}, {"select": {"rule": "1se"}}),
    ],
)
def test_a_shorthand_option_is_its_full_form(client, dataset, short, full):
    by_short, by_full = (train(client, dataset, "lasso", features=["area", "age"], **form) for form in (short, full))
    assert (by_short["metrics"], by_term(by_short)) == (by_full["metrics"], by_term(by_full))


_random = np.random.default_rng(0)
WIDE = pd.DataFrame(_random.normal(size=(12, 46))).add_prefix("x").rename(columns={"x0": "y"})
HALVES = {"a": [1, 2, 4, None, None, None], "b": [None, None, None, 1, 3, 2], "x": range(3, 15, 2), "y": [1, 3, 2] * 2}
APART = {"x": [1.5, 2, 3, 4, 5, 6, 7, 8], "site": list("ppqqrrpq"), "y": list("aaaabbbb")}
GRADES = houses(40)[["area", "grade"]].rename(columns={"grade": "y"})
LINE = houses(40)[["area", "age", "y"]]
FRACTIONS = {"x": [1, 4, 2, 8, 5, 7], "y": [0.5, 1.5, 2.5] * 2}
BY_AIC = {"select": {"by": "aic"}}

# A table, a request, its refusal's code, and for the words of each remedy the change that they ask for.
REFUSALS = [
    (
        HALVES,
        {"missing": "drop"},
        "missing_values",
        {"`exclude`": {"exclude": ["a", "b"]}, "`impute`": {"missing": "impute"}},
    ),
    (
        APART,
        {"algorithm": "logistic", "penalty": "none"},
        "separation",
        {"`auto`": {"penalty": "auto"}, "`l2`": {"penalty": "l2"}},
    ),
    (APART, {"algorithm": "logistic", "cv": 5}, "invalid_cv", {"Lower `folds` to 4": {"cv": 4}}),
    (APART, {"cv": {"group": "site"}}, "invalid_cv", {"Lower `folds`": {"cv": {"group": "site", "folds": 3}}}),
    (APART, {"task": "regression"}, "unusable_target", {"`logistic`": {"algorithm": "logistic", "task": None}}),
    (GRADES, {}, "too_many_classes", {f"`{name}`": {"algorithm": name} for name in ("logistic", "gradient_boosting")}),
    (FRACTIONS, {"algorithm": "logistic"}, "unusable_target", {"`ols`": {"algorithm": "ols"}}),
    (LINE, {"algorithm": "lasso", "cv": "loo"}, "invalid_cv", {"number of `folds`": {"cv": 3}}),
    (
        LINE,
        {"algorithm": "lasso", "cv": None},
        "nothing_to_tune_on",
        {"one value": {"alpha": 1}, "`cv`": {"cv": 3}, "aic": BY_AIC},
    ),
    (WIDE, {"algorithm": "ridge", "cv": None}, "nothing_to_tune_on", {"one value": {"alpha": 1}, "aic": BY_AIC}),
    (
        GRADES,
        {"algorithm": "logistic", "penalty": "l2", "cv": None},
        "nothing_to_tune_on",
        {"one value": {"C": 1}, "`cv`": {"cv": 2}},
    ),
    (
        WIDE,
        {"algorithm": "stepwise", "direction": "backward"},
        "too_few_rows",
        {f"`{way}`": {"direction": way} for way in ("forward", "both")},
    ),
    (
        WIDE,
        {"algorithm": "best_subset"},
        "too_many_features",
        {
            "`stepwise`": {"algorithm": "stepwise"},
            "`lasso`": {"algorithm": "lasso"},
            "fewer": {"features": ["x1", "x2"]},
        },
    ),
]


@pytest.mark.parametrize(("table", "options", "code", "remedies"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_each_remedy_that_a_refusal_suggests_works(client, table, options, code, remedies):
    refused, request = upload(client, table), {"algorithm": "ols"} | options
    detail = refusal(try_train(client, refused, **request), code)
    for words, change in remedies.items():
        assert words in detail
        train(client, refused, **request | change)


@pytest.mark.parametrize("algorithm", ["stepwise", "best_subset"])
def test_features_that_only_tell_groups_apart_are_mostly_left_out(client, algorithm):
    firm, noise_kept = np.arange(1200) % 60, {"default": 0, "aic": 0}
    for random in map(np.random.default_rng, range(6)):
        of_firms = {f"noise{index}": random.normal(size=60)[firm] for index in range(10)}
        x, errors = random.normal(size=(2, 1200))
        table = {"x": x, **of_firms, "firm": firm, "y": x + random.normal(size=60)[firm] + errors}
        for rule, select in (("default", None), ("aic", "aic")):
            model = train(client, table, algorithm, cv={"group": "firm"}, select=select)
            assert "x" in by_term(model)
            noise_kept[rule] += len(model["inputs"]) - 1
    assert noise_kept["default"] < noise_kept["aic"] / 2
