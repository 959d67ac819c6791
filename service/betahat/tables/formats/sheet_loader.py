"""A program that loads a workbook's sheets, in a process of its own with a limit on its memory.

calamine allocates the whole rectangle from a sheet's first cell to its last, and ends its process if it cannot.
One stray cell can so ask for gigabytes before anything can measure the sheet.

It reads a pickle of (the workbook's bytes, the wanted sheet or None, the memory limit) from standard input,
and writes a pickle of (all sheet names, the loaded sheets), or None if the workbook cannot be opened.
"""

import pickle
import resource
import sys
from contextlib import suppress
from io import BytesIO
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)


def load_sheets(data: bytes, wanted: str | None) -> tuple[list[str], dict[str, dict[str, Any]]]:
    """The names of all worksheets, and the contents of the wanted one or else of the visible ones."""
    with CalamineWorkbook.from_filelike(BytesIO(data)) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if wanted is None:
            chosen = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        else:
            chosen = [sheet.name for sheet in sheets if sheet.name == wanted]
        return [sheet.name for sheet in sheets], {name: _contents(book, name) for name in chosen}


def _contents(book: CalamineWorkbook, name: str) -> dict[str, Any]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    return {"rows": _filled_rows(sheet), "left": sheet.start[1] if sheet.start else 0, "merged": merged}


def _filled_rows(sheet: CalamineSheet) -> dict[int, list[Any]]:
    """The rows that hold anything, by their index in the sheet."""
    if sheet.start is None:
        return {}
    return {
        index: row
        for index, row in enumerate(sheet.iter_rows(empty_as_none=True))
        if any(cell.strip() if isinstance(cell, str) else cell is not None for cell in row)
    }


def main() -> None:
    data, wanted, most_bytes = pickle.load(sys.stdin.buffer)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The limit cannot be set where a lower one is in force already, nor on macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    try:
        loaded = load_sheets(data, wanted)
    except (CalamineError, ValueError, OverflowError, OSError) as error:
        if "limit exceeded" in str(error).lower():
            raise MemoryError from error  # calamine refuses the very largest rectangles itself.
        loaded = None
    pickle.dump(loaded, sys.stdout.buffer)


if __name__ == "__main__":
    main()
