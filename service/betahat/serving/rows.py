"""The rows that a caller brings to a model: JSON objects or arrays, a stored dataset, or a file."""

from collections.abc import Collection, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.settings import Settings
from betahat.store.datasets import StoredDataset
from betahat.tables.inputs import Expected, Inputs, read_cells, read_inputs, read_stored_inputs
from betahat.tables.schema import ReadAs, ReadOptions
from betahat.tables.spelling import match_names


def _absent(names: list[str], where: str, given: Sequence[str], wanted: Mapping[str, Any], pointer: str) -> Invalid:
    hint = did_you_mean(names[0], [name for name in given if name not in wanted][:2000])
    hint = hint.replace(" Did you mean ", " Is it misspelt as ")
    return Invalid("missing_input", f"{listing(names)} must be in {where}.{hint}", pointer)


def json_columns(rows: list[Any], columns: list[str] | None, names: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The cells of each of the named columns."""
    shape = dict if columns is None else list
    if set(map(type, rows)) != {shape}:
        row = next(row for row, cells in enumerate(rows) if type(cells) is not shape)
        detail = f"Row {row} must be an object, or an array that goes with `columns`."
        raise Invalid("invalid_rows", detail, f"/rows/{row}")
    if columns is None:
        try:
            return {name: list(map(itemgetter(name), rows)) for name in names}
        except KeyError:
            return _respelt_columns(rows, names)
    if set(map(len, rows)) != {len(columns)}:
        row = next(row for row, cells in enumerate(rows) if len(cells) != len(columns))
        detail = f"Row {row} has {len(rows[row])} values, but `columns` names {len(columns)}."
        raise Invalid("invalid_rows", detail, f"/rows/{row}")
    return {name: list(map(itemgetter(place), rows)) for name, place in places_in(columns, names).items()}


def _respelt_columns(rows: list[dict[str, Any]], names: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The cells of rows whose keys are not all spelt as the model's names are."""
    cells: dict[str, list[Any]] = {name: [] for name in names}
    keys: dict[str, str] = {}
    for index, row in enumerate(rows):
        if index == 0 or row.keys() != rows[index - 1].keys():
            keys = _match(names, row)
            if absent := [name for name in names if name not in keys]:
                raise _absent(absent, f"row {index}", list(row), names, f"/rows/{index}")
        for name, key in keys.items():
            cells[name].append(row[key])
    return cells


def _match(names: Mapping[str, Any], given: Collection[str]) -> dict[str, str]:
    """The given name for each wanted one. A column to keep, marked by None, may also be an input."""
    matches = match_names(names, given)
    if len(matches) < len(names):
        matches |= match_names([name for name, expected in names.items() if expected is not None], given)
    return matches


def places_in(columns: list[str], names: Mapping[str, Any]) -> dict[str, int]:
    """The position in `columns` of each of the names."""
    places = {name: place for place, name in enumerate(columns)}
    found = _match(names, places)
    if len(places) < len(columns):
        used = set(found.values())
        if twice := [name for place, name in enumerate(columns) if places[name] != place and name in used]:
            raise Invalid("invalid_rows", f"`columns` names {quote(twice[0])} twice.", "/columns")
    if absent := [name for name in names if name not in found]:
        raise _absent(absent, "`columns`", columns, names, "/columns")
    return {name: places[found[name]] for name in names}


def typed_table(
    cells: dict[str, list[Any]],
    rows: int,
    expected: Mapping[str, Expected],
    read_as: ReadAs,
    warnings: list[Notice] | None = None,
) -> pa.Table:
    arrays = {name: read_cells(name, cells[name], wanted, read_as, warnings) for name, wanted in expected.items()}
    # A model with no inputs still needs the number of rows.
    return pa.table(arrays or {"": pa.nulls(rows)})


def file_inputs(
    source: Path | pa.Buffer | StoredDataset,
    expected: Mapping[str, Expected],
    keep: Sequence[str],
    options: ReadOptions,
    read_as: ReadAs,
    settings: Settings,
) -> Inputs:
    if isinstance(source, StoredDataset):
        return read_stored_inputs(source.table(), source.info.read_as, expected, keep, read_as, settings)
    return read_inputs(source, expected, keep, options, read_as, settings)
