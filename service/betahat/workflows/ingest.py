"""From an uploaded file to a stored dataset."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from betahat.resources import bundled
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.datasets import StoredDataset
from betahat.store.faults import disk_faults
from betahat.store.rows import Retry
from betahat.tables.append import append_table
from betahat.tables.arriving import ArrivingFile, Interrupted
from betahat.tables.memory import releasing_memory
from betahat.tables.read import read_table
from betahat.tables.schema import ReadOptions, TableInfo


@dataclass
class StagedTable:
    path: Path
    info: TableInfo


def read_arriving(source: ArrivingFile, options: ReadOptions, settings: Settings) -> StagedTable | None:
    """Stage a file's table beside it while it arrives, or give None if it stops arriving. Nothing is stored yet."""
    staged = source.path.with_name("table.arrow")
    try:
        with disk_faults(), releasing_memory():
            return StagedTable(staged, read_table(source, staged, options, settings))
    except Interrupted:
        staged.unlink(missing_ok=True)
        return None


def ingest(
    store: Store,
    settings: Settings,
    source: Path,
    options: ReadOptions,
    name: str | None,
    idempotency_key: str | None = None,
    append_to: str | None = None,
    read_early: Callable[[], StagedTable | None] = lambda: None,
) -> StoredDataset:
    """With `append_to`, the new dataset starts with the rows of the one that it refers to.

    `read_early` gives the outcome of `read_arriving`, if that was begun on the same file.
    """
    retry = Retry(idempotency_key, _fingerprint(source, options, name)) if idempotency_key else None
    if retry and (earlier := store.datasets.first_try(retry)):
        return earlier
    if table := read_early():
        return store.datasets.add(table.path, table.info, name, retry)
    with store.home.workspace() as workspace, disk_faults(), releasing_memory():
        staged = workspace / "table.arrow"
        if append_to is None:
            info = read_table(source, staged, options, settings)
        else:
            base = store.datasets.get(append_to)
            info = append_table(base.table(), base.info, source, staged, options, settings)
        return store.datasets.add(staged, info, name, retry)


def _fingerprint(source: Path, options: ReadOptions, name: str | None) -> str:
    with disk_faults(), source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(f"{options.model_dump_json()}{name!r}".encode())
    return digest.hexdigest()


def load_samples(store: Store, settings: Settings) -> None:
    """Store the samples once in a home's life, so that a deleted one stays deleted."""
    with store.home.starting():
        if store.is_marked("samples"):
            return
        for file in sorted(bundled("data").glob("*.csv")):
            if not store.datasets.page(limit=1, name=file.stem).items:
                ingest(store, settings, file, ReadOptions(), file.stem)
        store.mark("samples")
