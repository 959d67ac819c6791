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
