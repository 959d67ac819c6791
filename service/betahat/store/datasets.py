"""Datasets: a row and an Arrow file each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, Row, bindparam, delete, select, update

from betahat.errors import Conflict, NotFound, Unavailable, listing, quote
from betahat.names import is_id, is_name, new_id
from betahat.store.checksums import dataset_checksum, stamp_of, synced_checksum
from betahat.store.database import Database
from betahat.store.faults import disk_faults
from betahat.store.home import Home
from betahat.store.paging import Order, Page, alphabetical, page_of
from betahat.store.rows import (
    Retry,
    append_to,
    first_try,
    mentions,
    retry_columns,
    search_text,
    suggest_name,
    timestamp,
    with_fields,
)
from betahat.store.schema import datasets, jobs
from betahat.tables.schema import TableInfo
from betahat.tables.stored import StoredTable

_IDENTITY = select(datasets.c.id, datasets.c.name, datasets.c.created_at)
_WHOLE = _IDENTITY.add_columns(datasets.c.info, datasets.c.checksum, datasets.c.verified_stamp)
_BY_ID = _WHOLE.where(datasets.c.id == bindparam("ref"))
_BY_NAME = _WHOLE.where(datasets.c.name == bindparam("ref")).order_by(datasets.c.position.desc()).limit(1)
_IDS_OF_NAME = select(datasets.c.id).where(datasets.c.name == bindparam("ref")).order_by(datasets.c.position.desc())
_APPEND = append_to(datasets)

SORT_KEYS = {
    "created_at": None,
    "name": alphabetical(datasets.c.name),
    "rows": datasets.c.row_count,
    "column_count": datasets.c.column_count,
}

# Dask's workers open a dataset by its path, so the file of a deleted one is kept until its trainings have ended.
IDS_IN_TRAINING = select(jobs.c.dataset).where(jobs.c.state == "running")


@dataclass(frozen=True)
class StoredDataset:
    id: str
    name: str | None
    created_at: str
    info_json: str = field(repr=False)
    path: Path
    _open_once: Callable[[], StoredTable] = field(repr=False, compare=False)

    @cached_property
    def info(self) -> TableInfo:
        return TableInfo.model_validate_json(self.info_json)

    def document(self) -> bytes:
        return with_fields(self.info_json, {"id": self.id, "name": self.name, "created_at": self.created_at})

    def table(self) -> StoredTable:
        """The rows, mapped at the first call. They stay readable even if the dataset is then deleted.

        Raises `NotFound` if it was deleted before that call, and `Unavailable` if its file is damaged.
        """
        return self._open_once()


class Datasets:
    def __init__(self, database: Database, home: Home) -> None:
        self._database = database
        self._home = home

    def add(self, staged: Path, info: TableInfo, name: str | None, retry: Retry | None = None) -> StoredDataset:
        """Store a table that was written in a workspace."""
        dataset_id = new_id("ds")
        row = {
            "id": dataset_id,
            "name": name,
            "row_count": info.rows,
            "column_count": len(info.columns),
            "info": info.model_dump_json(),
            "search_text": search_text(dataset_id, name),
            **retry_columns(retry),
        }
        file = self._home.dataset_file(dataset_id)
        with disk_faults():
            row["checksum"] = synced_checksum(staged, dataset_checksum)
        with self._home.publishing({staged: file}), self._database.write() as connection:
            if earlier := first_try(connection, datasets, retry):
                self._home.remove(file)
            else:
                connection.execute(_APPEND, row | {"created_at": timestamp(), "verified_stamp": stamp_of(file)})
            return self._get(connection, earlier or dataset_id)

    def first_try(self, retry: Retry | None) -> StoredDataset | None:
        with self._database.read() as connection:
            earlier = first_try(connection, datasets, retry)
            return self._get(connection, earlier) if earlier else None

    def get(self, ref: str) -> StoredDataset:
        """A dataset by its id, or the newest of a name."""
        with self._database.read() as connection:
            return self._get(connection, ref)

    def page(
        self,
        limit: int,
        cursor: str | None = None,
        name: str | None = None,
        search: str | None = None,
        sort: str = "-created_at",
    ) -> Page[dict[str, Any]]:
        query = _IDENTITY.add_columns(datasets.c.row_count.label("rows"), datasets.c.column_count)
        if name is not None:
            query = query.where(datasets.c.name == name)
        if search is not None:
            query = query.where(mentions(datasets, search))
        with self._database.read() as connection:
            rows, following = page_of(connection, datasets, query, limit, cursor, Order.named(sort, SORT_KEYS))
        return Page([row._asdict() for row in rows], following)

    def exists(self, dataset_id: str) -> bool:
        with self._database.read() as connection:
            return connection.execute(_BY_ID, {"ref": dataset_id}).first() is not None

    def delete(self, ref: str) -> None:
        """Delete a dataset by its id, or by a name that no other has."""
        with self._database.write() as connection:
            dataset = self._get(connection, ref)
            _refuse_if_ambiguous(connection, ref)
            connection.execute(delete(datasets).where(datasets.c.id == dataset.id))
            in_training = dataset.id in connection.scalars(IDS_IN_TRAINING).all()
        if not in_training:
            self._home.remove(dataset.path)

    def distrust(self, dataset_id: str) -> None:
        """Have the file checked at its next use, although its size and times are the recorded ones."""
        self._record(dataset_id, verified_stamp=None)

    def _get(self, connection: Connection, ref: str) -> StoredDataset:
        query = _BY_ID if is_id(ref) else _BY_NAME if is_name(ref) else None
        if query is not None and (row := connection.execute(query, {"ref": ref}).first()):
            file = self._home.dataset_file(row.id)
            open_once = cache(partial(self._open, row, file))
            return StoredDataset(row.id, row.name, row.created_at, row.info, file, open_once)
        hint = suggest_name(connection, datasets, ref) or " GET /datasets lists them."
        raise NotFound("dataset_not_found", f"There is no dataset {quote(ref)}.{hint}")

    def _open(self, row: Row, file: Path) -> StoredTable:
        try:
            if self._is_intact(row, file):
                return StoredTable(file)
        except (OSError, pa.ArrowInvalid) as error:
            # A file is removed only after its row, so this raises NotFound if a delete was the cause.
            self.get(row.id)
            raise _damaged(row.id) from error
        raise _damaged(row.id)

    def _is_intact(self, row: Row, file: Path) -> bool:
        """Whether the file matches its checksum. It is read only if it has been touched since it last did."""
        stamp = stamp_of(file)
        if stamp == row.verified_stamp:
            return True
        checksum = dataset_checksum(file)
        if row.checksum is None:
            # Stored before datasets had checksums. It gets one now, unless it no longer opens, which raises.
            StoredTable(file)
        elif checksum != row.checksum:
            return False
        self._record(row.id, checksum=checksum, verified_stamp=stamp)
        return True

    def _record(self, dataset_id: str, **values: str | None) -> None:
        # Reading must go on while nothing can be written. The file is then checked again at its next use.
        with suppress(Unavailable), self._database.write() as connection:
            connection.execute(update(datasets).where(datasets.c.id == dataset_id).values(values))


def _refuse_if_ambiguous(connection: Connection, ref: str) -> None:
    """A delete that is sent twice must not take a second dataset."""
    ids = connection.scalars(_IDS_OF_NAME, {"ref": ref}).all()
    if len(ids) > 1:
        raise Conflict(
            "ambiguous_name",
            f"{len(ids)} datasets are named {quote(ref)}. Delete one by its id. Newest first: {listing(ids)}.",
        )


def _damaged(dataset_id: str) -> Unavailable:
    return Unavailable(
        "dataset_damaged",
        f"The file of dataset {dataset_id} is missing or damaged. Upload it again or restore a backup.",
    )
