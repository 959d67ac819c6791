import os
import shutil

import pytest
from sqlalchemy import select, update

from betahat.errors import Conflict, NotFound, Unavailable
from betahat.store import schema
from betahat.store.backup import back_up
from betahat.store.checksums import stamp_of
from tests.store.contents import add_dataset, payload

LONG_TABLE = "x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(1, 10_001))


def zero_the_middle(file):
    """Damage that leaves the file's size and structure as they were."""
    with file.open("r+b") as content:
        content.seek(file.stat().st_size // 2)
        content.write(bytes(32 << 10))


def record(store, **values):
    with store.database.write() as connection:
        connection.execute(update(schema.datasets).values(values))


def recorded_stamp(store):
    with store.database.read() as connection:
        return connection.scalar(select(schema.datasets.c.verified_stamp))


def assert_damaged(store, dataset):
    with pytest.raises(Unavailable, match=dataset.id) as refusal:
        store.datasets.get(dataset.id).table()
    assert refusal.value.code == "dataset_damaged"


@pytest.fixture
def dataset(store, settings):
    return add_dataset(store, settings, text=LONG_TABLE)


def test_a_table_that_is_open_outlives_its_dataset(store, dataset):
    dataset.table()
    store.datasets.delete(dataset.id)
    assert not dataset.path.exists()
    assert dataset.table().numbers("y")[-1] == 20_000


def test_a_dataset_deleted_before_it_is_opened_is_not_found(store, dataset):
    store.datasets.delete(dataset.id)
    with pytest.raises(NotFound):
        dataset.table()


def test_a_running_job_keeps_the_file_of_its_deleted_dataset_until_it_ends(store, dataset):
    job_id = store.jobs.submit(payload(dataset=dataset.id))
    store.jobs.claim()
    store.datasets.delete(dataset.id)
    store.sweep()
    assert (dataset.path.exists(), store.datasets.page(10).items) == (True, [])
    store.jobs.cancel(job_id)
    store.sweep()
    assert not dataset.path.exists()


def test_a_name_means_its_newest_dataset_but_deletes_only_a_sole_one(store, settings):
    older, newer = add_dataset(store, settings, "d"), add_dataset(store, settings, "d", "x\n1\n2\n3\n")
    assert (store.datasets.get("d").id, store.datasets.get("d").info.rows) == (newer.id, 3)
    with pytest.raises(Conflict, match=f"{newer.id}.*{older.id}"):
        store.datasets.delete("d")
    store.datasets.delete(newer.id)
    assert store.datasets.get("d").id == older.id
    store.datasets.delete("d")
    assert store.home.files() == []


@pytest.mark.parametrize("damage", [zero_the_middle, os.unlink, lambda file: os.truncate(file, 1000)])
def test_a_damaged_file_is_refused_until_it_is_put_back(store, dataset, tmp_path, damage):
    shutil.copy(dataset.path, tmp_path / "copy")
    damage(dataset.path)
    assert_damaged(store, dataset)
    shutil.copy(tmp_path / "copy", dataset.path)
    assert store.datasets.get(dataset.id).table().rows == 10_000
    assert recorded_stamp(store) == stamp_of(dataset.path)


def test_damage_in_a_copy_that_keeps_its_modification_time_is_found(store, dataset, tmp_path):
    copy = shutil.copy(dataset.path, tmp_path / "copy")
    zero_the_middle(copy)
    shutil.copystat(dataset.path, copy)
    copy.replace(dataset.path)
    assert_damaged(store, dataset)


def test_a_new_file_is_trusted_without_being_read_again(store, dataset):
    record(store, checksum="wrong, and never compared")
    assert store.datasets.get(dataset.id).table().rows == 10_000


def test_a_backup_finds_damage_that_left_no_trace_and_the_dataset_is_then_refused(store, dataset, tmp_path):
    zero_the_middle(dataset.path)
    record(store, verified_stamp=stamp_of(dataset.path))
    assert back_up(store, tmp_path / "backup.tar") == [dataset.id]
    assert_damaged(store, dataset)


def test_a_dataset_without_a_checksum_gets_one_at_its_first_use(store, dataset):
    record(store, checksum=None, verified_stamp=None)
    assert store.datasets.get(dataset.id).table().rows == 10_000
    zero_the_middle(dataset.path)
    assert_damaged(store, dataset)
