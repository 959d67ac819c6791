"""Rows to predict, read with a model's kinds by the rules that read its training table."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.settings import Settings
from betahat.tables.cells import (
    Rules,
    as_text,
    convert,
    is_date,
    is_number,
    level_gaps,
    text_of,
    tidy,
    wrong_value,
)
from betahat.tables.formats import open_source
from betahat.tables.formats.source import Reading, Source
from betahat.tables.schema import ReadAs, ReadOptions
from betahat.tables.stored import Kind
from betahat.tables.survey import Survey, settle_dayfirst, settle_decimal

NONE = type(None)
# No leading zeros: 007 is a code, and not another spelling of 7.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?")


@dataclass(frozen=True)
class Expected:
    kind: Kind
    # The levels that the model knows, so that one such as "NA" is not taken for a gap.
    levels: Collection[str] = ()


@dataclass
class Inputs:
    """`values` has floats (null or NaN for a gap), strings, booleans and timestamp[us]."""

    values: pa.Table
    kept: pa.Table
    warnings: list[Notice]


def read_inputs(
    source: Path | pa.Buffer,
    expected: Mapping[str, Expected],
    keep: Sequence[str],
    options: ReadOptions,
    trained_as: ReadAs,
    settings: Settings,
) -> Inputs:
    """The expected columns of a file, typed, and those to keep, as written. Floats may be infinite."""
    options = options.model_copy(update={"missing": [*options.missing, *(trained_as.missing or ())]})
    reading = Reading(options, settings, settings.max_predict_bytes, known=expected)
    file = open_source(source, reading)
    _require_inputs(expected, file)
    file.require(keep, "keep")
    keep = list(dict.fromkeys(keep))
    # A model with no inputs still needs the number of rows.
    names = list(dict.fromkeys([*expected, *keep])) or file.names[:1]
    written = [*keep, *(name for name, wanted in expected.items() if wanted.kind != "numeric")]
    table = file.scan(names, written, lambda table, _: table, _join)

    if file.left_out_empty_rows:
        message = "Rows with nothing in them were left out. To match predictions to rows, `keep` an id column."
        reading.warnings.append(Notice(code="empty_rows", message=message))

    types = dict(zip(names, table.schema.types, strict=True))
    ready = () if options.missing else (pa.float32(), pa.float64())
    raw = {
        name: table.column(name)
        for name, wanted in expected.items()
        if wanted.kind != "numeric" or types[name] not in ready
    }
    values = table.select(range(len(expected)))
    if raw:
        rules = _settle(raw, expected, options, file.read_as, trained_as, reading.warnings)
        columns = [
            _read_column(name, raw[name], wanted, rules, file.place) if name in raw else table.column(name)
            for name, wanted in expected.items()
        ]
        values = pa.table(columns, names=list(expected))
    return Inputs(values, table.select(keep), reading.warnings)


def read_cells(name: str, cells: Sequence[object], expected: Expected, trained_as: ReadAs) -> pa.Array:
    """One column of values from JSON, typed as `read_inputs` types it."""
    types = set(map(type, cells)) - {NONE}
    if not types <= {bool, int, float, str}:
        row = next(row for row, cell in enumerate(cells) if not isinstance(cell, bool | int | float | str | None))
        raise Invalid("invalid_value", f"Column {quote(name)} has a list or an object at {_row(row)}. Send one value.")
    missing = trained_as.missing or []
    if expected.kind == "numeric" and types <= {int, float} and not missing:
        try:
            numbers = np.array(cells, np.float64)
            if not np.isinf(numbers).any():
                return pa.array(numbers)
        except OverflowError:
            pass  # Read as text below, the cell is refused by name.
    if expected.kind == "boolean" and types <= {bool}:
        return pa.array(cells, pa.bool_())

    # The rules are the model's, never the batch's, and "1.234" is the number that it would be without quotes.
    decimal = trained_as.decimal if expected.kind == "numeric" and trained_as.decimal else "."
    texts = [
        cell.replace(".", decimal) if isinstance(cell, str) and PLAIN_NUMBER.fullmatch(cell) else text_of(cell, decimal)
        for cell in cells
    ]
    try:
        column = pa.chunked_array([texts], pa.string())
    except UnicodeEncodeError as error:
        raise Invalid("invalid_value", f"Column {quote(name)} has half of a \\u character. Send UTF-8.") from error
    options = ReadOptions.model_construct(missing=missing, decimal=decimal, dayfirst=trained_as.dayfirst)
    rules = _settle({name: column}, {name: expected}, options, ReadAs(format="json"), trained_as, [])
    return _read_column(name, column, expected, rules, _row).chunk(0)


def _row(row: int) -> str:
    return f"row {row}"


def _require_inputs(expected: Collection[str], file: Source) -> None:
    present = set(file.names)
    if absent := [name for name in expected if name not in present]:
        hint = did_you_mean(absent[0], [name for name in file.names if name not in expected])
        if file.read_as.header is False:
            hint += " It has no header: add one, or name its columns with the `columns` option."
        raise Invalid(
            "missing_input",
            f"The model needs {listing(absent)}, but the file's columns are {listing(file.names)}.{hint}",
        )


def _join(parts: Iterator[pa.Table]) -> pa.Table:
    tables = [table for table in parts if len(table)]
    if not tables:
        raise Invalid("no_rows", "The file has no rows of data. Send at least one.")
    if any(table.schema != tables[0].schema for table in tables[1:]):
        # A column may parse to integers in one part of a text file and to floats in the next.
        floats = pa.schema(
            field.with_type(pa.float64()) if is_number(field.type) else field for field in tables[0].schema
        )
        tables = [table.cast(floats, safe=False) for table in tables]
    return pa.concat_tables(tables)


def _settle(
    columns: Mapping[str, pa.ChunkedArray],
    expected: Mapping[str, Expected],
    options: ReadOptions,
    read_as: ReadAs,
    trained_as: ReadAs,
    warnings: list[Notice],
) -> Rules:
    """The caller's options, else what the cells show, else what held for the training table."""

    def surveys(kind: Kind) -> dict[str, Survey]:
        return {
            name: Survey.of(map(as_text, cells.chunks), options.missing)
            for name, cells in columns.items()
            if expected[name].kind == kind and not is_number(cells.type) and not is_date(cells.type)
        }

    # The training file's decimal mark says nothing of a file that was saved another way.
    usual = trained_as.decimal if read_as.delimiter == trained_as.delimiter else None
    decimal = options.decimal or settle_decimal(surveys("numeric"), read_as, usual, warnings)
    dayfirst = options.dayfirst
    if dayfirst is None:
        dayfirst = settle_dayfirst(surveys("datetime"), trained_as.dayfirst)
    return Rules(decimal or ".", bool(dayfirst), options.missing)


def _read_column(
    name: str, cells: pa.ChunkedArray, expected: Expected, rules: Rules, place: Callable[[int], str]
) -> pa.ChunkedArray:
    if expected.kind == "categorical":
        return _read_levels(pa.chunked_array(map(as_text, cells.chunks)), expected.levels, rules)
    chunks: list[pa.Array] = []

    def refuse(row: int, value: str) -> Invalid:
        where = place(sum(map(len, chunks)) + row)
        return wrong_value(name, where, value, expected.kind, "Correct it, or leave it empty.")

    for chunk in cells.chunks:
        chunks.append(convert(chunk, expected.kind, rules, refuse))
    return pa.chunked_array(chunks)


def _read_levels(cells: pa.ChunkedArray, levels: Collection[str], rules: Rules) -> pa.ChunkedArray:
    written = cells.unique().drop_null()
    known = levels if isinstance(levels, set | frozenset | dict) else set(levels)
    if all(word in known for word in written.to_pylist()):
        return cells
    gaps = level_gaps(levels, rules.missing)
    by_meaning = {_meaning(level): level for level in sorted(levels, key=len, reverse=True)}

    def level(word: str) -> str | None:
        if word in known:
            return word
        meaning = _meaning(word)
        if word in gaps or (isinstance(meaning, Decimal) and float(meaning) in rules.missing_numbers):
            return None
        return by_meaning.get(meaning, word)

    words = pa.array([level(word) for word in tidy(written).to_pylist()], pa.string())
    return words.take(pc.index_in(cells, written))


def _meaning(word: str) -> Decimal | str:
    """What spellings such as 1, 1.0 and 1,0, or TRUE and true, have in common."""
    number = word if re.search(",[0-9]{3}$", word) else word.replace(",", ".")
    if PLAIN_NUMBER.fullmatch(number):
        return Decimal(number)
    return word.lower() if word.lower() in ("true", "false") else word
