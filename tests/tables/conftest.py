import itertools

import pytest

from betahat.settings import Settings
from betahat.tables.read import read_table
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import StoredTable
from betahat.tables.write import records


class Loaded:
    def __init__(self, info, table):
        self.info, self.table = info, table
        self.columns = {column.name: column for column in info.columns}
        self.warnings = [warning.code for warning in info.warnings]

    @property
    def values(self):
        rows = [row for block in self.table.blocks for row in records(block)]
        return {name: [row[name] for row in rows] for name in self.columns}


@pytest.fixture
def load(tmp_path):
    """Reads text, bytes or a path as an upload."""
    numbers = itertools.count()

    def load(content, settings=None, **options):
        source, stored = content, tmp_path / f"{next(numbers)}.arrow"
        if isinstance(content, str | bytes):
            source = tmp_path / "upload"
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        info = read_table(source, stored, ReadOptions(**options), Settings(**{"threads": 2, **(settings or {})}))
        return Loaded(info, StoredTable(stored))

    return load


@pytest.fixture
def small_chunks(monkeypatch):
    """Cuts text every few rows, so that a small file meets the boundaries that a large one does."""
    monkeypatch.setattr("betahat.tables.formats.text.BLOCK_BYTES", 256)
    monkeypatch.setattr("betahat.tables.formats.delimited.BLOCK_BYTES", 256)
    monkeypatch.setattr("betahat.tables.formats.delimited.CHUNK_BYTES_A_COLUMN", 1)
    monkeypatch.setattr("betahat.tables.formats.json_layouts.RUN_BYTES", 64)
    monkeypatch.setattr("betahat.tables.formats.records.RUNS_A_PIECE", 2)
