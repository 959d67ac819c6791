"""What 0.1.0 wrote opens whole, on either kind of database."""

import io
import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from betahat.settings import Settings
from betahat.store import Store
from betahat.store.backup import ROWS, back_up, restore
from betahat.store.model_search import ModelFilter
from betahat.workflows.like import trained_features

OLD_HOME = Path(__file__).parents[1] / "homes" / "0.1.0"


@pytest.fixture
def backup(tmp_path):
    """A backup of the stored home, which is not upgraded by it."""
    old = Store(Settings(home=shutil.copytree(OLD_HOME, tmp_path / "old"), database_url=None))
    old.home.create()
    assert back_up(old, tmp_path / "backup.tar") == []
    old.database.disconnect()
    with closing(sqlite3.connect(tmp_path / "old" / "betahat.db")) as database:
        assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
    return tmp_path / "backup.tar"


def with_row(backup, table, row):
    changed = backup.with_name("changed.tar")
    with tarfile.open(backup) as source, tarfile.open(changed, "w") as copy:
        for member in source:
            content = source.extractfile(member).read()
            if member.name == ROWS:
                content += json.dumps([table, row]).encode() + b"\n"
            member.size = len(content)
            copy.addfile(member, io.BytesIO(content))
    return changed


@pytest.mark.parametrize("other_table", [False, True])
def test_a_backup_at_the_first_schema_restores_and_upgrades(backup, settings, other_table):
    store = Store(settings)
    restore(store, with_row(backup, "notes", {"text": "not ours"}) if other_table else backup)
    store.prepare()
    models = store.models.page(100).items
    assert len(models) == len(list(OLD_HOME.glob("models/*")))
    for model in models:
        assert store.models.artifact(model["id"])
        assert store.models.rows(model["id"]) is None
    (dataset,) = store.datasets.page(100).items
    assert store.datasets.get(dataset["id"]).table().rows == dataset["rows"]
    store.database.disconnect()


def test_models_from_the_first_schema_are_found_sorted_and_given_a_history(backup, settings):
    store = Store(settings)
    restore(store, backup)
    store.prepare()

    def names(sort="name", **conditions):
        return [model["name"] for model in store.models.page(100, None, ModelFilter(**conditions), sort).items]

    assert names(target="grade") == ["softmax"]
    assert names(search="RIDGE") == ["bayesian_ridge", "ridge"]
    assert names(alias="live", dataset="houses") == ["ols"]
    assert names("headline")[0] == "gradient_boosting"
    assert len(store.datasets.page(100, search="HOUS").items) == 1
    assert [(event["event"], event["version"]) for event in store.history.page("ols", 10).items] == [("train", 1)]

    lasso = store.models.get("lasso")
    by_default = lasso | {"request": lasso["request"] | {"features": None, "exclude": ["sold", "grade", "fold"]}}
    by_default["inputs"] = lasso["inputs"][:1]
    assert trained_features(store, settings, by_default) == ["area", "age", "noise", "town", "garden"]
    store.datasets.delete("houses")
    assert trained_features(store, settings, by_default) == ["area"]
    store.database.disconnect()
