"""A churn model's first three months, on two replicas that take the calls in turn."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from betahat.names import key_fingerprint
from tests.calls import FEATURES, answer, as_rows, evaluate, houses, refusal, train, upload, warned
from tests.server import eventually

PIPELINE, ON_CALL = "pipeline-key", "on-call-key"


@pytest.fixture
def database_url(postgres):
    return postgres.url


@pytest.fixture
def replicas(start_server):
    with ThreadPoolExecutor(2) as pool:
        servers = list(pool.map(lambda _: start_server(samples=False, api_keys=f"{PIPELINE},{ON_CALL}"), range(2)))
    for server in servers:
        server.client.headers["authorization"] = f"Bearer {PIPELINE}"
    return [server.client for server in servers]


def month(number):
    return houses(200, seed=number)[[*FEATURES, "sold"]].rename(columns={"sold": "churned"}).assign(month=number)


def promote(client, version, key=PIPELINE, **fields):
    headers = {"authorization": f"Bearer {key}"}
    return client.put("/models/churn/aliases/live", json={"version": version, **fields}, headers=headers)


def served_versions(replicas):
    request = {"model": "churn", "rows": as_rows(month(0)[:1])}
    return [answer(client.post("/predict", json=request))["version"] for client in replicas]


def retrain(one, other, number, **fields):
    """Append a month and train like the live model. Returns the challenger, and its comparison with the champion."""
    upload(one, month(number), name="customers", append_to="customers")
    request = {"like": "churn@live", "dataset": "customers", "tags": {"month": str(number)}, **fields}
    newest = {"column": "month", "value": number, "refit": True}
    challenger = answer(other.post("/train", json=request | {"holdout": newest}), 201)
    result = evaluate(one, challenger, compare=["churn@live"], by="month")
    assert [(group["value"], group["rows"]) for group in result["groups"]] == [(number, 200)]
    assert warned(result, "optimistic") is None
    return challenger, result["comparisons"][0]


def test_three_months_with_a_refused_promotion_and_a_rollback(replicas):
    one, other = replicas
    upload(one, month(1), name="customers")
    first = train(
        other, "customers", "logistic", "churned", name="churn", exclude=["noise", "month"], tags={"month": "1"}
    )
    answer(promote(one, 1, if_version=0))

    second, comparison = retrain(other, one, 2)
    assert (second["rows"]["train"], second["inputs"], comparison["model"]) == (400, first["inputs"], first["id"])
    assert served_versions(replicas) == [1, 1]
    assert answer(promote(other, 2, if_version=1))["previous"] == 1
    assert served_versions(replicas) == [2, 2]

    third, comparison = retrain(one, other, 3, features=FEATURES)
    assert (third["rows"]["train"], comparison["model"]) == (600, second["id"])
    assert "'noise'" in refusal(promote(one, 3, if_version=2), "incompatible_version", 409)
    assert served_versions(replicas) == [2, 2]
    answer(other.post("/train", json={"like": "churn@live", "tags": {"month": "3"}}), 201)
    answer(promote(other, 4, if_version=2))
    assert served_versions(replicas) == [4, 4]

    assert answer(promote(one, 2, ON_CALL))["previous"] == 4
    assert served_versions(replicas) == [2, 2]
    refusal(promote(other, 1, if_version=4), "alias_moved", 409)

    # Version 2 has answered six single rows. Each replica is now sent too few rows to tell drift on its own.
    for number, client in enumerate(replicas):
        moved = as_rows(month(4 + number)[:60].eval("area = area + 60"))
        answer(client.post("/predict", json={"model": "churn", "rows": moved}))
    for client in replicas:
        eventually(lambda client=client: answer(client.get("/models/churn/drift"))["rows"] == 126, "both counts")
        assert warned(answer(client.get("/models/churn/drift?days=7")), "drift") == ["area"]
        assert f'betahat_drifted{{model="{second["id"]}",name="churn",version="2"}} 2.0' in client.get("/metrics").text

    assert [model["version"] for model in answer(one.get("/models?tag=month:3"))["items"]] == [4, 3]
    assert answer(other.delete("/models?name=churn&keep=1"))["kept"] == [2, 4]
    events = answer(one.get("/models/churn/history"))["items"][::-1]
    assert [(event["event"], event["version"]) for event in events] == [
        *(("train", 1), ("alias", 1), ("train", 2), ("alias", 2), ("train", 3), ("train", 4)),
        *(("alias", 4), ("alias", 2), ("delete", 1), ("delete", 3)),
    ]
    (by_hand,) = (event for event in events if event["key"] != key_fingerprint(PIPELINE.encode()))
    assert (by_hand["previous"], by_hand["key"]) == (4, key_fingerprint(ON_CALL.encode()))
