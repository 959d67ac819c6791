"""The cells of a workbook's sheet: which sheet, its merged cells, and formulas that were never calculated."""

import pickle
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from betahat.errors import Invalid, Notice, TooLarge, did_you_mean, listing, quote
from betahat.tables.formats.packed import DAMAGE
from betahat.tables.formats.source import Reading

LOADER = Path(__file__).with_name("sheet_loader.py")
# The loader's memory, beyond the limit on documents: for the interpreter, and for each byte of an honest sheet.
LOADER_BYTES, LOADER_BYTES_A_BYTE = 64 << 20, 16
BYTES_A_CELL = 32
SAMPLED_ROWS = 100
FORMULA = re.compile(rb"<f[ >/]")
# A formula's cell whose stored result is absent, empty, or the 0 that some libraries write in its place.
UNCALCULATED = re.compile(rb'<c r="([A-Z]+[0-9]+)"[^<>]*><f(?:[^<>]*/>|[^<>]*>[^<]*</f>)(?:<v ?/>|<v>(0?)</v>)?</c>')

Corner = tuple[int, int]


@dataclass
class Sheet:
    name: str
    # The rows that hold anything, by their index from 0. Each starts at the column `left`.
    rows: dict[int, list[Any]]
    left: int
    merged: list[tuple[Corner, Corner]]

    @property
    def holds_table(self) -> bool:
        return sum(_filled_cells(row) > 1 for row in islice(self.rows.values(), SAMPLED_ROWS)) > 1

    def fill_merged_cells(self) -> None:
        """Give every cell of a merged range its value. A title or note, alone in its row, stays one cell."""
        width = len(next(iter(self.rows.values())))
        # Ranges cannot overlap in a sound file, so this bounds the work on one that is not.
        steps_left = 2 * (max(self.rows) + 1) * width
        for (top, left), (bottom, right) in self.merged:
            start, end = left - self.left, min(right - self.left + 1, width)
            if top not in self.rows or not 0 <= start < end or _filled_cells(self.rows[top]) < 2:
                continue
            steps_left -= (bottom - top + 1) * (end - start)
            if steps_left < 0:
                return
            for index in range(top, bottom + 1):
                if index in self.rows:
                    self.rows[index][start:end] = [self.rows[top][start]] * (end - start)


def _filled_cells(row: list[Any]) -> int:
    return sum(bool(cell.strip()) if isinstance(cell, str) else cell is not None for cell in row)


def read_sheet(data: bytes, reading: Reading) -> Sheet:
    """The one visible sheet with a table in an xlsx, xls or ods workbook, or the sheet that the options name."""
    try:
        if not data.startswith(b"PK"):
            return _choose_sheet(data, len(data), reading)
        with zipfile.ZipFile(BytesIO(data)) as archive:
            sheet = _choose_sheet(data, sum(entry.file_size for entry in archive.infolist()), reading)
            if "xl/workbook.xml" in archive.namelist():
                _refuse_uncalculated_formulas(archive, sheet.name)
            return sheet
    except (*DAMAGE, KeyError, ElementTree.ParseError) as error:
        raise _not_a_workbook() from error


def _not_a_workbook() -> Invalid:
    return Invalid(
        "unreadable_file",
        "The file cannot be opened as an xlsx, xls or ods workbook: it may be damaged, locked by a password, "
        "or another kind of document. Save the table as xlsx or CSV.",
    )


def _load(data: bytes, unpacked_bytes: int, reading: Reading) -> tuple[list[str], list[Sheet]]:
    reading.check_document(unpacked_bytes)
    limit = reading.settings.max_document_bytes
    request = data, reading.options.sheet, limit + LOADER_BYTES + LOADER_BYTES_A_BYTE * unpacked_bytes
    # -P keeps this folder's modules from shadowing the standard library's.
    loader = subprocess.run([sys.executable, "-P", LOADER], input=pickle.dumps(request), capture_output=True)
    if re.search(rb"memory allocation|MemoryError|capacity overflow", loader.stderr):
        raise TooLarge(
            "too_large",
            f"A sheet, from its first cell to its last, takes over {limit:,} bytes. If a stray cell lies far from "
            "the table (Ctrl+End goes to it), delete it. Otherwise save the table as CSV.",
        )
    loaded = pickle.loads(loader.stdout) if loader.returncode == 0 else None
    if loaded is None:
        raise _not_a_workbook()
    names, contents = loaded
    sheets = [Sheet(name, **parts) for name, parts in contents.items() if parts["rows"]]
    reading.check_document(sum(len(row) for sheet in sheets for row in sheet.rows.values()) * BYTES_A_CELL)
    return names, sheets


def _choose_sheet(data: bytes, unpacked_bytes: int, reading: Reading) -> Sheet:
    names, sheets = _load(data, unpacked_bytes, reading)
    wanted = reading.options.sheet
    if wanted is not None and wanted not in names:
        detail = f"There is no sheet {quote(wanted)}, only {listing(names)}.{did_you_mean(wanted, names)}"
        raise Invalid("unknown_sheet", detail)
    if not sheets:
        raise Invalid("empty_file", "The workbook is empty. Send a table with at least one row.")
    tables = [sheet for sheet in sheets if sheet.holds_table] or sheets
    tables = [sheet for sheet in tables if sheet.name == reading.trained_as.sheet] or tables
    if len(tables) > 1:
        detail = f"The sheets {listing(sheet.name for sheet in tables)} all hold data."
        raise Invalid("several_sheets", f"{detail} Choose one with the `sheet` option.")
    [chosen] = tables
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        message = f"Sheet {quote(chosen.name)} was read, and not {listing(others)}. The `sheet` option picks another."
        reading.warnings.append(Notice(code="other_sheets", message=message))
    return chosen


def _refuse_uncalculated_formulas(archive: zipfile.ZipFile, sheet_name: str) -> None:
    """Libraries write formulas without calculating them, and calamine would give empty cells or zeros."""
    workbook = archive.read("xl/workbook.xml")
    xml = archive.read(_sheet_path(archive, workbook, sheet_name))
    formulas = len(FORMULA.findall(xml))
    cells = UNCALCULATED.findall(xml) if formulas else []
    if not cells or len(cells) < formulas:
        return
    # A calculated result may be 0 or empty text too, but then the workbook does not ask to be calculated.
    if re.search(rb'fullCalcOnLoad="(1|true)"', workbook) or not re.search(rb"</f><v>0|t=\"str\"", xml):
        raise Invalid(
            "uncalculated_formulas",
            f"The formulas of sheet {quote(sheet_name)}, as in cell {cells[0][0].decode()}, have no stored results. "
            "Open the workbook in a spreadsheet program, recalculate it and save it, or write values in their place.",
        )


def _sheet_path(archive: zipfile.ZipFile, workbook: bytes, name: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")}
    [link] = [value for key, value in sheets[name].items() if key.endswith("}id")]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {item.get("Id"): item.get("Target", "") for item in links}[link]
    return target[1:] if target.startswith("/") else f"xl/{target}"
