import errno
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import Engine, event

from betahat.errors import Conflict, NotFound, Unavailable
from betahat.store import Store, schema
from betahat.store.home import owner_of
from betahat.store.model_files import stage
from betahat.workflows.ingest import load_samples
from tests.server import fresh_database
from tests.store.contents import add_dataset, add_model, new_model, payload


def prepare(settings):
    store = Store(settings)
    try:
        store.prepare()
    finally:
        store.database.disconnect()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_migrations_build_the_tables_that_the_code_uses(store):
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_home_from_a_newer_release_is_refused_untouched(store, settings):
    add_model(store)
    with store.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    store.database.disconnect()
    store.home.model_file("mdl_0123456789abcdef").write_text("what a sweep would remove")
    before = contents(settings.home)
    with pytest.raises(Conflict, match="newer release"):
        prepare(settings)
    assert contents(settings.home) == before


def test_a_home_opened_with_another_database_is_refused_and_keeps_its_files(store, settings, tmp_path):
    model_id = add_model(store)
    copy = tmp_path / "copy"
    shutil.copytree(settings.home, copy, ignore=shutil.ignore_patterns("betahat.db*"))
    with fresh_database() as url, pytest.raises(Conflict, match="do not belong together"):
        prepare(settings.model_copy(update={"home": copy, "database_url": url}))
    assert (copy / "models" / f"{model_id}.joblib").exists()


def test_the_sweep_removes_leftovers_and_spares_work_in_progress(store, settings):
    kept = {add_model(store), add_dataset(store, settings).id}
    store.home.model_file("mdl_0123456789abcdef").write_text("renamed, never committed")
    store.home.model_rows_file("mdl_0123456789abcdef").write_text("renamed, never committed")
    (settings.home / "work" / "abandoned").mkdir()
    with store.home.workspace() as in_use:
        store.sweep()
        assert list((settings.home / "work").iterdir()) == [in_use]
    assert {owner_of(file) for file in store.home.files()} == kept


def test_the_sweep_never_takes_a_file_whose_row_is_on_its_way(store):
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(lambda: [add_model(store) for _ in range(30)])
        while not adding.done():
            store.sweep()
    assert {owner_of(file) for file in store.home.files()} == set(adding.result())


def test_a_full_disk_is_named_and_stores_nothing(store, settings, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    for attempt in (lambda: add_dataset(store, settings), lambda: add_model(store), store.home.check_writable):
        with pytest.raises(Unavailable) as refusal:
            attempt()
        assert refusal.value.code == "disk_full"
    assert store.datasets.page(10).items == store.models.page(10).items == store.home.files() == []
    assert list((settings.home / "work").iterdir()) == []


def test_a_full_sqlite_file_is_a_full_disk(settings):
    store = Store(settings.model_copy(update={"database_url": None}))
    store.prepare()
    with store.database.read() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
    with pytest.raises(Unavailable) as refusal:
        store.jobs.submit(payload(padding="x" * 100_000))
    assert refusal.value.code == "disk_full"
    assert store.jobs.page(10).items == []
    store.database.disconnect()


def test_a_file_whose_row_finds_no_room_is_removed_at_once(settings):
    store = Store(settings.model_copy(update={"database_url": None}))
    store.prepare()
    with store.database.read() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
    wide = ",".join(f"column {n}" for n in range(500)) + "\n" + ",".join("1" * 500)
    with pytest.raises(Unavailable, match="disk is full"):
        add_dataset(store, settings, text=wide)
    assert store.home.files() == []
    store.database.disconnect()


@pytest.mark.parametrize("table", ["jobs (id TEXT)", "alembic_version (version_num TEXT DEFAULT 'theirs')"])
def test_a_database_with_another_applications_table_under_one_of_our_names_is_refused(settings, table):
    name = table.split()[0]
    other = Store(settings)
    other.home.create()
    with other.database.write() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {table}")
        connection.exec_driver_sql(f"INSERT INTO {name} DEFAULT VALUES")
    other.database.disconnect()
    with pytest.raises(Conflict, match=f"Another application.*'{name}'"):
        prepare(settings)


def test_no_statement_needs_a_sqlite_that_has_returning(settings, monkeypatch):
    # SQLAlchemy adds RETURNING by itself only if the version allows it.
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 31, 1))
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    store = Store(settings.model_copy(update={"database_url": None}))
    event.listen(Engine, "before_cursor_execute", note)
    try:
        store.prepare()
        add_dataset(store, settings)
        store.jobs.submit(payload())
        versions = [store.models.get(add_model(store, "m"))["version"] for _ in range(2)]
    finally:
        event.remove(Engine, "before_cursor_execute", note)
        store.database.disconnect()
    assert versions == [1, 2]
    assert statements and not [statement for statement in statements if "RETURNING" in statement]


def test_a_failed_transaction_leaves_no_model(store):
    with store.home.workspace() as workspace:
        staged = stage(new_model("m"), workspace)
        with pytest.raises(KeyError), store.models.adding(staged):
            raise KeyError
    assert store.models.newest("m") is None


def test_retries_that_race_store_one_dataset(store, settings):
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: add_dataset(store, settings, key="once").id, range(6)))
    assert [owner_of(file) for file in store.home.files()] == list(ids)


def test_samples_load_once_and_hide_no_upload(store, settings):
    own = add_dataset(store, settings, "wine")
    load_samples(store, settings)
    assert (store.datasets.get("wine").id, store.datasets.get("sonar").info.rows) == (own.id, 208)
    store.datasets.delete("sonar")
    load_samples(store, settings)
    with pytest.raises(NotFound):
        store.datasets.get("sonar")
