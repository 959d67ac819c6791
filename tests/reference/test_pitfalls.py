"""Kinds of fault that people report against tools in this field. The right values follow from algebra."""

import numpy as np
import pytest

from tests.calls import by_term, evaluate, predict, refusal, train, try_predict, try_train, upload, warned

L = {"x": [0, 0, 0, 0, 1, 1, 1, 1], "y": [0, 0, 0, 1, 0, 1, 1, 1]}
LINE = {"x": [-1, -1, 1, 1], "y": [-2, -2, 2, 2]}


def positive(result):
    return [row[1] for row in result["probabilities"]]


def test_columns_of_very_different_size(client):
    table = {
        "amount": np.arange(1, 7) * 1e6,
        "rate": [0.1, 0.5, 0.2, 0.6, 0.1, 0.3],
        "y": [2, 7, 5, 10, 6, 9],
    }
    model = train(client, table, "ols")
    assert by_term(model) == pytest.approx({"(intercept)": 0, "amount": 1e-6, "rate": 10}, rel=1e-9, abs=1e-13)
    assert model["statistics"]["r2"] == pytest.approx(1)


def test_a_large_offset(client):
    model = train(client, L | {"x": 1.7e9 + 86400 * np.array(L["x"])}, "logistic")
    assert positive(predict(client, model, [{"x": 1.7e9}, {"x": 1.7e9 + 86400}])) == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [False, True]])
def test_no_hidden_penalty_and_no_flipped_sign(client, labels):
    model = train(client, L | {"y": [labels[y] for y in L["y"]]}, "logistic")
    assert by_term(model) == pytest.approx({"(intercept)": -np.log(3), "x": np.log(9)})
    assert repr(model["classes"]) == repr(predict(client, model, [{"x": 0}, {"x": 1}])["predictions"]) == repr(labels)


def test_the_intercept_is_not_shrunk(client):
    model = train(client, {"x": range(1, 11), "y": [0, 0, 0, 0, 1, 0, 0, 0, 0, 0]}, "logistic", C=1e-9)
    assert positive(predict(client, model, [{"x": 3}])) == pytest.approx([0.1])


@pytest.mark.parametrize(
    ("table", "term"),
    [
        ({"x": range(1, 7), "y": [0, 0, 0, 1, 1, 1]}, "'x'"),
        ({"x": [0, 0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1, 1]}, "'x'"),
        ({"x": list("aabbcc"), "y": [0, 1, 0, 1, 1, 1]}, "'x=c'"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"cv": None}])
def test_separation(client, table, term, options):
    model = train(client, table, "logistic", **options)
    assert warned(model, "separation") == ["x"]
    assert all(np.isfinite(row["estimate"]) for row in model["coefficients"])
    # Only in the first table is every row separated, which leaves nothing to test.
    assert all(("p_value" in row) == (table["x"] != range(1, 7)) for row in model["coefficients"])
    assert term in refusal(try_train(client, model["dataset"], "logistic", penalty="none"), "separation")


def test_duplicate_columns(client):
    model = train(client, {"a": range(1, 6), "b": range(1, 6), "y": [2.1, 3.9, 6.2, 7.8, 10]}, "ols")
    assert by_term(model) == {"(intercept)": pytest.approx(0.09), "a": pytest.approx(1.97), "b": None}
    assert warned(model, "collinear") == ["b"]
    assert [column["name"] for column in model["inputs"]] == ["a"]


def test_alpha_has_each_algorithms_own_scale(client):
    ridge, net = train(client, LINE, "ridge", alpha=1), train(client, LINE, "elasticnet", alpha=1, l1_ratio=0)
    assert [by_term(ridge)["x"], by_term(net)["x"]] == pytest.approx([1.6, 1.0])
    assert ridge["objective"] != net["objective"]


def test_an_elastic_net_with_no_l1_gets_a_ridge_grid(client):
    model = train(client, LINE, "elasticnet", l1_ratio=0)
    assert len({candidate["alpha"] for candidate in model["tuning"]["candidates"]}) == 100
    assert by_term(model)["x"] == pytest.approx(2, rel=1e-3)


def test_a_row_number_is_left_out_but_a_year_stays(client):
    model = train(client, {"id": range(6), "year": range(2000, 2006), "y": [1, 3, 2, 5, 4, 6]}, "ols")
    assert warned(model, "identifier") == ["id"]
    assert list(by_term(model)) == ["(intercept)", "year"]


def test_the_target_in_disguise(client):
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    model = train(client, {"x": x, "copy": 2 * y + 1, "y": y}, "ols")
    assert warned(model, "leak") == ["copy"]
    assert by_term(model)["copy"] == pytest.approx(0.5)


def test_scaling_does_not_see_held_out_rows(client):
    table = {"x": [1, 2, 3, 4, 5, 100], "y": range(1, 7), "set": ["train"] * 3 + ["test"] * 3}
    model = train(client, table, "lasso", alpha=0.1, holdout={"column": "set", "value": "test"})
    assert predict(client, model, [{"x": 4}])["predictions"] == pytest.approx([3.755051])
    folded = train(client, table, "lasso", alpha=0.1, cv={"column": "set"})
    assert client.get(f"/models/{folded['id']}/predictions").json()["predictions"][3] == pytest.approx(3.755051)


def test_filled_gaps_give_no_p_values_and_dropped_ones_honest_ones(client):
    random, significant = np.random.default_rng(0), 0
    for _ in range(10):
        useful = random.normal(size=400)
        table = {"useless": useful + 0.5 * random.normal(size=400), "y": 2 * useful + random.normal(size=400)}
        model = train(client, table | {"useful": np.where(random.random(400) < 0.2, np.nan, useful)}, "ols")
        significant += by_term(model, "p_value")["useless"] < 0.05
    assert significant <= 2
    assert not any(by_term(train(client, model["dataset"], "ols", missing="impute"), "p_value").values())


@pytest.mark.parametrize("select", [{"by": "cv"}, {"by": "bic"}])
def test_a_search_through_noise_is_not_scored_on_what_it_saw(client, select):
    noise = np.random.default_rng(0).normal(size=(201, 100))
    table = {f"x{index}": column for index, column in enumerate(noise[1:])} | {"y": noise[0]}
    r2 = train(client, table, "stepwise", select=select)["metrics"]["cv"]["r2"]
    assert r2 < 0.1
    assert select["by"] != "cv" or r2 > -0.1


def test_the_positive_class_is_the_one_named(client):
    scores = {"actual": ["bad", "bad", "good", "good"], "scores": [0.9, 0.8, 0.2, 0.1]}
    assert evaluate(client, positive_class="bad", **scores)["metrics"]["auc"] == 1


def test_no_infinity_in_json(client):
    result = evaluate(client, actual=[0, 0, 1, 1], scores=[0.2, 0.6, 0.4, 0.9])
    assert result["metrics"]["auc"] == 0.75
    assert result["roc"]["thresholds"] == [None, 0.9, 0.6, 0.4, 0.2]


def test_one_class_only(client):
    result = evaluate(client, actual=[0, 0, 0], scores=[0.1, 0.2, 0.3])
    assert result["confusion_matrix"]["counts"] == [[3, 0], [0, 0]]
    assert result["metrics"]["auc"] is None
    assert warned(result, "one_class") == []


def test_tied_scores(client):
    result = evaluate(client, actual=[0, 1, 0, 1], scores=[0.5] * 4)
    assert result["metrics"]["auc"] == 0.5
    assert result["roc"]["fpr"] == result["roc"]["tpr"] == [0, 1]


def test_a_code_that_looks_missing_stays_a_level(client):
    dataset = upload(client, b"region,y\nEU,1\nNA,5\nEU,1\nNA,5\n,3\n")
    model = train(client, dataset, "ols")
    assert model["rows"] == {"train": 4, "holdout": 0, "dropped": 1}
    assert predict(client, model, [{"region": "NA"}])["predictions"] == pytest.approx([5])


def test_inputs_match_by_name(client):
    a, b = np.array([[1, 2, 3, 4, 5], [2, 1, 5, 3, 4]])
    model = train(client, {"a": a, "b": b, "y": a + 10 * b}, "ols")
    assert predict(client, model, [{"b": 3, "a": 2}])["predictions"] == pytest.approx([32])
    assert predict(client, model, [[3, 2]], columns=["b", "a"])["predictions"] == pytest.approx([32])
    assert predict(client, model, [{"A": 2, "b": 3}])["predictions"] == pytest.approx([32])
    assert refusal(try_predict(client, model, [{"aa": 2, "b": 3}]), "missing_input").startswith("'a'")


def test_a_new_level(client):
    model = train(client, {"g": list("aabb"), "y": [1, 1, 9, 9]}, "ols")
    assert "'z'" in refusal(try_predict(client, model, [{"g": "z"}]), "unknown_level")
    result = predict(client, model, [{"g": "z"}], on_unknown="average")
    assert result["predictions"] == pytest.approx([5])
    assert warned(result, "unknown_level") == ["g"]


def test_nan_on_the_wire(client):
    body = f'{{"model": "{train(client, LINE, "ols")["id"]}", "rows": [{{"x": NaN}}]}}'
    refusal(client.post("/predict", content=body), "invalid_json")
