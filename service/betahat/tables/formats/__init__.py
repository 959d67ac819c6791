"""File formats. Each yields rows in pieces, and leaves the columns' kinds to its caller."""

import re
from pathlib import Path

import pyarrow as pa

from betahat.errors import Invalid
from betahat.tables.formats.columnar import ArrowSource, ParquetSource
from betahat.tables.formats.delimited import DelimitedSource
from betahat.tables.formats.records import RecordSource
from betahat.tables.formats.source import Reading, Source
from betahat.tables.formats.text import Text
from betahat.tables.formats.workbook import WorkbookSource

# Comments and code fences are not JSON, but the JSON parser can say so better than the CSV parser.
JSON_START = re.compile(rb'\s*(?:(?://|```)[^\n]*\n\s*)*(?:\[\s*[\[\]{]|\{\s*["}])')
MARKUP_START = re.compile(rb"\s*(?:<\?xml|<!doctype|<html|<table|%PDF-)", re.IGNORECASE)


def open_source(body: Path | pa.Buffer, reading: Reading) -> Source:
    """The table in a file of any supported format, told by its first bytes."""
    with pa.memory_map(str(body)) if isinstance(body, Path) else pa.BufferReader(body) as file:
        data = file.read_buffer()
    reading.check_bytes(data.size)
    start = data[:8].to_pybytes()
    # A header may begin with PAR1 too, but Parquet goes on with a control character.
    if re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", start):
        return ParquetSource(data, reading)
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return ArrowSource(data, reading)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return WorkbookSource(data, reading)
    text = Text(body, reading, gzipped=start.startswith(b"\x1f\x8b"))
    if MARKUP_START.match(text.start):
        raise Invalid("unreadable_file", "The file is a web page or a document. Save its table as CSV.")
    return RecordSource(text, reading) if JSON_START.match(text.start) else DelimitedSource(text, reading)
