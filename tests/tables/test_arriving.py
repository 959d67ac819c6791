"""A file that is read while it arrives gives what the finished file does."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from zipfile import ZipFile

import pytest

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.tables.arriving import ArrivingFile
from betahat.tables.schema import ReadOptions
from betahat.workflows.ingest import read_arriving

pytestmark = pytest.mark.usefixtures("small_chunks")

SETTINGS = {"threads": 2, "block_rows": 100}
TABLE = b"x,y\n" + b"".join(b"%d,%d.5\n" % (row, row) for row in range(1000))


def zipped(content):
    with ZipFile(packed := BytesIO(), "w") as archive:
        archive.writestr("table.csv", content)
    return packed.getvalue()


def read_while_sent(folder, content, ending=lambda file, size: file.grew(size, complete=True)):
    file = ArrivingFile(folder / "arriving")
    with ThreadPoolExecutor(1) as pool, file.path.open("wb", buffering=0) as output:
        reading = pool.submit(read_arriving, file, ReadOptions(), Settings(**SETTINGS))
        for start in range(0, len(content), 97):
            output.write(content[start : start + 97])
            file.grew(output.tell())
        ending(file, len(content))
        return reading.result()


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE + b"007,1\n",
        TABLE + b"1,s\xe9ch\xe9\n",
        TABLE + b"Source: us\n",
        gzip.compress(TABLE),
        zipped(TABLE),
    ],
    ids=["numbers", "late code", "late encoding", "footer", "gzip", "zip"],
)
def test_the_table_is_the_same(load, tmp_path, content):
    staged, whole = read_while_sent(tmp_path, content), load(content, SETTINGS)
    assert staged.info == whole.info
    assert staged.path.read_bytes() == whole.table.path.read_bytes()


def test_a_late_fault_is_placed(tmp_path):
    with pytest.raises(Invalid, match="Line 1002 has 3 field"):
        read_while_sent(tmp_path, TABLE + b"1,2,3\n4,5\n")


def test_an_abandoned_file_gives_no_table(tmp_path):
    assert read_while_sent(tmp_path, TABLE, lambda file, _: file.abandon()) is None
    assert [path.name for path in tmp_path.iterdir()] == ["arriving"]


def test_the_reader_leaves_a_sender_who_has_stalled(tmp_path, monkeypatch):
    monkeypatch.setattr("betahat.tables.arriving.PATIENCE_SECONDS", 0.05)
    assert read_while_sent(tmp_path, TABLE, lambda *_: None) is None
