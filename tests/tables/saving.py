"""Small files for tests, most of them saved by other libraries."""

import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(sink := io.BytesIO())
    return sink.getvalue()


def parquet(columns):
    pyarrow.parquet.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def arrow(columns, new=pa.ipc.new_stream, compression=None):
    table, sink = pa.table(columns), io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def short(value):
    """A test id that leaves out packed bytes, which hold the time."""
    return "bytes" if isinstance(value, bytes) else str(value)[:24]


def column(*cells, delimiter="\t"):
    """A file whose column `c` has these cells."""
    return f"k{delimiter}c\n" + "".join(f"{row}{delimiter}{cell}\n" for row, cell in enumerate(cells))
