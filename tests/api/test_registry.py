"""Training like a model, finding models, promoting them, and what their history says."""

import pytest

from tests.calls import FEATURES, answer, houses, predict, refusal, train, upload, warned

OTHER_TARGETS = ["sold", "grade", "fold"]


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, houses(), name="registry-houses")


def like(client, model, **fields):
    return client.post("/train", json={"like": model, **fields})


def inputs_of(model):
    return [column["name"] for column in model["inputs"]]


def test_like_pins_the_features_that_the_request_resolved_to(client, dataset):
    first = train(client, dataset, "lasso", alpha=0.3, exclude=OTHER_TARGETS, name="pinned", tags={"team": "a"}, seed=4)
    assert "noise" not in inputs_of(first)
    wider = upload(client, houses(seed=1).assign(leak=lambda frame: frame.y))
    second = answer(like(client, "pinned", dataset=wider, alpha=1e-6), 201)
    assert inputs_of(second) == FEATURES
    assert (second["version"], second["tags"], second["request"]["seed"]) == (2, {"team": "a"}, 4)
    assert answer(like(client, "pinned:1", name=None), 201)["coefficients"] == first["coefficients"]

    other = answer(like(client, "pinned:1", algorithm="gradient_boosting", trees=3, exclude=["age"], name=None), 201)
    assert other["request"]["features"] == FEATURES
    assert "age" not in inputs_of(other)
    assert "'leaves'" in refusal(like(client, "pinned", leaves=4), "invalid_request")
    assert "Did you mean 'seed'?" in refusal(like(client, "pinned", sead=4), "invalid_request")
    refusal(like(client, "pinned:9"), "model_not_found", 404)


def test_like_keeps_the_positive_class_when_the_other_becomes_rarer(client):
    def table(rare, common):
        return upload(client, {"x": range(40), "y": [rare, common, common, common] * 10})

    first = train(client, table("cat", "dog"), "logistic")
    second = answer(like(client, first["id"], dataset=table("dog", "cat")), 201)
    assert first["classes"] == second["classes"] == ["dog", "cat"]


@pytest.fixture(scope="module")
def found(client):
    """Lists the names of three models, which have a dataset of their own."""
    own = upload(client, houses(), name="Ärzte 100%")
    train(client, own, "ols", features=["area"], name="b-found", tags={"team": "Ökonomie", "url": "a:b=c"})
    train(client, own, "ridge", features=FEATURES, alpha=1, name="C-found", tags={"team": "risk"})
    train(client, own, "ols", "age", features=["noise"], name="a-found")
    answer(client.put("/models/C-found/aliases/shadow", json={"version": 1}))
    return lambda **query: answer(client.get("/models", params={"dataset": "Ärzte 100%", **query}))


@pytest.mark.parametrize(
    ("query", "initials"),
    [
        ({}, "aCb"),
        ({"tag": "team"}, "Cb"),
        ({"tag": "team:risk"}, "C"),
        ({"tag": ["team=Ökonomie", "url:a:b=c"]}, "b"),
        ({"tag": ["team:risk", "url"]}, ""),
        ({"target": "age"}, "a"),
        ({"alias": "shadow"}, "C"),
        ({"search": "öKONOM"}, "b"),
        ({"search": "ridge"}, "C"),
        ({"search": "%"}, ""),
        ({"sort": "created_at"}, "bCa"),
        ({"sort": "name"}, "abC"),
        ({"sort": "-headline"}, "Cba"),
        ({"sort": "algorithm"}, "baC"),
        ({"sort": "-target"}, "Cba"),
    ],
)
def test_models_are_filtered_and_sorted_a_page_at_a_time(found, query, initials):
    pages = [found(limit=1, **query)]
    while pages[-1]["next"]:
        pages.append(found(limit=1, cursor=pages[-1]["next"], **query))
    assert "".join(model["name"][0] for page in pages for model in page["items"]) == initials


def test_datasets_are_searched_and_a_deleted_one_does_not_spoil_paging(client):
    ids = [upload(client, {"x": range(rows)}, name=f"Größe_{rows}") for rows in (4, 2, 3)]
    query = {"search": "GRÖSSE_", "sort": "-rows", "limit": 1}
    first = answer(client.get("/datasets", params=query))
    assert first["items"][0]["id"] == ids[0]
    client.delete(f"/datasets/{ids[0]}").raise_for_status()
    rest = answer(client.get("/datasets", params=query | {"cursor": first["next"], "limit": 9}))
    assert [item["rows"] for item in rest["items"]] == [3, 2]
    for other in ({"sort": "name"}, {"sort": "created_at"}, {"search": "\0"}):
        refusal(client.get("/datasets", params=query | {"cursor": first["next"]} | other), "invalid_request")


def test_an_alias_refuses_a_version_that_would_break_its_callers(client, dataset):
    def move(version, **fields):
        return client.put("/models/guarded/aliases/live", json={"version": version, **fields})

    train(client, dataset, "lasso", alpha=0.3, features=["area", "noise"], name="guarded")
    train(client, dataset, "ols", features=["area", "noise"], name="guarded")
    train(client, dataset, "ols", features=["area", "town"], name="guarded")
    train(client, dataset, "logistic", "sold", features=["area"], name="guarded")
    assert answer(move(1, if_version=0))["previous"] is None
    assert "is at version 1" in refusal(move(2, if_version=3), "alias_moved", 409)
    moved = answer(move(2, if_version=1))
    assert (moved["previous"], warned(moved, "inputs_changed")) == (1, ["noise"])
    assert "'town'" in refusal(move(3), "incompatible_version", 409)
    assert "predicts 'sold'" in refusal(move(4), "incompatible_version", 409)
    served = predict(client, {"id": "guarded"}, [{"area": 90, "noise": 0}])
    assert (served["name"], served["version"]) == ("guarded", 2)

    assert warned(answer(move(4, force=True)), "incompatible_version") == []
    assert answer(move(2))["previous"] == 4
    moves = answer(client.get("/models/guarded/history?limit=4"))["items"]
    assert [(event["previous"], event["version"], event["forced"]) for event in moves] == [
        *((4, 2, False), (2, 4, True), (1, 2, False), (None, 1, False))
    ]


def test_an_alias_warns_when_an_input_changes_its_type(client, dataset):
    train(client, dataset, "ols", features=["area", "fold"], name="retyped")
    train(client, dataset, "ols", features=["area", "fold"], categorical=["fold"], name="retyped")
    answer(client.put("/models/retyped/aliases/live", json={"version": 1}))
    moved = answer(client.put("/models/retyped/aliases/live", json={"version": 2}))
    assert warned(moved, "inputs_changed") == ["fold"]


def test_old_versions_are_deleted_but_not_aliased_ones_and_history_outlives_them(client, dataset):
    for _ in range(4):
        train(client, dataset, "ols", features=["area"], cv=None, name="pruned", tags={"a": "b"})
    answer(client.put("/models/pruned/aliases/live", json={"version": 2}))
    refusal(client.delete("/models?name=pruned"), "invalid_request")
    assert answer(client.delete("/models?name=pruned&keep=1")) == {"name": "pruned", "deleted": [1, 3], "kept": [2, 4]}
    client.delete("/models/pruned/aliases/live").raise_for_status()
    assert answer(client.delete("/models?name=pruned&keep=0"))["kept"] == []
    events = answer(client.get("/models/pruned/history"))["items"][::-1]
    assert [(event["event"], event["version"]) for event in events] == [
        *(("train", version) for version in (1, 2, 3, 4)),
        *(("alias", 2), ("delete", 1), ("delete", 3), ("alias", None), ("delete", 2), ("delete", 4)),
    ]
    refusal(client.get("/models/never-trained/history"), "model_not_found", 404)
