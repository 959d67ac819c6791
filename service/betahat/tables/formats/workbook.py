"""One sheet of an xlsx workbook."""

import zipfile
from collections.abc import Collection, Iterator, Sequence
from io import BytesIO
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.tables.cells import text_of
from betahat.tables.formats.layout import HEAD_ROWS, find_layout
from betahat.tables.formats.source import Part, Reading, Source, column_of
from betahat.tables.schema import ReadAs

BYTES_A_CELL = 32


class WorkbookSource(Source):
    def __init__(self, data: pa.Buffer, reading: Reading) -> None:
        reading.check_document(data.size)
        file = BytesIO(data)
        try:
            with zipfile.ZipFile(file) as archive:
                archive.getinfo("xl/workbook.xml")
                reading.check_document(sum(entry.file_size for entry in archive.infolist()))
            file.seek(0)
            with CalamineWorkbook.from_filelike(file) as book:
                sheet = _choose_sheet(book, reading)
                rows = _rows(sheet, reading)
        except (zipfile.BadZipFile, KeyError, ValueError, NotImplementedError, CalamineError) as error:
            raise Invalid(
                "unreadable_file",
                "The file cannot be opened as an xlsx workbook: it may be damaged, locked by a password, "
                "an older kind or a zip archive. Save the table as xlsx or CSV.",
            ) from error

        layout = find_layout([[text_of(cell) or "" for cell in row] for row in rows[:HEAD_ROWS]], reading)
        above = sheet.start[0] if sheet.start else 0
        read_as = ReadAs(
            format="excel", sheet=sheet.name, header=layout.header, skipped_lines=above + layout.top or None
        )
        super().__init__(reading, read_as, layout.names)
        numbered = list(enumerate(rows[layout.start :], above + layout.start + 1))
        filled = [(number, row) for number, row in numbered if any(map(_is_filled, row))]
        if filled and self.keeps_empty_rows:
            filled = [(number, row) for number, row in numbered if number <= filled[-1][0]]
        self.left_out_empty_rows = len(filled) < len(numbered)
        self.rows = filled[: max(0, len(filled) - (reading.options.skip_footer or 0))]

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        yield lambda: self._table(names)

    def place(self, row: int) -> str:
        return f"row {self.rows[row][0]} of the sheet"

    def _table(self, names: Sequence[str]) -> pa.Table:
        positions = {name: position for position, name in enumerate(self.names)}
        columns = ([row[positions[name]] for _, row in self.rows] for name in names)
        return pa.table([column_of(cells, set(map(type, cells)), self) for cells in columns], names=names)


def _is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def _rows(sheet: CalamineSheet, reading: Reading, count: int | None = None) -> list[list[Any]]:
    reading.check_document(sheet.height * sheet.width * BYTES_A_CELL)
    return sheet.to_python(nrows=count, empty_as_none=True)


def _choose_sheet(book: CalamineWorkbook, reading: Reading) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, wanted = [sheet.name for sheet in sheets], reading.options.sheet
    if wanted is not None:
        if wanted not in names:
            raise Invalid(
                "unknown_sheet",
                f"There is no sheet {quote(wanted)}, only {listing(names)}.{did_you_mean(wanted, names)}",
            )
        return book.get_sheet_by_name(wanted, load_merged_cells=False)

    tables, notes = {}, {}
    for name in (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible):
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        counts = [sum(map(_is_filled, row)) for row in _rows(sheet, reading, HEAD_ROWS)]
        if sum(count > 1 for count in counts) > 1:
            tables[name] = sheet
        elif any(counts):
            notes[name] = sheet
    found = tables or notes
    if not found:
        raise Invalid("empty_file", "The workbook is empty. Send a table with at least one row.")
    if len(found) > 1:
        raise Invalid(
            "several_sheets",
            f"The sheets {listing(found)} all hold data. Choose one with the `sheet` option.",
        )
    ((name, sheet),) = found.items()
    if tables and notes:
        message = f"Sheet {quote(name)} was read, and not {listing(notes)}. The `sheet` option picks another."
        reading.warnings.append(Notice(code="other_sheets", message=message))
    return sheet
