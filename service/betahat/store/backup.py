"""Backups: one tar file of every row, as JSON, and every file. It restores into either kind of database."""

import json
import os
import re
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from sqlalchemy import Connection, MetaData, RowMapping, Table, insert, select

from betahat.errors import Conflict, Invalid, NotFound
from betahat.store import HOME_ID_FILE, Store, schema
from betahat.store.checksums import dataset_checksum, model_checksum
from betahat.store.faults import disk_faults
from betahat.store.home import Home, owner_of, sync
from betahat.store.migrate import refuse_if_newer, refuse_unless_ours, revision_of, upgrade

# Its first line names the schema's revision; each further line is [table, row].
ROWS = "rows.jsonl"
_MEMBER = re.compile(rf"{re.escape(ROWS)}|{HOME_ID_FILE}|(datasets|models)/\w+(\.\w+)+")


class _StoredFile(NamedTuple):
    path: Path
    # None for a dataset that has not been read since datasets got checksums.
    checksum: str | None
    compute_checksum: Callable[[Path], str]

    def is_intact(self) -> bool:
        return self.path.exists() and (self.checksum is None or self.compute_checksum(self.path) == self.checksum)


def back_up(store: Store, destination: Path) -> list[str]:
    """Write the store as it is at one moment, while it serves, and check every file against its checksum.

    Returns the ids whose files are missing or damaged. The backup holds those as they are.
    """
    if not (store.home.root / HOME_ID_FILE).exists():
        raise NotFound("no_home", f"{store.home.root} is not a betahat home. Give the server's --home.")
    if destination.exists():
        raise Conflict("backup_exists", f"{destination} exists already. Choose another name.")
    if not destination.parent.is_dir():
        raise NotFound("no_folder", f"There is no folder {destination.parent}. Create it, or choose another.")
    damaged = []
    with disk_faults(store.home.root), store.home.workspace() as folder, store.home.keeping_files():
        files = _dump_rows(store, folder / ROWS)
        with disk_faults(destination), _new_archive(destination) as archive:
            archive.add(folder / ROWS, ROWS)
            for file in files:
                if not file.is_intact():
                    damaged.append(file)
                if file.path.exists():
                    archive.add(file.path, file.path.relative_to(store.home.root))
            archive.add(store.home.root / HOME_ID_FILE, HOME_ID_FILE)
    for file in damaged:
        if file.path.parent == store.home.datasets and file.checksum:
            store.datasets.distrust(owner_of(file.path))
    return list(dict.fromkeys(owner_of(file.path) for file in damaged))


def restore(store: Store, source: Path) -> None:
    """Fill an empty home and an empty database from a backup."""
    if not source.is_file():
        raise NotFound("bad_backup", f"There is no file {source}.")
    store.home.create()
    with disk_faults(store.home.root), store.home.starting(), store.home.workspace() as folder:
        with store.database.read() as connection:
            refuse_unless_ours(connection)
            if revision_of(connection) or store.home.files():
                raise Conflict("home_not_empty", "Restore needs a new home and a database that betahat has not used.")
        _unpack(source, folder)
        with store.database.write() as connection:
            try:
                _load_rows(connection, folder / ROWS)
            except (json.JSONDecodeError, UnicodeError) as error:
                raise _not_a_backup(source) from error
            for stored in (store.home.datasets, store.home.models):
                for file in (folder / stored.name).glob("*"):
                    file.rename(stored / file.name)
                sync(stored)
            store.home.keep_private(HOME_ID_FILE, (folder / HOME_ID_FILE).read_text())


def _tables(connection: Connection) -> dict[str, Table]:
    """Our tables as they are at the database's own revision, each after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: name in schema.metadata.tables, resolve_fks=False)
    ours = schema.metadata.sorted_tables
    return {table.name: metadata.tables[table.name] for table in ours if table.name in metadata.tables}


def _dump_rows(store: Store, path: Path) -> list[_StoredFile]:
    """Write every row to `path`, and return the files that those rows stand for."""
    files = []
    with store.database.snapshot() as connection, path.open("w") as lines:
        refuse_unless_ours(connection)
        revision = revision_of(connection)
        if revision is None:
            raise Conflict("wrong_database", "The database is empty. Give the server's BETAHAT_DATABASE_URL.")
        print(json.dumps({"revision": revision}), file=lines)
        for name, table in _tables(connection).items():
            our_columns = [column for column in table.columns if column.name in schema.metadata.tables[name].columns]
            for row in connection.execute(select(*our_columns)).mappings():
                print(json.dumps([name, dict(row)]), file=lines)
                files += _files_of(store.home, name, row)
    return files


def _files_of(home: Home, table: str, row: RowMapping) -> list[_StoredFile]:
    # `get`, because a database that has not been upgraded yet lacks the newer columns.
    if table == "datasets":
        return [_StoredFile(home.dataset_file(row["id"]), row.get("checksum"), dataset_checksum)]
    if table != "models":
        return []
    files = [_StoredFile(home.model_file(row["id"]), row["checksum"], model_checksum)]
    if rows_checksum := row.get("rows_checksum"):
        files.append(_StoredFile(home.model_rows_file(row["id"]), rows_checksum, model_checksum))
    return files


def _load_rows(connection: Connection, path: Path) -> None:
    with path.open() as lines:
        revision = json.loads(next(lines))["revision"]
        refuse_if_newer(revision)
        upgrade(connection, revision)
        tables = _tables(connection)
        for name, row in map(json.loads, lines):
            # A backup by 0.1.0 also holds the tables of any other application in its database.
            if name in tables:
                connection.execute(insert(tables[name]), row)


@contextmanager
def _new_archive(destination: Path) -> Iterator[tarfile.TarFile]:
    partial = destination.with_name(f"{destination.name}.{os.getpid()}.partial")
    try:
        partial.touch(mode=0o600)
        with tarfile.open(partial, "w", dereference=True) as archive:
            yield archive
        sync(partial)
        partial.rename(destination)
        sync(destination.parent)
    finally:
        partial.unlink(missing_ok=True)


def _not_a_backup(source: Path) -> Invalid:
    return Invalid("bad_backup", f"{source} is not a whole betahat backup.")


def _unpack(source: Path, folder: Path) -> None:
    damaged = _not_a_backup(source)
    try:
        with tarfile.open(source) as archive:
            for member in archive:
                if not (member.isfile() and _MEMBER.fullmatch(member.name)):
                    raise damaged
                file = folder / member.name
                file.parent.mkdir(exist_ok=True)
                with file.open("wb") as copy:
                    shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), copy)
                sync(file)
    except tarfile.TarError as error:
        raise damaged from error
    # The home's id is the last entry, so it shows that none was cut off.
    if not (folder / ROWS).is_file() or not (folder / HOME_ID_FILE).is_file():
        raise damaged
