import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from betahat.errors import Conflict, NotFound, Unavailable
from betahat.store import Store
from betahat.store.home import owner_of
from betahat.store.model_files import stage
from tests.store.contents import add_model, new_model, set_alias


def test_a_model_comes_back_with_its_identity_description_and_artifact(store):
    model_id = add_model(store, "prices", weight=2.5)
    model = store.models.get("prices")
    assert list(model)[:7] == ["id", "name", "version", "aliases", "tags", "dataset", "created_at"]
    assert (model["id"], model["version"], model["weight"]) == (model_id, 1, 2.5)
    assert store.models.artifact(model_id)["weights"].tolist() == [2.5, 2.5, 2.5]


def test_the_predictions_of_training_rows_come_back_if_the_model_has_them(store):
    assert store.models.rows(add_model(store, weight=2))["fitted"].tolist() == [2] * 5
    with store.home.workspace() as workspace:
        staged = stage(replace(new_model(), rows=None), workspace)
        with store.models.adding(staged):
            pass
    assert store.models.rows(staged.row["id"]) is None


def test_a_damaged_file_of_rows_is_refused_and_spares_the_artifact(store):
    model_id = add_model(store)
    store.home.model_rows_file(model_id).write_bytes(b"something else")
    with pytest.raises(Unavailable, match=model_id):
        store.models.rows(model_id)
    assert store.models.artifact(model_id)["weights"].tolist() == [1, 1, 1]
    store.models.delete(model_id)
    assert store.home.files() == []
    with pytest.raises(NotFound):
        store.models.rows(model_id)


def test_a_figure_that_json_cannot_hold_is_stored_as_null(store):
    assert store.models.get(add_model(store, weight=float("nan")))["weight"] is None


def test_a_bare_name_means_live_and_otherwise_the_newest_version(store):
    first, second = add_model(store, "m"), add_model(store, "m")
    assert store.models.resolve("m") == second
    set_alias(store, "m", "live", 1)
    assert [store.models.resolve(ref) for ref in ("m", "m@live", "m:2", second)] == [
        first,
        first,
        second,
        second,
    ]
    assert store.models.newest("m")["id"] == second
    store.models.delete_alias("m", "live")
    assert store.models.resolve("m") == second


def test_a_model_with_an_alias_cannot_be_deleted(store):
    add_model(store, "m")
    set_alias(store, "m", "canary", 1)
    with pytest.raises(Conflict, match="canary"):
        store.models.delete("m:1")


def test_references_agree_with_a_plain_ledger_over_random_changes(store):
    random_ = random.Random(5)
    versions, aliases, last = {}, {}, 0
    for _ in range(60):
        action = random_.choice(["add", "alias", "delete"]) if versions else "add"
        if action == "add":
            last += 1
            versions[last] = add_model(store, "m")
        elif action == "alias":
            alias, version = random_.choice(["live", "old"]), random_.choice(list(versions))
            set_alias(store, "m", alias, version)
            aliases[alias] = version
        elif (version := random_.choice(list(versions))) not in aliases.values():
            store.models.delete(versions.pop(version))
        assert {model["version"]: model["id"] for model in store.models.page(100).items} == versions
        if versions:
            assert store.models.resolve("m") == versions[aliases.get("live", max(versions))]
    assert {owner_of(file) for file in store.home.files()} == set(versions.values())


def test_a_version_number_is_never_used_again(store):
    store.models.delete(add_model(store, "m"))
    assert store.models.get(add_model(store, "m"))["version"] == 2


def test_writers_on_separate_connections_get_distinct_versions(store, settings):
    def add(_):
        own = Store(settings)
        try:
            return own.models.get(add_model(own, "m"))["version"]
        finally:
            own.database.disconnect()

    with ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(add, range(20))) == list(range(1, 21))


@pytest.mark.parametrize(
    ("ref", "hint"),
    [
        ("price", "Did you mean 'prices'"),
        ("prices:7", "Versions of 'prices': 1"),
        ("prices@live", "Aliases: none"),
        ("prices:" + "9" * 30, "Versions"),
        ("prices@\0", "Versions"),
        ("\0\ud800", "GET /models"),
        ("../../etc", "GET /models"),
        ("", "GET /models"),
    ],
)
def test_a_reference_to_nothing_says_what_there_is(store, ref, hint):
    add_model(store, "prices")
    with pytest.raises(NotFound, match=hint):
        store.models.resolve(ref)


def test_pages_hold_each_model_once_newest_first(store):
    ids = [add_model(store) for _ in range(6)]
    first = store.models.page(3)
    add_model(store)
    second = store.models.page(3, first.next)
    assert [model["id"] for model in first.items + second.items] == ids[::-1]
    assert second.next is None


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:-1])])
def test_a_damaged_artifact_is_refused_and_harms_nothing_else(store, damage):
    damaged, sound = add_model(store), add_model(store)
    damage(store.home.model_file(damaged))
    with pytest.raises(Unavailable, match=damaged):
        store.models.artifact(damaged)
    assert store.models.artifact(sound)["weights"].tolist() == [1, 1, 1]
    store.models.delete(damaged)
    assert [model["id"] for model in store.models.page(10).items] == [sound]
