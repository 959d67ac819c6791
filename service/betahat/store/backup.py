"""Backups: one tar file of every row, as JSON, and every file. It restores into either kind of database."""

import json
import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from sqlalchemy import Connection, MetaData, RowMapping, Table, insert, select

from betahat.errors import Conflict, Invalid, NotFound
from betahat.store import HOME_ID_FILE, Store
from betahat.store.faults import disk_faults
from betahat.store.home import Home, owner_of, sync
from betahat.store.migrate import refuse_if_newer, revision_of, upgrade

# Its first line names the schema's revision; each further line is [table, row].
ROWS = "rows.jsonl"
_MEMBER = re.compile(rf"{re.escape(ROWS)}|{HOME_ID_FILE}|(datasets|models)/\w+(\.\w+)+")


def back_up(store: Store, destination: Path) -> list[str]:
    """Write the store as it is at one moment, while it serves. Returns the ids whose files were missing."""
    if not (store.home.root / HOME_ID_FILE).exists():
        raise NotFound("no_home", f"{store.home.root} is not a betahat home. Give the server's --home.")
    if destination.exists():
        raise Conflict("backup_exists", f"{destination} exists already. Choose another name.")
    with disk_faults(), store.home.workspace() as folder, store.home.keeping_files():
        files = _dump_rows(store, folder / ROWS)
        missing = [owner_of(file) for file in files if not file.exists()]
        with _new_archive(destination) as archive:
            archive.add(folder / ROWS, ROWS)
            for file in [*filter(Path.exists, files), store.home.root / HOME_ID_FILE]:
                archive.add(file, file.relative_to(store.home.root))
    return missing


def restore(store: Store, source: Path) -> None:
    """Fill an empty home and an empty database from a backup."""
    if not source.is_file():
        raise NotFound("bad_backup", f"There is no file {source}.")
    store.home.create()
    with disk_faults(), store.home.starting(), store.home.workspace() as folder:
        with store.database.read() as connection:
            if revision_of(connection) or store.home.files():
                raise Conflict("home_not_empty", "Restore needs a new home and a database with no tables.")
        _unpack(source, folder)
        with store.database.write() as connection:
            _load_rows(connection, folder / ROWS)
            for stored in (store.home.datasets, store.home.models):
                for file in (folder / stored.name).glob("*"):
                    file.rename(stored / file.name)
                sync(stored)
            store.home.keep_private(HOME_ID_FILE, (folder / HOME_ID_FILE).read_text())


def _tables(connection: Connection) -> dict[str, Table]:
    """The tables as they are at the database's own revision, each after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(connection)
    return {table.name: table for table in metadata.sorted_tables if table.name != "alembic_version"}


def _dump_rows(store: Store, path: Path) -> list[Path]:
    files = []
    with store.database.snapshot() as connection, path.open("w") as lines:
        revision = revision_of(connection)
        if revision is None:
            raise Conflict("wrong_database", "The database is empty. Give the server's BETAHAT_DATABASE_URL.")
        refuse_if_newer(revision)
        print(json.dumps({"revision": revision}), file=lines)
        for name, table in _tables(connection).items():
            for row in connection.execute(select(table)).mappings():
                print(json.dumps([name, dict(row)]), file=lines)
                files += _files_of(store.home, name, row)
    return files


def _files_of(home: Home, table: str, row: RowMapping) -> list[Path]:
    if table == "datasets":
        return [home.dataset_file(row["id"])]
    if table != "models":
        return []
    files = [home.model_file(row["id"])]
    # A database that has not been upgraded yet lacks the column.
    if row.get("rows_checksum"):
        files.append(home.model_rows_file(row["id"]))
    return files


def _load_rows(connection: Connection, path: Path) -> None:
    with path.open() as lines:
        revision = json.loads(next(lines))["revision"]
        refuse_if_newer(revision)
        upgrade(connection, revision)
        tables = _tables(connection)
        for name, row in map(json.loads, lines):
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
    finally:
        partial.unlink(missing_ok=True)


def _unpack(source: Path, folder: Path) -> None:
    damaged = Invalid("bad_backup", f"{source} is not a whole betahat backup.")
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
