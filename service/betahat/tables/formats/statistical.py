"""The files of statistics and machine-learning programs: ARFF, LIBSVM, Stata and SAS.

Each is read whole by a library, which is imported only when such a file comes.
"""

import math
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO, StringIO
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid
from betahat.tables.cells import as_text, is_number
from betahat.tables.formats.source import Reading, Source, TableSource
from betahat.tables.formats.text import Text
from betahat.tables.schema import ReadAs

BYTES_A_NUMBER = 8
# pandas reads the zero of a SAS transport file as the smallest number that the format has.
TRANSPORT_ZERO = 16.0**-65
TRANSPORT_CARD_BYTES = 80
SAS_EPOCH = "1960-01-01"
TRANSPORT_MEMBER = b"HEADER RECORD*******MEMBER  HEADER RECORD!!!!!!!"
# A comment, or a name or value in quotes.
ARFF_TOKEN = re.compile(r"""(?<![^\s,{])(?:%.*|(['"])((?:\\.|\1\1|(?!\1)[^\\\n])*+)\1(?![^\s,{}]))""")
ARFF_DATE = re.compile(r"(?im)^([ \t]*@attribute\s+\S+\s+date)\b[ \t]*(.*)")
PADDED_COMMA = re.compile(r"(?<![ \t])[ \t]*+,[ \t]*+")
ARFF_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# What the libraries raise for a file that is not as its format says.
DAMAGE = (
    ValueError,
    LookupError,
    ArithmeticError,
    TypeError,
    OSError,
    RuntimeError,
    StopIteration,
    struct.error,
    AttributeError,
    AssertionError,
    MemoryError,
)


@contextmanager
def _refusing_damage(format_name: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        reason = str(error).strip().partition("\n")[0][:200] or "it ends too soon"
        detail = f"The {format_name} file cannot be read ({reason}). Save its table as CSV, and send that."
        raise Invalid("unreadable_file", detail) from error


def read_arff(text: Text, reading: Reading) -> Source:
    from scipy.io.arff import loadarff

    document = _without_quotes(text.whole().decode())
    with _refusing_damage("ARFF"):
        if re.search(r"^[ \t]*\{", document, re.MULTILINE):
            raise ValueError("its rows are sparse")
        try:
            rows, attributes = loadarff(StringIO(document))
        except IndexError as error:
            raise ValueError("a row has fewer values than there are attributes") from error
        except ValueError as error:
            raise ValueError(_with_letters(str(error))) from error
        # SciPy drops whatever follows a row's last attribute, such as its weight.
        too_long = rf"(?m)^[ \t]*+(?!@)(?:[^,\t\n]*+[,\t]){{{len(attributes.names())}}}[^,\s]"
        if row := re.search(too_long, document):
            line = document.count("\n", 0, row.start()) + 1
            raise ValueError(f"line {line} has more values than there are attributes")
        columns = [_arff_column(rows[name]) for name in attributes.names()]
    names = [_with_letters(name) for name in attributes.names()]
    return TableSource(pa.table(columns, names=names), text.described("arff"), reading)


def _without_quotes(document: str) -> str:
    """An ARFF file as SciPy can read it: with no quotes, comments or padding, and in ASCII.

    SciPy guesses the quote and the padding from the first row alone, and knows no escapes. So what was in quotes passes
    through it with character references for its marks, as do all letters beyond ASCII.
    """

    def unquote(token: re.Match[str]) -> str:
        if not (mark := token[1]):
            return ""
        text = re.sub(rf"\\(.)|{mark}{mark}", lambda pair: ARFF_ESCAPES.get(pair[1], pair[1] or mark), token[2])
        return re.sub(r"""[\s,'"{}@]""", lambda found: f"&#{ord(found[0]):03};", text)

    def with_date_format(date: re.Match[str]) -> str:
        # Java quotes the literal letters of a format, and ARFF's default is ISO 8601.
        return f"{date[1]} {date[2].replace('&#039;', '') or 'yyyy-MM-ddTHH:mm:ss'}"

    document = re.sub(r"\r\n?", "\n", document).replace("&", "&#038;")
    document = ARFF_TOKEN.sub(unquote, document)
    document = PADDED_COMMA.sub(",", document)
    document = ARFF_DATE.sub(with_date_format, document)
    return document.encode("ascii", "xmlcharrefreplace").decode()


def _arff_column(values: np.ndarray) -> pa.Array:
    if values.dtype.kind == "M":
        return pa.array(values.astype("datetime64[us]"))
    if values.dtype.kind == "O":
        raise ValueError("it has relational attributes")
    if values.dtype.kind != "S":
        return pa.array(values)
    labels, codes = np.unique(values, return_inverse=True)
    words = pa.array([_with_letters(label.decode()) for label in labels], pa.string())
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), words)


def _with_letters(text: str) -> str:
    return re.sub("&#([0-9]{3,7});", lambda reference: chr(int(reference[1])), text)


def read_libsvm(text: Text, reading: Reading) -> Source:
    """The columns are `label`, and `V1`, `V2`, ... by the file's own indices."""
    from sklearn.datasets import load_svmlight_file

    with _refusing_damage("LIBSVM"):
        features, labels = load_svmlight_file(BytesIO(text.whole()), zero_based=True)
    # The format leaves zeros out, so rows to predict may never mention some of the model's inputs.
    needed = [int(name[1:]) for name in reading.known if re.fullmatch("V[0-9]{1,9}", name)]
    first = 0 if 0 in needed or 0 in features.indices else 1
    end = max([features.shape[1], *(index + 1 for index in needed)])
    reading.check_width(end - first + 1)
    reading.check_document(len(labels) * end * BYTES_A_NUMBER)
    features.resize(len(labels), end)
    columns = [labels, *features.toarray(order="F").T[first:]]
    names = ["label", *(f"V{index}" for index in range(first, end))]
    return TableSource(pa.table(columns, names=names), text.described("libsvm"), reading)


def read_stata(data: pa.Buffer, reading: Reading) -> Source:
    import pandas as pd

    reading.check_document(data.size)
    # pandas would apply the value labels itself, but refuses one that several values share.
    with _refusing_damage("Stata"), pd.read_stata(BytesIO(data), convert_categoricals=False, iterator=True) as file:
        table = _frame_as_table(file.read())
        label_sets = file.value_labels()
        columns = [
            _labelled(values, label_sets.get(set_name, {}))
            for values, set_name in zip(table.columns, file._lbllist, strict=True)
        ]
    return TableSource(pa.table(columns, names=table.column_names), ReadAs(format="stata"), reading)


def _labelled(values: pa.ChunkedArray, labels: Mapping[int, str]) -> pa.ChunkedArray:
    """Each value as its label, or else as its own text.

    Stata may label only some values, such as 99 for "refused", so the usual rules choose the column's kind.
    """
    if not labels or not is_number(values.type):
        return values
    places = pc.index_in(values.cast(pa.float64()), pa.array(map(float, labels), pa.float64()))
    words = pa.array([label or None for label in labels.values()], pa.string())
    return pc.coalesce(words.take(places), as_text(values.combine_chunks()))


def read_sas(data: pa.Buffer, reading: Reading) -> Source:
    import pandas as pd

    reading.check_document(data.size)
    encoding = reading.options.encoding or "infer"
    with (
        _refusing_damage("SAS"),
        pd.read_sas(BytesIO(data), format="sas7bdat", encoding=encoding, iterator=True) as file,
    ):
        # Its rows may be compressed.
        reading.check_document(file.row_count * file.row_length)
        table = _frame_as_table(file.read())
    return TableSource(table, ReadAs(format="sas"), reading)


def read_sas_transport(data: pa.Buffer, reading: Reading) -> Source:
    import pandas as pd

    reading.check_document(data.size)
    content, encoding = data.to_pybytes(), reading.options.encoding or "latin-1"
    with (
        _refusing_damage("SAS transport"),
        pd.read_sas(BytesIO(content), format="xport", encoding=encoding, iterator=True) as file,
    ):
        if content.count(TRANSPORT_MEMBER) > 1:
            raise ValueError("it holds several tables")
        file.nobs = _transport_rows(content, file.record_start, file.record_length)
        frame = file.read().replace(TRANSPORT_ZERO, 0.0)
        # pandas converts dates only in SAS's own files.
        for name, field in zip(frame.columns, file.fields, strict=True):
            if field["ntype"] == "numeric" and (unit := _unit_of_time(field["nform"].decode())):
                frame[name] = pd.to_datetime(frame[name], unit=unit, origin=SAS_EPOCH)
        table = _frame_as_table(frame)
    return TableSource(table, ReadAs(format="sas", encoding=encoding), reading)


def _unit_of_time(sas_format: str) -> str | None:
    """Whether a column of this display format counts days or seconds, if it holds dates."""
    from pandas.io.sas.sas_constants import sas_date_formats, sas_datetime_formats

    if sas_format.upper() in sas_date_formats:
        return "D"
    return "s" if sas_format.upper() in sas_datetime_formats else None


def _transport_rows(content: bytes, start: int, row_bytes: int) -> int:
    """The rows before the blanks that fill the last card. pandas counts blank cells among those, and so loses rows."""
    end = max(len(content.rstrip(b" ")), len(content) - TRANSPORT_CARD_BYTES + 1)
    return min(math.ceil((end - start) / row_bytes), (len(content) - start) // row_bytes)


def _frame_as_table(frame: Any) -> pa.Table:
    return pa.table([pa.array(series, from_pandas=True) for _, series in frame.items()], names=list(frame.columns))
