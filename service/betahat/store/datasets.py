"""Datasets: a row and an Arrow file each."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, bindparam, delete, select

from betahat.errors import NotFound, Unavailable, quote
from betahat.names import is_id, is_name, new_id
from betahat.store.database import Database
from betahat.store.faults import disk_faults
from betahat.store.home import Home, sync
from betahat.store.rows import (
    Page,
    Retry,
    append_to,
    first_try,
    newest_first,
    retry_columns,
    suggest_name,
    timestamp,
    with_fields,
)
from betahat.store.schema import datasets
from betahat.tables.schema import TableInfo
from betahat.tables.stored import StoredTable

_IDENTITY = select(datasets.c.id, datasets.c.name, datasets.c.created_at)
_WHOLE = _IDENTITY.add_columns(datasets.c.info)
_BY_ID = _WHOLE.where(datasets.c.id == bindparam("ref"))
_BY_NAME = _WHOLE.where(datasets.c.name == bindparam("ref")).order_by(datasets.c.position.desc()).limit(1)
_APPEND = append_to(datasets)


@dataclass(frozen=True)
class StoredDataset:
    id: str
    name: str | None
    created_at: str
    info_json: str = field(repr=False)
    path: Path

    @cached_property
    def info(self) -> TableInfo:
        return TableInfo.model_validate_json(self.info_json)

    def document(self) -> bytes:
        return with_fields(self.info_json, {"id": self.id, "name": self.name, "created_at": self.created_at})

    def table(self) -> StoredTable:
        try:
            return StoredTable(self.path)
        except (OSError, pa.ArrowInvalid) as error:
            raise Unavailable(
                "dataset_damaged",
                f"The file of dataset {self.id} is missing or damaged. Upload it again or restore a backup.",
            ) from error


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
            **retry_columns(retry),
        }
        file = self._home.dataset_file(dataset_id)
        with disk_faults():
            sync(staged)
        with self._home.publishing({staged: file}), self._database.write() as connection:
            if earlier := first_try(connection, datasets, retry):
                self._home.remove(file)
            else:
                connection.execute(_APPEND, row | {"created_at": timestamp()})
            return self._get(connection, earlier or dataset_id)

    def first_try(self, retry: Retry | None) -> StoredDataset | None:
        with self._database.read() as connection:
            earlier = first_try(connection, datasets, retry)
            return self._get(connection, earlier) if earlier else None

    def get(self, ref: str) -> StoredDataset:
        """A dataset by its id, or the newest of a name."""
        with self._database.read() as connection:
            return self._get(connection, ref)

    def page(self, limit: int, cursor: str | None = None, name: str | None = None) -> Page[dict[str, Any]]:
        query = _IDENTITY.add_columns(datasets.c.row_count.label("rows"), datasets.c.column_count)
        if name is not None:
            query = query.where(datasets.c.name == name)
        with self._database.read() as connection:
            rows, following = newest_first(connection, datasets, query, limit, cursor)
        return Page([row._asdict() for row in rows], following)

    def delete(self, ref: str) -> None:
        with self._database.write() as connection:
            dataset = self._get(connection, ref)
            connection.execute(delete(datasets).where(datasets.c.id == dataset.id))
        self._home.remove(dataset.path)

    def _get(self, connection: Connection, ref: str) -> StoredDataset:
        query = _BY_ID if is_id(ref) else _BY_NAME if is_name(ref) else None
        if query is not None and (row := connection.execute(query, {"ref": ref}).first()):
            return StoredDataset(row.id, row.name, row.created_at, row.info, self._home.dataset_file(row.id))
        hint = suggest_name(connection, datasets, ref) or " GET /datasets lists them."
        raise NotFound("dataset_not_found", f"There is no dataset {quote(ref)}.{hint}")
