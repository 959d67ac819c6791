"""The table on a workbook's sheet."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from betahat.tables.cells import text_of
from betahat.tables.formats.footer import Footer
from betahat.tables.formats.header import HEAD_ROWS, Row, find_table
from betahat.tables.formats.sheets import BYTES_A_CELL, read_sheet
from betahat.tables.formats.source import Part, Reading, Source, column_of, has_fraction
from betahat.tables.schema import ReadAs


class WorkbookSource(Source):
    def __init__(self, data: pa.Buffer, reading: Reading) -> None:
        reading.check_document(data.size)
        sheet = read_sheet(data.to_pybytes(), reading)
        sheet.fill_merged_cells()
        first, last = min(sheet.rows), max(sheet.rows)
        empty_row = [None] * len(sheet.rows[first])

        def cells(index: int) -> list[Any]:
            return sheet.rows.get(index, empty_row)

        table = find_table([_as_text(cells(index)) for index in range(first, last + 1)[:HEAD_ROWS]], reading)
        read_as = ReadAs(format="excel", sheet=sheet.name, skipped_lines=first + table.top or None)
        super().__init__(reading, table.described(read_as), table.names)

        start = first + table.start
        self.footer = Footer(table, reading, read_as)
        upwards = (
            (index, _as_text(sheet.rows[index]), index - 1 not in sheet.rows)
            for index in reversed(sheet.rows)
            if index >= start
        )
        end = self.footer.find_start(upwards, last + 1)
        header = cells(first + table.top) if table.header_is_unmistakable else None
        body = [index for index in sheet.rows if start <= index < end]
        filled = [index for index in body if sheet.rows[index] != header]
        self.repeated_headers = len(filled) < len(body)
        if filled and self.keeps_empty_rows:
            filled = [index for index in range(start, filled[-1] + 1) if cells(index) != header]
        elif body:
            self.left_out_empty_rows = len(body) < body[-1] + 1 - start
        reading.check_document(len(filled) * len(self.names) * BYTES_A_CELL)
        self.row_indices = filled
        self.rows = [cells(index) for index in filled]

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        yield lambda: self._table(names)

    def place(self, row: int) -> str:
        return f"row {self.row_indices[row] + 1} of the sheet"

    def _table(self, names: Sequence[str]) -> pa.Table:
        positions = {name: position for position, name in enumerate(self.names)}
        return pa.table([self._column([row[positions[name]] for row in self.rows]) for name in names], names=names)

    def _column(self, values: list[Any]) -> pa.Array:
        mark = self.reading.options.decimal or "."
        cells = column_of(values, set(map(type, values)), mark)
        if cells.type == pa.string() and has_fraction(values):
            self.read_as.decimal = mark
        return cells


def _as_text(row: list[Any]) -> Row:
    return [text_of(cell) or "" for cell in row]
