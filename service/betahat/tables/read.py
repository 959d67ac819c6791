"""A file to a stored table."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, Notice, listing, quote
from betahat.settings import Settings
from betahat.tables.cells import Rules, convert, is_date, is_text, tidy, wrong_value
from betahat.tables.conventions import settle_dates, settle_decimal
from betahat.tables.describe import describe
from betahat.tables.formats import open_source
from betahat.tables.formats.packed import File
from betahat.tables.formats.source import Reading, Source
from betahat.tables.kinds import choose_kind, warn_of_numbers_as_text, words_as_missing
from betahat.tables.levels import Levels
from betahat.tables.parallel import ordered_map
from betahat.tables.schema import Column, ReadOptions, TableInfo
from betahat.tables.signs import record_signs, warn_of_mixed_signs
from betahat.tables.staging import stage, write_blocks
from betahat.tables.stored import Kind, StoredTable, in_stored_form, kind_of
from betahat.tables.survey import SAMPLE, Survey
from betahat.tables.totals import refuse_totals

# Shared by the levels of all categorical columns.
LEVEL_BYTES, LEAST_LEVEL_BYTES = 128 << 20, 256 << 10

# The years 1950 to 2050, as spreadsheets count days.
FIRST_SERIAL, LAST_SERIAL = 18_264, 55_153
DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|fecha|day|month)(?![a-z]))|[a-z]Date")

Converter = Callable[[pa.Array, int], pa.Array]


def read_table(source: File, destination: Path, options: ReadOptions, settings: Settings) -> TableInfo:
    """Store the table of a file in any supported format. The caller syncs, renames and cleans up."""
    reading = Reading(options, settings, settings.max_upload_bytes)
    file = open_source(source, reading)
    columns_given = file.find(options.kinds, "kind")
    given_kinds = {columns_given[name]: kind for name, kind in options.kinds.items()}
    stage(file, given_kinds, destination)
    table = StoredTable(destination)
    if options.skip_footer is None:
        refuse_totals(table, file)

    converters = _plan(table, file, given_kinds)
    spare = spare_columns(table, file)
    names = [name for name in file.names if name not in spare] or file.names
    if converters or names != file.names:
        # The staged blocks outlive their file's name, through the memory map.
        destination.unlink()
        finish = partial(_finish_block, table, names, converters)
        write_blocks(ordered_map(finish, range(len(table.blocks)), min(settings.threads, 2)), destination)
        table = StoredTable(destination)
    return info_of(table, file)


def spare_columns(table: StoredTable, file: Source) -> set[str]:
    """Columns with neither a name nor a value, which trailing delimiters leave."""
    nameless = file.names[-1:] if file.read_as.header is False and not file.reading.options.columns else file.unnamed
    return {name for name in nameless if _is_empty(table, name)}


def level_bytes_each(categories: int) -> int:
    return max(LEAST_LEVEL_BYTES, LEVEL_BYTES // max(1, categories))


def info_of(table: StoredTable, file: Source) -> TableInfo:
    """What is known of a finished table, with the warnings that reading its file has raised."""
    reading = file.reading
    columns = describe(table, file.unnamed, file.index_columns, reading.settings.threads)
    if empty := [column.name for column in columns if column.missing == table.rows]:
        message = f"These columns have no values: {listing(empty)}."
        reading.warnings.append(Notice(code="empty_columns", message=message, columns=empty))
    if serial := [column.name for column in columns if _holds_serial_dates(column)]:
        message = (
            f"{listing(serial)} may hold dates as a spreadsheet's serial numbers, and stayed numeric. "
            "To read them as dates, format the cells as dates and save the file again."
        )
        reading.warnings.append(Notice(code="dates_as_numbers", message=message, columns=serial))
    return TableInfo(rows=table.rows, columns=columns, read_as=file.read_as, warnings=reading.warnings)


def _holds_serial_dates(column: Column) -> bool:
    if not isinstance(column.min, float) or not isinstance(column.max, float):
        return False
    return FIRST_SERIAL <= column.min <= column.max <= LAST_SERIAL and DATE_NAME.search(column.name) is not None


def _plan(table: StoredTable, file: Source, given_kinds: dict[str, Kind]) -> dict[str, Converter]:
    """For each column not yet in its stored form, how to convert a block of it that starts at a given row."""
    options, warnings, threads = file.reading.options, file.reading.warnings, file.reading.settings.threads
    types = dict(zip(table.schema.names, table.schema.types, strict=True))
    given: dict[str, Kind] = {**dict.fromkeys(file.categories, "categorical"), **given_kinds}
    kinds: dict[str, Kind] = {
        name: given.get(name) or ("datetime" if is_date(found) else kind_of(found))
        for name, found in types.items()
        if not pa.types.is_floating(found)
    }
    unsure = [name for name in kinds if is_text(types[name]) and given.get(name) != "categorical"]
    yearfirst = bool(options.yearfirst)
    surveyed = ordered_map(lambda name: Survey.of(table.chunks(name), options.missing, yearfirst), unsure, threads)
    surveys = dict(zip(unsure, surveyed, strict=True))
    for name, survey in surveys.items():
        kinds[name] = given.get(name) or choose_kind(survey)
        if kinds[name] == "categorical":
            warn_of_numbers_as_text(name, survey, warnings)

    numbers = {name: survey for name, survey in surveys.items() if kinds[name] == "numeric"}
    dates = {name: survey for name, survey in surveys.items() if kinds[name] == "datetime"}
    rules = _settle_rules(file, numbers, dates)

    converters: dict[str, Converter] = {}
    categories = [name for name, kind in kinds.items() if kind == "categorical"]
    most_bytes = level_bytes_each(len(categories))

    def list_levels(name: str) -> Levels:
        return Levels(table.chunks(name), options.missing, most_bytes, bool(options.keep_case))

    listed = ordered_map(list_levels, categories, threads)
    for name, levels in zip(categories, listed, strict=True):
        converters[name] = partial(_encode, levels)
        warnings.extend(filter(None, [levels.case_warning(name)]))
    for name, kind in kinds.items():
        if kind != "categorical":
            converters[name] = partial(_convert, file, name, kind, rules)
    return converters


def _settle_rules(file: Source, numbers: dict[str, Survey], dates: dict[str, Survey]) -> Rules:
    """Make the choices that hold for the whole file, and record them in its `read_as`."""
    options, warnings, read_as = file.reading.options, file.reading.warnings, file.read_as
    read_as.missing = options.missing or None
    # A column that is given a kind may have more words than a survey lists. The first is then refused by name.
    with_few_words = {name: survey for name, survey in (numbers | dates).items() if len(survey.some_words) < SAMPLE}
    read_as.missing_words = words_as_missing(with_few_words, warnings) or None
    signs = {name: survey.signs for name, survey in numbers.items()}
    record_signs(signs, read_as)
    warn_of_mixed_signs(signs, warnings)
    read_as.decimal = options.decimal or settle_decimal(numbers, read_as, None, warnings)
    settle_dates(dates, options, read_as, None, warnings)
    return Rules.of(read_as, read_as.missing_words)


def _encode(levels: Levels, cells: pa.Array, start: int) -> pa.Array:
    return levels.encode(cells)


def _convert(file: Source, name: str, kind: Kind, rules: Rules, cells: pa.Array, start: int) -> pa.Array:
    def refuse(row: int, value: str) -> Invalid:
        remedy = (
            f"Correct it, mark it as missing with the option {quote('missing=' + value.strip())}, "
            f"or read the column as text with {quote(f'kind={name}:categorical')}."
        )
        if start + row == 0 and file.read_as.header is False:
            remedy += " If that row holds names, set `header=true`."
        elif start + row == 0 and file.read_as.header:
            remedy += " If that row belongs to the header, set `header_rows=2`."
        return wrong_value(name, file.place(start + row), value, kind, remedy)

    return in_stored_form(convert(cells, kind, rules, refuse))


def _finish_block(table: StoredTable, names: list[str], converters: dict[str, Converter], index: int) -> pa.RecordBatch:
    block, start = table.blocks[index], table.starts[index]
    columns = [
        converters[name](block.column(name), start) if name in converters else block.column(name) for name in names
    ]
    return pa.record_batch(columns, names=names)


def _is_empty(table: StoredTable, name: str) -> bool:
    def empty(cells: pa.Array) -> pa.Array:
        return pc.equal(tidy(cells), "") if is_text(cells.type) else cells.is_null(nan_is_null=True)

    return not any(empty(cells).false_count for cells in table.chunks(name))
