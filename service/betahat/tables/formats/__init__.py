"""File formats. Each yields rows in pieces, and leaves the columns' kinds to its caller."""

import re
from collections.abc import Callable

import pyarrow as pa

from betahat.errors import Invalid
from betahat.tables.formats.columnar import ArrowSource, ParquetSource
from betahat.tables.formats.delimited import DelimitedSource
from betahat.tables.formats.packed import Body, File
from betahat.tables.formats.records import RecordSource
from betahat.tables.formats.source import Reading, Source
from betahat.tables.formats.statistical import read_arff, read_libsvm, read_sas, read_sas_transport, read_stata
from betahat.tables.formats.text import Text
from betahat.tables.formats.workbook import WorkbookSource

# How each format starts, and what reads it.
BINARY_FORMATS: dict[bytes, Callable[[pa.Buffer, Reading], Source]] = {
    # A header may begin with PAR1 too, but Parquet goes on with a control character.
    rb"PAR1[\x00-\x08\x0e-\x1f]": ParquetSource,
    rb"ARROW1\x00\x00|\xff\xff\xff\xff": ArrowSource,
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": WorkbookSource,
    rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01": read_stata,
    rb"\x00{12}\xc2\xea\x81\x60": read_sas,
    rb"HEADER RECORD\*{7}LIBRARY ": read_sas_transport,
}
TEXT_FORMATS: dict[bytes, Callable[[Text, Reading], Source]] = {
    # Comments and code fences are not JSON, but the JSON parser can say so better than the CSV parser.
    rb'\s*(?:(?://|```)[^\n]*\n\s*)*(?:\[\s*[\[\]{]|\{\s*["}])': RecordSource,
    rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s": read_arff,
    # A label, then index:value pairs of which one cannot be a time of day.
    rb"(?:\s*+#[^\r\n]*+)*+\s*+[-+.,0-9eE]++(?:[ \t]++[0-9]{1,2}:[0-5][0-9](?!\S))*+"
    rb"[ \t]++(?:qid|[0-9]++):[-+.0-9eE]++(?!\S)": read_libsvm,
}
OTHER_FORMATS = {
    rb"\$FL[23]@|(?s:.{0,500})SPSSPORT": "an SPSS file",
    rb"RD[ABX][23]\n|[XB]\n\x00\x00\x00[\x02\x03]": "an R data file",
    rb"HEADER RECORD\*{7}LIBV8|\*\*COMPRESSED\*\* ": "a SAS transport file other than XPORT version 5",
    rb"MATLAB [0-9.]+ MAT-file": "a MATLAB file",
    rb"\x89HDF|CDF[\x01\x02\x05]": "an HDF5 or NetCDF file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05][\x95c}\]\(]": "a Python pickle",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"(?s:.{8})DUCK[\x00-\xff]\x00\x00": "a DuckDB database",
    rb"\x00\x01\x00\x00Standard (?:Jet|ACE) DB": "an Access database",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\x00-\x08\x0b-\x0c\x0e-\x1f]|ORC\n[\x00-\x1f]": "an ORC file",
    rb"FEA1\x00": "a Feather file of version 1",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\x00 ]": "a 7z, RAR or tar archive",
    rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\x1f[\x8b\x9d]": "compressed twice, or by Zstandard, LZ4 or compress",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"%PDF-": "a PDF document",
    rb"version https://git-lfs": "a Git LFS pointer, and not the file that it stands for",
    rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<\?xml|<!doctype|<html|<table)": "a web page or an XML document",
}


def open_source(file: File, reading: Reading) -> Source:
    """Open the table in a file of any supported format, which is told by its first bytes."""
    body = Body(file, reading)
    source = _open_unpacked(body, reading)
    source.read_as.compression, source.read_as.member = body.compression, body.member
    return source


def _open_unpacked(body: Body, reading: Reading) -> Source:
    for start, read_binary in BINARY_FORMATS.items():
        if re.match(start, body.start):
            return read_binary(body.whole(), reading)
    for start, name in OTHER_FORMATS.items():
        if re.match(start, body.start):
            raise Invalid("unreadable_file", f"The file is {name}. Save its table as CSV or Parquet, and send that.")
    text = Text(body, reading)
    for start, read_text in TEXT_FORMATS.items():
        if re.match(start, text.start):
            return read_text(text, reading)
    return DelimitedSource(text, reading)
