"""Rows to predict, read with a model's kinds by the rules that read its training table."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.settings import Settings
from betahat.tables.cells import FALSE, TRUE, Rules, as_text, convert, is_date, is_number, text_of, wrong_value
from betahat.tables.conventions import settle_dates, settle_decimal, usual_yearfirst
from betahat.tables.formats import open_source
from betahat.tables.formats.source import Reading, Source, TableSource
from betahat.tables.kinds import choose_kind, words_as_missing
from betahat.tables.levels import KnownLevels, LevelMatcher
from betahat.tables.memory import release_free_memory
from betahat.tables.numbers import PLAIN_NUMBER
from betahat.tables.schema import ReadAs, ReadOptions
from betahat.tables.signs import record_signs, warn_of_mixed_signs, with_earlier_signs
from betahat.tables.stored import Kind, StoredTable
from betahat.tables.survey import SAMPLE, Survey
from betahat.tables.years import ambiguous_year

MANY_INPUTS = 10_000


@dataclass(frozen=True)
class Expected:
    """What a model knows of one of its inputs."""

    kind: Kind
    # The levels of a category. Cells are matched to them, and one such as "NA" is not taken for a missing value.
    levels: Collection[Any] = ()
    # Whether a numeric column ran from 0 to 1 in training, so that true and false can only mean those.
    zero_to_one: bool = False

    @cached_property
    def known_levels(self) -> KnownLevels:
        return KnownLevels(self.levels)


@dataclass
class Inputs:
    """`values` has floats (null or NaN where missing), booleans, timestamp[us], and text that may be coded."""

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
    reading = reading_like(trained_as, expected, options, settings)
    inputs = _read_source(open_source(source, reading), expected, keep)
    if len(expected) > MANY_INPUTS:
        release_free_memory()
    return inputs


def read_stored_inputs(
    table: StoredTable,
    read_as: ReadAs,
    expected: Mapping[str, Expected],
    keep: Sequence[str],
    trained_as: ReadAs,
    settings: Settings,
) -> Inputs:
    """Like `read_inputs`, for a dataset that was read as `read_as` says. Its columns stay in their memory map."""
    reading = reading_like(trained_as, expected, ReadOptions(), settings)
    return _read_source(TableSource(pa.Table.from_batches(table.blocks), read_as.model_copy(), reading), expected, keep)


def reading_like(trained_as: ReadAs, known: Collection[str], options: ReadOptions, settings: Settings) -> Reading:
    """How to read a file that has the `known` columns of one that was read as `trained_as` says."""
    options = options.model_copy(update={"missing": [*options.missing, *(trained_as.missing or ())]})
    return Reading(options, settings, settings.max_predict_bytes, known=known, trained_as=trained_as)


def _read_source(file: Source, expected: Mapping[str, Expected], keep: Sequence[str]) -> Inputs:
    reading = file.reading
    _require_inputs(expected, file)
    kept = file.find(keep, "keep")
    # A model with no inputs still needs the number of rows.
    names = list(dict.fromkeys([*expected, *kept.values()])) or file.names[:1]
    written = [*kept.values(), *(name for name, wanted in expected.items() if wanted.kind != "numeric")]
    table = file.scan(names, written, lambda table, _: table, _join)

    if file.left_out_empty_rows:
        message = "Rows with nothing in them were left out. To match predictions to rows, `keep` an id column."
        reading.warnings.append(Notice(code="empty_rows", message=message))
    if file.footer and file.footer.ends_with_total:
        message = "The last row looks like a total, and was scored like the others. `skip_footer=1` leaves it out."
        reading.warnings.append(Notice(code="totals_row", message=message))

    types = dict(zip(names, table.schema.types, strict=True))
    # Floats need no further reading, unless some of them may be markers of a missing value.
    ready = () if reading.options.missing else (pa.float32(), pa.float64())
    raw = {
        name: table.column(name)
        for name, wanted in expected.items()
        if wanted.kind != "numeric" or wanted.levels or types[name] not in ready
    }
    rules = settle_column_rules(raw, expected, file)
    values = table.select(range(len(expected)))
    if raw:
        columns = [
            read_column(name, raw[name], wanted, rules[name], file.place) if name in raw else table.column(name)
            for name, wanted in expected.items()
        ]
        values = pa.table(columns, names=list(expected))
    return Inputs(values, table.select(list(kept.values())).rename_columns(list(kept)), reading.warnings)


def settle_column_rules(
    raw: Mapping[str, pa.ChunkedArray], expected: Mapping[str, Expected], file: Source
) -> dict[str, Rules]:
    """The rules by which `read_column` is to read each of a file's `raw` columns."""
    reading = file.reading
    surveys = _survey(raw, expected, reading.options, reading.trained_as)
    _refuse_mixed_percent(expected, surveys, file.read_as, reading.trained_as)
    rules = _settle(surveys, expected, reading.options, file.read_as, reading.trained_as, reading.warnings)
    marked = {name: survey for name, survey in surveys.items() if _words_are_missing(survey, expected[name], rules)}
    words_as_missing(marked, reading.warnings)
    return {name: replace(rules, missing_words=marked[name].some_words) if name in marked else rules for name in raw}


def read_cells(
    name: str, cells: Sequence[object], expected: Expected, trained_as: ReadAs, warnings: list[Notice] | None = None
) -> pa.Array:
    """One column of values from JSON, typed as `read_inputs` types it. Its warnings are added to `warnings`."""
    types = set(map(type, cells)) - {NoneType}
    if not types <= {bool, int, float, str}:
        row = next(row for row, cell in enumerate(cells) if not isinstance(cell, bool | int | float | str | None))
        raise Invalid("invalid_value", f"Column {quote(name)} has a list or an object at {_row(row)}. Send one value.")
    missing = trained_as.missing or []
    if expected.kind == "numeric" and types <= {int, float} and not missing and not expected.levels:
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
    read_as, surveys = ReadAs(format="json"), _survey({name: column}, {name: expected}, options, trained_as)
    _refuse_doubtful_years(surveys, trained_as)
    _refuse_mixed_percent([name], surveys, read_as, trained_as)
    rules = _settle(surveys, {name: expected}, options, read_as, trained_as, [] if warnings is None else warnings)
    return read_column(name, column, expected, rules, _row).chunk(0)


def _refuse_doubtful_years(surveys: Mapping[str, Survey], trained_as: ReadAs) -> None:
    """JSON rows have no reading options, so 24-01-31 is read only as the training table wrote its dates."""
    for name, survey in surveys.items():
        # Dates with dots or a month's name have the day first.
        if survey.years.may_be_first and survey.date_parts["year"] and usual_yearfirst(trained_as) is None:
            raise ambiguous_year(name, survey.years)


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


def _survey(
    columns: Mapping[str, pa.ChunkedArray], expected: Mapping[str, Expected], options: ReadOptions, trained_as: ReadAs
) -> dict[str, Survey]:
    """A survey of each column that should hold numbers or dates, but came as text."""
    yearfirst = bool(trained_as.yearfirst if options.yearfirst is None else options.yearfirst)
    return {
        name: Survey.of(map(as_text, _truth_as_digits(cells, expected[name]).chunks), options.missing, yearfirst)
        for name, cells in columns.items()
        if expected[name].kind in ("numeric", "datetime") and not is_number(cells.type) and not is_date(cells.type)
    }


def _settle(
    surveys: Mapping[str, Survey],
    expected: Mapping[str, Expected],
    options: ReadOptions,
    read_as: ReadAs,
    trained_as: ReadAs,
    warnings: list[Notice],
) -> Rules:
    """The caller's options, else what the cells show, else what held for the training table.

    The choices are recorded in `read_as`.
    """

    def of_kind(kind: Kind) -> dict[str, Survey]:
        return {name: survey for name, survey in surveys.items() if expected[name].kind == kind}

    # The training file's decimal mark says nothing of a file that was saved another way.
    usual = trained_as.decimal if read_as.delimiter == trained_as.delimiter else None
    read_as.decimal = options.decimal or settle_decimal(of_kind("numeric"), read_as, usual, warnings)
    settle_dates(of_kind("datetime"), options, read_as, trained_as, warnings)
    read_as.missing = options.missing or None
    signs = {name: survey.signs for name, survey in surveys.items()}
    record_signs(signs, read_as)
    warn_of_mixed_signs(with_earlier_signs(signs, trained_as), warnings)
    return Rules.of(read_as, trained_as.missing_words)


def _words_are_missing(survey: Survey, expected: Expected, rules: Rules) -> bool:
    """Whether a column has words that an upload of it, or of the training file, would take for missing values."""
    if not 0 < len(survey.some_words) < SAMPLE:
        return False
    new_words = survey.some_words.difference(rules.missing_words)
    only_signs = not any(character.isalpha() for word in new_words for character in word)
    return only_signs or choose_kind(survey) == expected.kind


def _refuse_mixed_percent(
    names: Collection[str], surveys: Mapping[str, Survey], read_as: ReadAs, trained_as: ReadAs
) -> None:
    """A workbook's cell that shows 15% holds 0.15, where the text 15% is read as 15."""
    if "excel" not in (read_as.format, trained_as.format):
        return
    trained = set(trained_as.percent or ())
    written = {name for name, survey in surveys.items() if survey.percent}.union(read_as.percent or ())
    for name in names:
        if read_as.format == "excel" and name in trained - written:
            problem = "was trained on text such as 15%, read as 15, but a workbook holds 0.15 for it"
            remedy = "Save the sheet as CSV, and send that."
        elif read_as.format != "excel" and name in written - trained:
            problem = "has text such as 15%, but was trained on a workbook, which holds 0.15 for it"
            remedy = "Send the workbook, or the numbers that its cells hold."
        else:
            continue
        raise Invalid("ambiguous_percent", f"Column {quote(name)} {problem}. {remedy}")


def read_column(
    name: str, cells: pa.ChunkedArray, expected: Expected, rules: Rules, place: Callable[[int], str]
) -> pa.ChunkedArray:
    if expected.kind == "categorical":
        return LevelMatcher(expected.known_levels, rules).read(cells)
    chunks: list[pa.Array] = []

    def refuse(row: int, value: str) -> Invalid:
        where = place(sum(map(len, chunks)) + row)
        return wrong_value(name, where, value, expected.kind, "Correct it.")

    for chunk in _truth_as_digits(cells, expected).chunks:
        values = convert(chunk, expected.kind, rules, refuse)
        chunks.append(_as_levels(values, expected.levels) if expected.kind == "numeric" and expected.levels else values)
    return pa.chunked_array(chunks)


def _truth_as_digits(cells: pa.ChunkedArray, expected: Expected) -> pa.ChunkedArray:
    """With true or yes as 1 and false or no as 0, if the model's column of numbers had nothing beyond those."""
    binary = expected.zero_to_one or (len(expected.levels) == 2 and set(expected.levels) == {0, 1})
    if expected.kind != "numeric" or not binary or is_number(cells.type):
        return cells
    text = pa.chunked_array(map(as_text, cells.chunks))
    word = pc.index_in(pc.ascii_lower(pc.utf8_trim_whitespace(text)), pa.array([*FALSE, *TRUE]))
    return pc.coalesce(pa.array(["0"] * len(FALSE) + ["1"] * len(TRUE)).take(word), text)


def _as_levels(numbers: pa.Array, levels: Collection[float]) -> pa.Array:
    """Numbers as the levels that they stand for, where one or the other was rounded to 32 bits."""
    exact = pa.array(np.array(list(levels), float))
    if pc.is_in(numbers.drop_null(), exact).false_count == 0:
        return numbers
    # Whole numbers are codes, and a near one is another code.
    fractions = exact.filter(pc.not_equal(pc.floor(exact), exact))
    near = fractions.take(pc.index_in(numbers.cast(pa.float32(), safe=False), fractions.cast(pa.float32(), safe=False)))
    return pc.if_else(pc.is_in(numbers, exact), numbers, pc.coalesce(near, numbers))
