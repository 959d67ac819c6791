"""A stored table and a file of further rows, to a new stored table.

The file is read as rows to predict are: with the table's kinds, by the rules that read the table's own file.
Both pass through memory a block at a time.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from betahat.errors import Invalid, did_you_mean, listing, quote
from betahat.settings import Settings
from betahat.tables.cells import Rules, as_text, blank_missing, tidy
from betahat.tables.formats import open_source
from betahat.tables.formats.source import Source
from betahat.tables.inputs import Expected, read_column, reading_like, settle_column_rules
from betahat.tables.merged_levels import MergedLevels
from betahat.tables.read import info_of, level_bytes_each, spare_columns
from betahat.tables.schema import Column, ReadAs, ReadOptions, TableInfo
from betahat.tables.signs import warn_of_lost_signs
from betahat.tables.staging import in_blocks, stage, write_blocks
from betahat.tables.stored import StoredTable, in_stored_form
from betahat.tables.totals import refuse_totals


def append_table(
    base: StoredTable, base_info: TableInfo, source: Path, destination: Path, options: ReadOptions, settings: Settings
) -> TableInfo:
    """Store the rows of `base` and then those of a file. The caller syncs, renames and cleans up."""
    reading = reading_like(base_info.read_as, base.kinds, options, settings)
    file = open_source(source, replace(reading, most_bytes=settings.max_upload_bytes, is_upload=True))
    _check_names_and_kinds(base, file)
    stage(file, base.kinds, destination)
    added = StoredTable(destination)
    _refuse_extra_columns(base, added, file)
    if options.skip_footer is None:
        refuse_totals(added, file)

    expected = {column.name: _expectation(column) for column in base_info.columns}
    unread = [name for name in expected if added.schema.field(name).type != pa.float64()]
    rules = settle_column_rules({name: pa.chunked_array(added.chunks(name)) for name in unread}, expected, file)
    levels = _merge_levels(base, added, rules, file)
    warn_of_lost_signs(base_info.read_as, file.read_as, partial(_has_values, added), file.reading.warnings)

    def batches() -> Iterator[pa.RecordBatch]:
        names = list(expected)
        for block in base.blocks:
            columns = [levels[name].recode(block[name]) if name in levels else block[name] for name in names]
            yield pa.record_batch(columns, names=names)
        for block, start in zip(added.blocks, added.starts, strict=False):
            yield pa.record_batch([converted(name, block[name], start) for name in names], names=names)

    def converted(name: str, cells: pa.Array, start: int) -> pa.Array:
        if name in levels:
            return levels[name].encode(cells)
        if name not in rules:
            return cells
        column = pa.chunked_array([cells])
        values = read_column(name, column, expected[name], rules[name], lambda row: file.place(start + row)).chunk(0)
        return in_stored_form(values)

    # The staged blocks outlive their file's name, through the memory map.
    destination.unlink()
    write_blocks(in_blocks(batches(), file), destination)
    # Row numbers that start again in each file are still row numbers.
    file.index_columns |= {column.name for column in base_info.columns if column.identifier and column.integer}
    file.read_as = _with_new_rules(base_info.read_as, file.read_as, rules)
    return info_of(StoredTable(destination), file)


def _has_values(table: StoredTable, name: str) -> bool:
    return any(blank_missing(tidy(as_text(cells)), ()).null_count < len(cells) for cells in table.chunks(name))


def _expectation(column: Column) -> Expected:
    return Expected(column.kind, zero_to_one=(column.min, column.max) == (0, 1))


def _check_names_and_kinds(base: StoredTable, file: Source) -> None:
    present = set(file.names)
    if absent := [name for name in base.kinds if name not in present]:
        others = [name for name in file.names if name not in base.kinds]
        hint = did_you_mean(absent[0], others[:2000]).replace("Did you mean", "Is it misspelt as")
        detail = f"The file lacks the dataset's {listing(absent)}. Add each, with empty cells if there are no values."
        raise Invalid("columns_differ", detail + hint, "/append_to")
    given = file.reading.options.kinds
    for written, name in file.find(given, "kind").items():
        if given[written] != base.kinds.get(name, given[written]):
            detail = f"{quote(name)} is {base.kinds[name]} in the dataset, and appended rows keep its kinds."
            raise Invalid("invalid_option", f"{detail} To change one, upload all the rows in one file.", "/kind")


def _refuse_extra_columns(base: StoredTable, added: StoredTable, file: Source) -> None:
    spare = spare_columns(added, file)
    if extra := [name for name in file.names if name not in base.kinds and name not in spare]:
        detail = f"The file has {listing(extra)}, which the dataset has not."
        raise Invalid("columns_differ", f"{detail} Remove each, or upload all the rows in one file.", "/append_to")


def _merge_levels(
    base: StoredTable, added: StoredTable, rules: Mapping[str, Rules], file: Source
) -> dict[str, MergedLevels]:
    categories = [name for name, kind in base.kinds.items() if kind == "categorical"]
    most_bytes, keep_case = level_bytes_each(len(categories)), bool(file.reading.options.keep_case)
    merged = {}
    for name in categories:
        merged[name] = MergedLevels(base.blocks[0][name], added.chunks(name), rules[name], most_bytes, keep_case)
        file.reading.warnings.extend(merged[name].warnings(name))
    return merged


def _with_new_rules(base: ReadAs, file: ReadAs, rules: Mapping[str, Rules]) -> ReadAs:
    """How the first file was read, with the choices that only the new one called for."""
    words = [word for own in rules.values() for word in sorted(own.missing_words)]
    changes = {
        "missing": _union(base.missing, file.missing),
        "missing_words": _union(base.missing_words, words),
        "percent": _union(base.percent, file.percent),
        "decimal": base.decimal or file.decimal,
        "dayfirst": file.dayfirst if base.dayfirst is None else base.dayfirst,
        "yearfirst": file.yearfirst if base.yearfirst is None else base.yearfirst,
        "currencies": _merged_currencies(base.currencies or {}, file.currencies or {}),
    }
    return base.model_copy(update=changes)


def _merged_currencies(first: dict[str, list[str]], second: dict[str, list[str]]) -> dict[str, list[str] | None] | None:
    return {name: _union(first.get(name), second.get(name)) for name in first | second} or None


def _union(first: list[str] | None, second: list[str] | None) -> list[str] | None:
    return list(dict.fromkeys([*(first or ()), *(second or ())])) or None
