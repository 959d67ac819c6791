import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from betahat.errors import Conflict, Invalid, NotFound
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.backup import back_up, restore
from tests.server import fresh_database, run_betahat
from tests.store.contents import add_dataset, add_model, set_alias


@pytest.fixture(params=["the same kind of database", "SQLite"])
def target(request, tmp_path):
    with fresh_database() as url:
        empty = Store(Settings(home=tmp_path / "new", database_url=None if request.param == "SQLite" else url))
        yield empty
        empty.database.disconnect()


def test_a_restored_store_has_the_same_contents_and_goes_on_counting(store, settings, target, tmp_path):
    dataset = add_dataset(store, settings, "données")
    add_model(store, "m", weight=3)
    store.models.delete(add_model(store, "m"))
    set_alias(store, "m", "live", 1)
    back_up(store, tmp_path / "backup.tar")
    restore(target, tmp_path / "backup.tar")
    target.prepare()
    assert target.models.get("m@live") == store.models.get("m@live")
    assert target.models.get("m@live")["tags"] == {"weight": "3"}
    assert target.history.page("m", 10) == store.history.page("m", 10)
    assert target.models.artifact(target.models.resolve("m"))["weights"].tolist() == [3, 3, 3]
    assert target.models.rows(target.models.resolve("m"))["fitted"].tolist() == [3] * 5
    assert target.datasets.get("données").path.read_bytes() == dataset.path.read_bytes()
    assert target.models.get(add_model(target, "m"))["version"] == 3


def test_a_backup_taken_amid_changes_has_a_file_for_every_row(store, tmp_path):
    def churn():
        ids = [add_model(store) for _ in range(10)]
        for _ in range(15):
            store.models.delete(ids.pop(0))
            ids.append(add_model(store))

    backups = []
    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        while not churning.done():
            backups.append(back_up(store, tmp_path / f"{len(backups)}.tar"))
        churning.result()
    assert backups and not any(backups)


def test_what_others_keep_in_the_database_is_left_out(store, target, tmp_path):
    model_id = add_model(store)
    with store.database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE notes (model TEXT REFERENCES models (id), price NUMERIC)")
        connection.exec_driver_sql("INSERT INTO notes SELECT id, 1.5 FROM models")
        connection.exec_driver_sql("ALTER TABLE models ADD COLUMN reviewed DATE DEFAULT '2020-01-01'")
    back_up(store, tmp_path / "backup.tar")
    restore(target, tmp_path / "backup.tar")
    assert target.models.get(model_id) == store.models.get(model_id)


def test_a_backup_is_written_in_spite_of_damaged_files_and_fails_naming_them(store, settings, target, tmp_path):
    sound, no_artifact, bad_rows = (add_model(store) for _ in range(3))
    store.home.model_file(no_artifact).unlink()
    store.home.model_rows_file(bad_rows).write_bytes(b"damaged")
    run = run_betahat("backup", tmp_path / "backup.tar", home=settings.home, database_url=settings.database_url)
    assert run.returncode == 1
    assert [model_id in run.stderr for model_id in (sound, no_artifact, bad_rows)] == [False, True, True]
    restore(target, tmp_path / "backup.tar")
    assert target.models.artifact(sound)["weights"].tolist() == [1, 1, 1]


def test_nothing_is_overwritten(store, tmp_path):
    back_up(store, tmp_path / "backup.tar")
    with pytest.raises(Conflict, match="exists already"):
        back_up(store, tmp_path / "backup.tar")
    with pytest.raises(Conflict, match="new home"):
        restore(store, tmp_path / "backup.tar")


def test_a_backup_that_was_cut_short_restores_nothing(store, target, tmp_path):
    add_model(store)
    back_up(store, tmp_path / "whole.tar")
    whole = (tmp_path / "whole.tar").read_bytes()
    for length in range(0, len(whole.rstrip(b"\0")), 512):
        (tmp_path / "cut.tar").write_bytes(whole[:length])
        with pytest.raises(Invalid, match="not a whole"):
            restore(target, tmp_path / "cut.tar")
    restore(target, tmp_path / "whole.tar")
    assert len(target.home.files()) == 2


def test_a_backup_with_garbled_rows_restores_nothing(store, settings, target, tmp_path):
    add_dataset(store, settings)
    backup = tmp_path / "backup.tar"
    back_up(store, backup)
    whole = backup.read_bytes()
    backup.write_bytes(whole.replace(b'["datasets", {', b'["datasets", \0'))
    with pytest.raises(Invalid, match="not a whole betahat backup"):
        restore(target, backup)
    backup.write_bytes(whole)
    restore(target, backup)
    assert len(target.home.files()) == 1


def test_a_backup_into_a_missing_folder_names_the_folder(store, tmp_path):
    with pytest.raises(NotFound, match=r"There is no folder .*nightly"):
        back_up(store, tmp_path / "nightly" / "backup.tar")


def test_an_archive_of_something_else_writes_nothing(target, tmp_path):
    with tarfile.open(tmp_path / "other.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../../../stray"))
    with pytest.raises(Invalid, match="not a whole"):
        restore(target, tmp_path / "other.tar")
    assert list(tmp_path.rglob("stray")) == []
